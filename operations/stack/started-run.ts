import { setTimeout as sleep } from "node:timers/promises";
import { UserError } from "../../config/user-error";
import { queuedRun } from "../../run/hosts/advance";
import { endingOf, recoveryUnderWay } from "../../run/lifecycle/queries";
import type { WaitJob, WatchJob } from "../../store/jobs";
import { resultsOf } from "../../store/results/results";
import type { RunRecord } from "../../store/schema";
import { readRunState } from "../../store/state-file";
import { reviveDaemon } from "./revive";
import { ledgerOf, planIfSound, type Recalled } from "./target";

/** The stack's run. If one is queued, or an `up` in another terminal is about to start one, that one. */
export async function awaitLaunch(
  { workspace }: Pick<Recalled, "workspace">,
  signal?: AbortSignal,
): Promise<RunRecord | undefined> {
  for (;;) {
    const isBusy = workspace.isBusy();
    const memory = workspace.recall();
    const { ledger, run, published } = memory;
    if (queuedRun(ledger?.stack)) {
      await reviveDaemon(workspace, memory);
      for (let polls = 0; queuedRun(ledger?.stack) && polls < 20; polls++) await sleep(250, undefined, { signal });
    } else if (run ? !isBusy || run.id === published?.run : !isBusy && !workspace.recall().run) return run;
    else await sleep(500, undefined, { signal });
  }
}

export function startedRun(recalled: Recalled): WatchJob {
  const { stack, results = resultsOf(stack.name) } = ledgerOf(recalled);
  const { run, sites, published } = recalled.memory;
  const state = readRunState(stack);
  const ending = !run && published ? endingOf(state, published.run) : undefined;
  if (ending)
    throw new UserError(
      `Run ${String(published?.run)} never started: ${ending.why ?? "it was taken out of the queue"}`,
    );
  if (!run && queuedRun(stack))
    throw new UserError(`The run of stack ${recalled.stack} is queued, and has yet to start.`);
  if (!run) throw new UserError(`Stack ${recalled.stack} has started no run.`);
  // A recovery or a move that has got part of the way has other hosts in the state than the run has.
  const isMidway = (recoveryUnderWay(state) ?? state.launched?.move) !== undefined;
  const watched = isMidway && state.launched?.run.id === run.id ? state.launched : undefined;
  if (watched)
    return {
      stack,
      results: watched.results,
      run: watched.run,
      sites: [...watched.sites, ...sites.filter(({ id }) => watched.sites.every((site) => site.id !== id))],
    };
  const listed = sites.filter(({ name }) => run.members.some(({ host }) => host === name));
  return { stack, results, run, sites: [...listed, ...(run.joiners ?? [])] };
}

export function waitJob(recalled: Recalled): WaitJob {
  return {
    ...startedRun(recalled),
    unreachableSeconds: planIfSound(recalled)?.model.run.unreachable_timeout ?? 600,
    secrets: recalled.workspace.secretsOfRun(),
  };
}

/** For `--run`, which must not come to mean a later run of the stack. */
export function assertIsOf({ stack, memory }: Recalled, id: string | undefined): void {
  const present = queuedRun(memory.ledger?.stack) ?? memory.run?.id;
  if (id !== undefined && !present?.startsWith(id))
    throw new UserError(`Run ${id.slice(0, 8)} is not the present run of stack ${stack}.`);
}
