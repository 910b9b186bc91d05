import { randomUUID } from "node:crypto";
import { once } from "node:events";
import * as fs from "node:fs";
import * as path from "node:path";
import writeFileAtomic from "write-file-atomic";
import { InputError } from "../../config/problems";
import { messageOf, UserError } from "../../config/user-error";
import type { WaitJob } from "../../controller/jobs";
import { selectFiles } from "../../controller/publish/select-files";
import { queuedRun } from "../../controller/queue/line";
import { runFolder } from "../../controller/run/results";
import { stopRuns } from "../../controller/run/stop";
import { RankFailure } from "../../controller/run/wait";
import { exclusively } from "../../controller/state/lock";
import { ownerIn } from "../../controller/state/owner";
import type { Said } from "../../toolchain/internals/event-log";
import { advise, adviseOn } from "../advice";
import { attend } from "../attend";
import { EXIT } from "../exit";
import { exitAtOnce, onInterrupt, statusAfter } from "../interrupt";
import { check } from "../preflight";
import { headStart, withStack } from "../pulumi/occasion";
import { assertDone, operate, UP } from "../pulumi/operation";
import {
  configure,
  isAsSaved,
  markLatest,
  originOf,
  runFileAt,
  runOrigin,
  runStacksOf,
  savedOrigin,
  setting,
  unmarkLatest,
  type StackOwner,
} from "../pulumi/stacks";
import type { Workspace } from "../pulumi/workspace";
import { runFileOf, type RunWishes } from "../run-file";
import { SAVED, stackForRun, type RunStack, type StackWishes } from "../run-stack";
import { handOver } from "../via/forward";
import type { Remote } from "../via/remote";
import { awaitLaunch, waitJob, warn, withdrawRun } from "./run-control";

export interface RunOptions extends RunWishes, StackWishes {
  readonly save?: boolean;
  readonly detach?: boolean;
  readonly queue?: boolean;
}

/** The rest of a run, once its file has been read. The result is the exit status. */
type Rest = () => Promise<number>;

/** Publishes this folder and runs the command, through the same program as `up`. Only the ranks write to stdout. */
export async function run(command: readonly string[], options: RunOptions): Promise<number> {
  const folder = process.cwd();
  // Bad options are refused before any host is asked.
  runFileOf(folder, command, options);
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
  if (options.save) save(file, described.textWith("."), stack, beside);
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
async function runOn(remote: Remote, { detach, queue, beside = [] }: Occasion): Promise<number> {
  const [interrupt, target] = [onInterrupt(exitAtOnce), [remote.file, `--stack=${remote.stack}`]];
  const stopping = once(interrupt, "abort").then(() => remote.capture(["muster", "stop", ...target]));
  const status = await remote.muster([
    "run-file",
    ...target,
    ...(detach ? ["--detach"] : []),
    ...(queue ? ["--queue"] : []),
    ...beside.map((stack) => `--beside=${stack}`),
  ]);
  if (interrupt.aborted) await stopping;
  return interrupt.aborted ? statusAfter(interrupt) : status;
}

interface Occasion extends Pick<RunOptions, "detach" | "queue"> {
  /** The file that stands for the options. */
  readonly own?: string;
  readonly config?: Readonly<Record<string, string>>;
  readonly claimant?: StackOwner;
  /** The folder's other stacks. */
  readonly beside?: readonly string[];
}

export async function runFile(file: string, stack: string, options: Occasion): Promise<number> {
  return (await beginFile(file, stack, options))();
}

async function beginFile(file: string, stack: string, options: Occasion): Promise<Rest> {
  const [interrupt, { own = file, beside = [] }] = [onInterrupt(exitAtOnce), options];
  adviseOn(stack);
  const reword = (error: unknown): never => {
    if (error instanceof UserError) error.message = withReplace(inTermsOfOptions(error.message, own), beside);
    throw error;
  };
  const upped = await bringUp(file, stack, options, interrupt).catch(reword);
  return async () => follow(await launched(upped, options, interrupt).catch(reword), stack, options, interrupt);
}

async function follow(job: Launched, stack: string, options: Occasion, interrupt: AbortSignal): Promise<number> {
  if (!job) return statusAfter(interrupt);
  markLatest(stack, true);
  if (job === "queued") {
    advise("See muster status, and withdraw it with muster stop.");
    return EXIT.done;
  }
  if (options.detach && !interrupt.aborted) {
    advise(`Run ${job.run.id} has started. See muster logs -f, and end it with muster stop.`);
    return EXIT.done;
  }
  const status = await seeThrough(job, options.own && process.cwd(), interrupt);
  warn(job);
  advise(
    `Its results are in ${runFolder(job.results, job.run.id)}\nStack ${stack} stays for the next run. muster down removes it.`,
  );
  return status;
}

function save(file: string, text: string, stack: string, beside: readonly string[]): void {
  const savers = [stack, ...beside].filter((each) => isAsSaved(each, file));
  if (fs.existsSync(file) && fs.readFileSync(file, "utf8") !== text && savers.length === 0)
    throw new InputError(
      `--save would overwrite ${SAVED}, so nothing was done. Rename that file, or run it with muster up.`,
    );
  try {
    fs.writeFileSync(file, text);
  } catch (error) {
    throw new InputError(`${SAVED} cannot be written: ${messageOf(error)}`);
  }
  // The file now stands for this stack, and any other goes back to the one that its options made.
  for (const other of savers.filter((each) => each !== stack)) {
    const own = originOf(setting(other, "runFile") ?? file);
    configure(other, { ...own, "muster:savedFile": undefined, "muster:savedDigest": undefined });
  }
  console.error(`Wrote ${SAVED}, which muster up runs.`);
}

interface Upped {
  readonly file: string;
  readonly workspace: Workspace;
  /** The run that the stack had before. */
  readonly before: string | undefined;
}

function unlessAborted(interrupt: AbortSignal): (error: unknown) => void {
  return (error) => {
    if (!interrupt.aborted) throw error;
  };
}

async function bringUp(
  file: string,
  stack: string,
  { config, queue, claimant }: Occasion,
  interrupt: AbortSignal,
): Promise<Upped> {
  const { owned } = await check(file, stack, {});
  const wishes = { "muster:rerun": randomUUID(), "muster:queue": queue ? "true" : undefined };
  return withStack(file, stack, { config, wishes, claimant, isRun: true }, async (workspace) => {
    const { run } = workspace.recall();
    // The file's own warnings are of words that stay as typed, which is what was asked for.
    const show = { isNews: ({ text }: Said) => !text.startsWith(`${file}:`) };
    await operate(workspace, UP, { env: headStart(workspace, owned), interrupt, show })
      .then(assertDone)
      .catch(unlessAborted(interrupt));
    return { file, workspace, before: run?.id };
  });
}

/** Undefined if it was interrupted before the ranks had started. */
type Launched = WaitJob | "queued" | undefined;

async function launched(
  { file, workspace, before }: Upped,
  { detach }: Occasion,
  interrupt: AbortSignal,
): Promise<Launched> {
  const { stack } = workspace;
  let memory = workspace.recall();
  if (queuedRun(memory.ledger?.stack)) {
    if (detach && !interrupt.aborted) return "queued";
    markLatest(stack, true);
    await awaitLaunch({ workspace }, interrupt).catch(unlessAborted(interrupt));
    if (interrupt.aborted) await workspace.aheadOfDaemon(() => withdrawRun(memory.ledger?.stack));
    memory = workspace.recall();
  }
  if (memory.run ? memory.run.id !== before : !interrupt.aborted) return waitJob({ file, stack, workspace, memory });
  // A launch that was cut short is in no record.
  if (memory.published && memory.published.run !== before) await stopRuns(memory.sites, memory.published.run);
  console.error("Interrupted before the run began.");
  return undefined;
}

/** The user has written no file, and has options in place of its keys. */
function inTermsOfOptions(message: string, file: string): string {
  return message
    .replaceAll(file, "\0")
    .replace(/\0:\d+: /g, "")
    .replaceAll("\0", file)
    .replaceAll("--queue or run.queue", "--queue")
    .replaceAll("list another host in compatible_ips", "name another host with -H")
    .replaceAll("write local_devices: {cpu: N}", "pass --devices cpu:N")
    .replaceAll(
      "ask for free ones with {gpu: N}, or set run.share_devices: true",
      "or take free ones with --devices gpu:N",
    );
}

/** For a refusal over GPUs that another run of this folder holds. */
function withReplace(message: string, beside: readonly string[]): string {
  const holder = beside.find((stack) => message.includes(`by stack ${stack} `));
  if (holder === undefined) return message;
  return `${message}\nStack ${holder} is this folder's. To end its run and take its place, pass --replace --stack ${holder}. To start after it, pass --queue.`;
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
  advise(typeof outcome === "string" ? outcome : outcome.message);
  if (typeof outcome === "string") return EXIT.done;
  if (interrupt.aborted) return statusAfter(interrupt);
  if (!(outcome instanceof RankFailure)) return EXIT.failed;
  for (const hint of folder ? unpublishedIn(outcome.lastLines, folder) : []) console.error(hint);
  return outcome.exitCode || EXIT.failed;
}

/** A program that runs when it is typed here may count on a file that git ignores. */
function unpublishedIn(lastLines: string, folder: string): string[] {
  const named = lastLines.split("\n").filter((line) => /no such file|not found|not exist|NotFound/i.test(line));
  const paths = named.flatMap((line) => line.match(/[\w.-][\w./-]*/g) ?? []).map((word) => path.normalize(word));
  const here = paths.filter((each) => !/^\.\.?(\/|$)/.test(each) && fs.existsSync(path.join(folder, each)));
  const { entries } =
    here.length > 0 ? selectFiles(folder, { except: [], kind: "repository" }) : { entries: new Map() };
  const firstLeftOut = (file: string): string | undefined =>
    file
      .split("/")
      .map((_, index, parts) => parts.slice(0, index + 1).join("/"))
      .find((part) => !entries.has(part.replace(/\/$/, "")));
  return [...new Set(here.flatMap((file) => firstLeftOut(file) ?? []))].map(
    (each) => `${each} is ignored, so it was not published. To send it, add this line to .musterignore: !/${each}`,
  );
}
