import type { StackIdentity } from "../host/site";
import type { RankState } from "../plan/outcome";
import { advance, queuedRun, statusOf } from "../run/hosts/advance";
import { lookAt } from "../host/look";
import { stopRuns } from "../run/hosts/stop";
import { mayBeRunning } from "../run/lifecycle/status";
import { collect } from "../run/outputs/collect-run";
import type { WatchJob } from "../store/jobs";
import type { RunRecord } from "../store/schema";
import { readRunState } from "../store/state-file";
import { assertTypedIn } from "./stack/ownership";
import { startedRun } from "./stack/started-run";
import { ledgerOf, type Recalled } from "./stack/target";

export type Stopped =
  | { readonly kind: "nothing" }
  | { readonly kind: "withdrawn" }
  | { readonly kind: "over"; readonly run: RunRecord; readonly state: RankState }
  | {
      readonly kind: "stopped";
      readonly run: RunRecord;
      readonly results: string;
      readonly failures: readonly string[];
    };

/** Takes a queued run out of the queue. False if there is none. */
export async function withdrawRun(stack: StackIdentity | undefined): Promise<boolean> {
  const run = queuedRun(stack);
  if (!stack || run === undefined) return false;
  await advance(stack, { kind: "user stopped", run });
  return true;
}

/** Ends the ranks, and leaves the cluster as it is. With `only`, any other run is left alone. */
export function stopStack(recalled: Recalled, only?: string): Promise<Stopped> {
  const { workspace } = recalled;
  const { stack } = ledgerOf(recalled);
  if (workspace.plain) assertTypedIn(workspace.plain.folder, recalled.stack);
  return workspace.aheadOfDaemon(async (): Promise<Stopped> => {
    const { ticket, launched: last } = readRunState(stack);
    if (only !== undefined && ticket?.run !== only)
      return last?.run.id === only ? stopRun({ ...last, stack }) : { kind: "nothing" };
    const wasQueued = await withdrawRun(stack);
    const memory = workspace.recall();
    if (memory.run) return stopRun(startedRun({ ...recalled, memory }));
    // An up that was cut short may have got as far as the ranks.
    const { launched } = readRunState(stack);
    if (launched && !wasQueued) return stopRun({ ...launched, stack });
    if (wasQueued) await stopRuns(memory.sites, memory.published?.run);
    return { kind: wasQueued ? "withdrawn" : "nothing" };
  }, stack);
}

async function stopRun({ stack, results, run, sites }: WatchJob): Promise<Stopped> {
  const before = statusOf(stack, run, await lookAt(sites, "report"));
  if (!mayBeRunning(before) && before.state !== "recovering") return { kind: "over", run, state: before.state };
  await advance(stack, { kind: "user stopped", run: run.id });
  const { tried = [] } = readRunState(stack).launched ?? {};
  const elsewhere = tried.filter(({ id }) => sites.every((site) => site.id !== id));
  const [replies] = await Promise.all([stopRuns(sites, run.id), stopRuns(elsewhere, run.id)]);
  const missed = sites.filter((_, index) => replies[index]?.status !== 0);
  const reached = sites.filter((site) => !missed.includes(site));
  const failures = [
    ...missed.map(({ name }) => `${name} does not answer, so its ranks may still be running.`),
    ...(await collect(stack, results, run, reached)),
  ];
  if (before.turn?.state === "waiting" && failures.length === 0) return { kind: "withdrawn" };
  return { kind: "stopped", run, results, failures };
}
