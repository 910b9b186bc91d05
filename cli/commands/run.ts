import { once } from "node:events";
import * as fs from "node:fs";
import * as path from "node:path";
import writeFileAtomic from "write-file-atomic";
import { commandFor } from "../../config/advice";
import { EXIT } from "../../config/user-error";
import { keepShells } from "../../host/connections";
import { exclusively } from "../../host/lock";
import { awaitRanks, saveRunFile, submit, unpublishedIn, type RunSetup, type Started } from "../../operations/run";
import { runFileOf, type RunFileOptions } from "../../operations/run-file";
import { SAVED, stackForRun, type RunStack, type StackChoice } from "../../operations/run-stack";
import { handOver } from "../../operations/via/hand-over";
import type { Remote } from "../../operations/via/remote";
import { stopRuns } from "../../run/hosts/stop";
import { RankFailure } from "../../run/launch/wait";
import type { WaitJob } from "../../store/jobs";
import { ownerIn } from "../../store/project/owner";
import { runFolder } from "../../store/results/results";
import {
  markLatest,
  runFileAt,
  runOrigin,
  runStacksOf,
  savedOrigin,
  setting,
  unmarkLatest,
} from "../../store/stack-config";
import { onlookerAt } from "../terminal/display";
import { exitAtOnce, onInterrupt, statusAfter } from "../terminal/interrupt";
import { attend } from "./attend";
import { warn } from "./run-control";

export interface RunOptions extends RunFileOptions, StackChoice {
  readonly save?: boolean;
  readonly detach?: boolean;
  readonly queue?: boolean;
  readonly resume?: string | true;
}

/** The rest of a run, once its file has been read. The result is the exit status. */
type Rest = () => Promise<number>;

/** Publishes this folder and runs the command, through the same program as `up`. Only the ranks write to stdout. */
export async function run(command: readonly string[], options: RunOptions): Promise<number> {
  const folder = process.cwd();
  // Bad options are refused before any host is asked.
  runFileOf(folder, command, options);
  keepShells();
  const chosen = await stackForRun(folder, options);
  const begin = (): Promise<Rest> => beginIn(chosen, folder, command, options);
  // The folder's stacks have only one saved file between them.
  return (await (options.save ? exclusively(runFileAt(folder), begin) : begin()))();
}

async function beginIn(
  { stack, own, remote, before }: RunStack,
  folder: string,
  command: readonly string[],
  options: RunOptions,
): Promise<Rest> {
  const described = runFileOf(folder, command, { ...options, isElsewhere: remote !== undefined });
  const file = options.save ? path.resolve(SAVED) : own;
  const beside = runStacksOf(folder).flatMap((each) => (each.stack === stack ? [] : each.stack));
  if (options.save) saveRunFile(file, described.textWith("."), stack, beside);
  fs.mkdirSync(path.dirname(own), { recursive: true, mode: 0o700 });
  writeFileAtomic.sync(own, described.textWith(folder), { fsync: false });
  for (const note of described.notes) console.error(note);

  const config = { ...runOrigin(folder, own), ...(options.save && savedOrigin(file)) };
  const claimant = ownerIn(folder, options.save ? file : undefined);
  if (!remote) return beginFile(file, stack, { ...options, own, config, claimant, beside });
  const mark = setting(stack, "lastUp");
  await handOver(remote, file, {}, false, { config, claimant });
  return async () => {
    const status = await runOn(remote, { ...options, beside });
    const after = status === EXIT.done ? undefined : await remote.standing().catch(() => undefined);
    if (after && after.run === before) unmarkLatest(stack, mark);
    return status;
  };
}

/** With no terminal, an interrupt reaches only our ssh. */
async function runOn(remote: Remote, { detach, queue, resume, beside = [] }: RunSetup): Promise<number> {
  const interrupt = onInterrupt(exitAtOnce);
  const target = [remote.file, `--stack=${remote.stack}`];
  const stopping = once(interrupt, "abort").then(() => remote.capture(["muster", "stop", ...target]));
  const status = await remote.muster([
    "run-file",
    ...target,
    ...(detach ? ["--detach"] : []),
    ...(queue ? ["--queue"] : []),
    ...(resume ? [resume === true ? "--resume" : `--resume=${resume}`] : []),
    ...beside.map((stack) => `--beside=${stack}`),
  ]);
  if (interrupt.aborted) await stopping;
  return interrupt.aborted ? statusAfter(interrupt) : status;
}

export async function runFile(file: string, stack: string, options: RunSetup): Promise<number> {
  return (await beginFile(file, stack, options))();
}

async function beginFile(file: string, stack: string, options: RunSetup): Promise<Rest> {
  const interrupt = onInterrupt(exitAtOnce);
  const submitted = await submit(file, stack, options, onlookerAt(interrupt));
  return async () => follow(await awaitRanks(submitted, options, interrupt), stack, options, interrupt);
}

async function follow(job: Started, stack: string, options: RunSetup, interrupt: AbortSignal): Promise<number> {
  if (!job) return statusAfter(interrupt);
  markLatest(stack, true);
  if (job === "queued") {
    console.error(`See ${commandFor("status")}, and withdraw it with ${commandFor("stop")}.`);
    return EXIT.done;
  }
  if (options.detach && !interrupt.aborted) {
    console.error(
      `Run ${job.run.id} has started. See ${commandFor("logs", "-f")}, and end it with ${commandFor("stop")}.`,
    );
    return EXIT.done;
  }
  const status = await seeThrough(job, options.own && process.cwd(), interrupt);
  warn(job);
  console.error(
    `Its results are in ${runFolder(job.results, job.run.id)}\nStack ${stack} stays for the next run. ${commandFor("down")} removes it.`,
  );
  return status;
}

/** Ctrl-C stops the run, as it would the bare command. The result is the exit status. */
async function seeThrough(job: WaitJob, folder: string | undefined, interrupt: AbortSignal): Promise<number> {
  const stop = (): void => {
    console.error("Stopping the run.");
    void stopRuns(job.sites, job.run.id);
  };
  if (interrupt.aborted) stop();
  else interrupt.addEventListener("abort", stop);
  const outcome = await attend({ ...job, isWatched: true });
  console.error(typeof outcome === "string" ? outcome : outcome.message);
  if (typeof outcome === "string") return EXIT.done;
  if (interrupt.aborted) return statusAfter(interrupt);
  if (!(outcome instanceof RankFailure)) return EXIT.failed;
  for (const hint of folder ? unpublishedIn(outcome.lastLines, folder) : []) console.error(hint);
  return outcome.exitCode || EXIT.failed;
}
