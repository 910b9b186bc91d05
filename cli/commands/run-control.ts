import { setTimeout as sleep } from "node:timers/promises";
import { UserError } from "../../config/user-error";
import type { WaitJob, WatchJob } from "../../controller/jobs";
import { collect, resultsOf, runFolder, warningsOf } from "../../controller/run/results";
import { lookAt, mayBeRunning, runStatus } from "../../controller/run/status";
import { stopRuns } from "../../controller/run/stop";
import { wait as waitFor } from "../../controller/run/wait";
import type { RunRecord } from "../../controller/state/schema";
import { EXIT } from "../exit";
import { ledgerOf, planIfSound, recallStack, type Recalled, type StackOptions } from "../target";

/** The stack's run. If an `up` in another terminal is about to start one, that one. */
export async function awaitLaunch({ workspace }: Recalled): Promise<RunRecord | undefined> {
  for (;;) {
    const isBusy = workspace.isBusy();
    const { run, published } = workspace.recall();
    if (!isBusy || (run && run.id === published?.run)) return run;
    await sleep(500);
  }
}

export function startedRun(recalled: Recalled): WatchJob {
  const { stack, results = resultsOf(stack.name) } = ledgerOf(recalled);
  const { run, sites } = recalled.memory;
  if (!run) throw new UserError(`Stack ${recalled.stack} has started no run.`);
  return { stack, results, run, sites: sites.filter(({ name }) => run.members.some(({ host }) => host === name)) };
}

export function waitJob(recalled: Recalled): WaitJob {
  return {
    ...startedRun(recalled),
    unreachableSeconds: planIfSound(recalled)?.model.run.unreachable_timeout ?? 600,
    secrets: recalled.workspace.secretsOfRun(),
  };
}

export function warn({ results, run }: Pick<WatchJob, "results" | "run">): void {
  for (const line of warningsOf(results, run.id)) console.error(line);
}

export async function wait(file: string, options: StackOptions & { timeout?: number }): Promise<void> {
  const { timeout } = options;
  const giveUp = (): never => {
    console.error(`The run has not ended within ${String(timeout)} s, and goes on.`);
    process.exit(EXIT.timedOut);
  };
  if (timeout !== undefined) setTimeout(giveUp, Math.min(timeout * 1000, 2 ** 31 - 1)).unref();
  await awaitLaunch(await recallStack(file, options));
  const job = waitJob(await recallStack(file, options));
  console.log(await waitFor(job).finally(() => warn(job)));
  console.log(`Its results are in ${runFolder(job.results, job.run.id)}`);
}

/** Ends the ranks, and leaves the cluster as it is. */
export async function stop(file: string, options: StackOptions): Promise<void> {
  const recalled = await recallStack(file, options);
  ledgerOf(recalled);
  if (!recalled.memory.run) {
    console.log(`Stack ${recalled.stack} has no run to stop. muster down ends the rest.`);
    return;
  }
  const { stack, results, run, sites } = startedRun(recalled);
  const every = [...sites, ...(run.joiners ?? [])];
  const before = runStatus(run, await lookAt(every, "report"));
  if (!mayBeRunning(before)) {
    console.log(`Run ${run.id} has ended already: it ${before.state}.`);
    return;
  }
  const replies = await stopRuns(every, run.id);
  const missed = every.filter((_, index) => replies[index]?.status !== 0);
  const reached = sites.filter((site) => !missed.includes(site));
  const failures = [
    ...missed.map(({ name }) => `${name} does not answer, so its ranks may still be running.`),
    ...(await collect(stack, results, run, reached)),
  ];
  warn({ results, run });
  if (failures.length > 0) throw new UserError(failures.join("\n"));
  console.log(`Run ${run.id} is stopped, and its results are in ${runFolder(results, run.id)}`);
  console.log("The cluster is still up. muster up starts the run again, and muster down ends the rest.");
}
