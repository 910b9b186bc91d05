import { inParallel } from "../../host/call";
import { isOpen, standingOfRun, statesOfStack } from "../../run/hosts/standing";
import { awaitRun } from "../../run/launch/await-run";
import { waitsOnHost } from "../../run/lifecycle/queries";
import { History, type RunEntry } from "../../store/history/history";
import { chooseFile } from "../stack/file-choice";
import { recallStack } from "../stack/target";
import { stopStack } from "../stop";

/** Takes back those that have yet to be given a stack. */
export function withdrawWaiting(history: History, runs: readonly RunEntry[]): void {
  const waiting = runs.filter(({ isWaiting }) => isWaiting).map(({ number }) => number);
  if (waiting.length > 0)
    history.amend(waiting, ({ isWaiting }) => (isWaiting ? { unstarted: {}, isWaiting: undefined } : {}));
}

/** It ends these runs and no other, though their stacks may be handed on meanwhile. The result is what has gone wrong. */
export async function stopEach(history: History, runs: readonly RunEntry[]): Promise<string[]> {
  // First, or one of them would start on the GPU that another has just left.
  withdrawWaiting(history, runs);
  const going = history
    .runs()
    .filter((entry) => runs.some(({ number }) => number === entry.number) && isOpen(standingOfRun(entry)));
  const stop = async ({ number }: RunEntry): Promise<readonly string[]> => {
    const { entry, standing } = await awaitRun(history, number, ({ state }) => state !== "starting");
    // Its start has failed, and another host is to be tried.
    if (standing.state === "waiting") return stopEach(history, [entry]);
    if (!("stack" in standing)) return [];
    const options = { stack: standing.stack.name, cluster: entry.cluster };
    const stopped = await stopStack(await recallStack(chooseFile(undefined, options), options), entry.id);
    if (stopped.kind === "withdrawn") history.amend([number], () => ({ unstarted: {} }));
    return stopped.kind === "stopped" ? stopped.failures : [];
  };
  const queued = going.filter(({ stack = "" }) => statesOfStack(stack).some(({ state }) => waitsOnHost(state)));
  const others = going.filter((entry) => !queued.includes(entry));
  return [await inParallel(queued, stop), await inParallel(others, stop)].flat(2);
}
