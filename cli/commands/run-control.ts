import * as path from "node:path";
import { commandFor } from "../../config/advice";
import { EXIT, UserError } from "../../config/user-error";
import { pullOutputs } from "../../operations/pull";
import { lastTendedRun } from "../../operations/run-details";
import { assertIsOf, awaitLaunch, waitJob } from "../../operations/stack/started-run";
import { recallStack, type StackOptions } from "../../operations/stack/target";
import { stopStack } from "../../operations/stop";
import { lockOutDaemon } from "../../run/hosts/advance";
import { wait as waitFor } from "../../run/launch/wait";
import type { WatchJob } from "../../store/jobs";
import { runFolder, warningsOf } from "../../store/results/results";
import { readRunState } from "../../store/state-file";
import { withCopyBar } from "../terminal/screen";
import type { PullOptions } from "./pull-to";

export function warn({ results, run }: Pick<WatchJob, "results" | "run">): void {
  for (const line of warningsOf(results, run.id)) console.error(line);
}

export function giveUpAfter(seconds: number | undefined): void {
  const giveUp = (): never => {
    console.error(`The run has not ended within ${String(seconds)} s, and goes on.`);
    process.exit(EXIT.timedOut);
  };
  if (seconds !== undefined) setTimeout(giveUp, Math.min(seconds * 1000, 2 ** 31 - 1)).unref();
}

export async function waitOnStack(
  file: string,
  options: StackOptions & { timeout?: number; run?: string },
): Promise<void> {
  giveUpAfter(options.timeout);
  const first = await recallStack(file, options);
  await lockOutDaemon(first.memory.ledger?.stack, "watch");
  await awaitLaunch(first);
  const recalled = await recallStack(file, options);
  assertIsOf(recalled, options.run);
  const { ledger } = recalled.memory;
  // run.on_end has taken the stack down, or is doing so.
  const last = !ledger || readRunState(ledger.stack).teardown ? lastTendedRun(recalled) : undefined;
  if (last?.outcome === "succeeded") {
    console.log(`Run ${last.id} succeeded.\nIts results are in ${last.folder}`);
    return;
  }
  if (last) throw new UserError(`Run ${last.id} did not succeed. Its results are in ${last.folder}`);
  const job = waitJob(recalled);
  console.log(await withCopyBar((say) => waitFor(job, { running: say, copying: say })).finally(() => warn(job)));
  console.log(`Its results are in ${runFolder(job.results, job.run.id)}`);
}

export async function stop(file: string, options: StackOptions & { run?: string }): Promise<void> {
  const recalled = await recallStack(file, options);
  assertIsOf(recalled, options.run);
  const stopped = await stopStack(recalled);
  if (stopped.kind === "nothing")
    console.log(`Stack ${recalled.stack} has no run to stop. ${commandFor("down")} ends the rest.`);
  else if (stopped.kind === "withdrawn")
    console.log(`The run has been taken out of the queue. ${commandFor("up", "--queue")} puts it at the back again.`);
  else if (stopped.kind === "over") console.log(`Run ${stopped.run.id} has ended already: it ${stopped.state}.`);
  else {
    const { run, results, failures } = stopped;
    warn(stopped);
    if (failures.length > 0) throw new UserError(failures.join("\n"));
    console.log(`Run ${run.id} is stopped, and its results are in ${runFolder(results, run.id)}`);
    console.log(
      `The cluster is still up. ${commandFor("up")} starts the run again, and ${commandFor("down")} ends the rest.`,
    );
  }
}

export async function pull(file: string, paths: readonly string[], options: PullOptions): Promise<void> {
  const { folder, warnings, problems } = await withCopyBar((tell) => pullOutputs(file, paths, options, tell));
  for (const line of warnings) console.error(line);
  if (problems.length > 0) throw new UserError(problems.join("\n"));
  if (options.to === undefined) console.log(`The results of run ${path.basename(folder)} are in ${folder}`);
}
