import { setTimeout as sleep } from "node:timers/promises";
import { UserError } from "../../config/user-error";
import { holdDaemon } from "../../controller/daemon/errand";
import { endingOf, readNote, tell, writeNote } from "../../controller/daemon/notes";
import type { WaitJob, WatchJob } from "../../controller/jobs";
import { queuedRun, withdrawTickets } from "../../controller/queue/line";
import { withRecovery } from "../../controller/run/recovery";
import { collect, resultsOf, runFolder, warningsOf } from "../../controller/run/results";
import { lookAt, mayBeRunning, runStatus } from "../../controller/run/status";
import { stopRuns } from "../../controller/run/stop";
import { wait as waitFor } from "../../controller/run/wait";
import type { RunRecord } from "../../controller/state/schema";
import type { StackIdentity } from "../../host/site";
import { advise, announce } from "../advice";
import { lastTendedRun } from "../care";
import { EXIT } from "../exit";
import { assertTypedIn } from "../pulumi/ownership";
import { reviveDaemon } from "../revive";
import { ledgerOf, planIfSound, recallStack, type Recalled, type StackOptions } from "../target";
import { withCopyBar } from "../terminal/screen";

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

/** Takes a queued run out of the queue. False if there is none. */
export async function withdrawRun(stack: StackIdentity | undefined): Promise<boolean> {
  const run = queuedRun(stack);
  if (!stack || run === undefined) return false;
  writeNote(stack, "ending", { run, how: "stopped" });
  await withdrawTickets(stack);
  tell(stack, `Run ${run.slice(0, 8)} was taken out of the queue.`);
  return true;
}

export function startedRun(recalled: Recalled): WatchJob {
  const { stack, results = resultsOf(stack.name) } = ledgerOf(recalled);
  const { run, sites, published } = recalled.memory;
  const ending = !run && published ? endingOf(stack, { id: published.run }) : undefined;
  if (ending) throw new UserError(`Run ${ending.run} never started: ${ending.why ?? "it was taken out of the queue"}`);
  if (!run && queuedRun(stack))
    throw new UserError(`The run of stack ${recalled.stack} is queued, and has yet to start.`);
  if (!run) throw new UserError(`Stack ${recalled.stack} has started no run.`);
  // A recovery that has got part of the way has other hosts in the state than the run has.
  const watched = [readNote(stack, "watch")].find((watch) => watch?.run.id === run.id && readNote(stack, "recovering"));
  if (watched)
    return {
      ...watched,
      sites: [...watched.sites, ...sites.filter(({ id }) => watched.sites.every((site) => site.id !== id))],
    };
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
  for (const line of warningsOf(results, run.id)) advise(line);
}

export async function wait(file: string, options: StackOptions & { timeout?: number }): Promise<void> {
  const { timeout } = options;
  const giveUp = (): never => {
    console.error(`The run has not ended within ${String(timeout)} s, and goes on.`);
    process.exit(EXIT.timedOut);
  };
  if (timeout !== undefined) setTimeout(giveUp, Math.min(timeout * 1000, 2 ** 31 - 1)).unref();
  const first = await recallStack(file, options);
  await holdDaemon(first.memory.ledger?.stack, "watch");
  await awaitLaunch(first);
  const recalled = await recallStack(file, options);
  const { ledger } = recalled.memory;
  // run.on_end has taken the stack down, or is doing so.
  const last = !ledger || readNote(ledger.stack, "leaving") ? lastTendedRun(recalled) : undefined;
  if (last?.outcome === "succeeded") {
    console.log(`Run ${last.id} succeeded.\nIts results are in ${last.folder}`);
    return;
  }
  if (last) throw new UserError(`Run ${last.id} did not succeed. Its results are in ${last.folder}`);
  const job = waitJob(recalled);
  console.log(await withCopyBar((say) => waitFor(job, { running: say, copying: say })).finally(() => warn(job)));
  console.log(`Its results are in ${runFolder(job.results, job.run.id)}`);
}

/** Ends the ranks, and leaves the cluster as it is. */
export async function stop(file: string, options: StackOptions): Promise<void> {
  const recalled = await recallStack(file, options);
  const [{ workspace }, { stack }] = [recalled, ledgerOf(recalled)];
  if (workspace.plain) assertTypedIn(workspace.plain.folder, recalled.stack);
  await workspace.aheadOfDaemon(async () => {
    const [wasQueued, memory] = [await withdrawRun(stack), workspace.recall()];
    // Its turn may have come, and the daemon's up have got as far as the ranks.
    if (wasQueued && !memory.run) await stopRuns(memory.sites, memory.published?.run);
    if (memory.run) await stopRun(startedRun({ ...recalled, memory }));
    else if (wasQueued)
      announce("The run has been taken out of the queue. muster up --queue puts it at the back again.");
    else announce(`Stack ${recalled.stack} has no run to stop. muster down ends the rest.`);
  }, stack);
}

async function stopRun({ stack, results, run, sites }: WatchJob): Promise<void> {
  const every = [...sites, ...(run.joiners ?? [])];
  const before = withRecovery(stack, run, runStatus(run, await lookAt(every, "report")));
  if (!mayBeRunning(before) && before.state !== "recovering") {
    console.log(`Run ${run.id} has ended already: it ${before.state}.`);
    return;
  }
  // So that the daemon neither recovers it nor takes the stack down.
  writeNote(stack, "ending", { run: run.id, how: "stopped" });
  writeNote(stack, "recovering");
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
  announce("The cluster is still up. muster up starts the run again, and muster down ends the rest.");
}
