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
import type { Said } from "../../toolchain/internals/event-log";
import { advise, adviseOn } from "../advice";
import { attend } from "../attend";
import { EXIT } from "../exit";
import { exitAtOnce, onInterrupt, statusAfter } from "../interrupt";
import { check } from "../preflight";
import { headStart, withStack } from "../pulumi/occasion";
import { assertDone, operate, UP } from "../pulumi/operation";
import {
  chooseStack,
  configure,
  isAsSaved,
  markLatest,
  runFileAt,
  runOrigin,
  savedOrigin,
  setting,
} from "../pulumi/stacks";
import { Workspace } from "../pulumi/workspace";
import { runFileOf, type RunWishes } from "../run-file";
import type { StackOptions } from "../target";
import { remoteOf } from "../via/choice";
import { handOver } from "../via/forward";
import type { Remote } from "../via/remote";
import { awaitLaunch, waitJob, warn, withdrawRun } from "./run-control";

export interface RunOptions extends RunWishes, StackOptions {
  readonly save?: boolean;
  readonly detach?: boolean;
  readonly via?: string;
  readonly queue?: boolean;
}

const SAVED = "cluster.yaml";

/** Publishes this folder and runs the command, through the same program as `up`. Only the ranks write to stdout. */
export async function run(command: readonly string[], options: RunOptions): Promise<number> {
  const folder = process.cwd();
  const own = runFileAt(folder, options.stack);
  const stack = chooseStack(own, options.stack);
  const remote = await remoteOf(stack, options.via, true);
  const described = runFileOf(folder, command, { ...options, isElsewhere: remote !== undefined });
  const file = options.save ? path.resolve(SAVED) : own;
  await assertIsOwn(stack, own);
  if (options.save) save(file, described.textWith("."), stack);
  fs.mkdirSync(path.dirname(own), { recursive: true, mode: 0o700 });
  writeFileAtomic.sync(own, described.textWith(folder), { fsync: false });
  for (const note of described.notes) console.error(note);

  const config = { ...runOrigin(folder, own), ...(options.save && savedOrigin(file)) };
  if (!remote) return runFile(file, stack, { ...options, own, config });
  await handOver(remote, file, options, false);
  configure(stack, config);
  return runOn(remote, options);
}

/** With no terminal, an interrupt reaches only our ssh. */
async function runOn(remote: Remote, { detach, queue }: RunOptions): Promise<number> {
  const [interrupt, target] = [onInterrupt(exitAtOnce), [remote.file, `--stack=${remote.stack}`]];
  const stopping = once(interrupt, "abort").then(() => remote.capture(["muster", "stop", ...target]));
  const status = await remote.muster([
    "run-file",
    ...target,
    ...(detach ? ["--detach"] : []),
    ...(queue ? ["--queue"] : []),
  ]);
  if (interrupt.aborted) await stopping;
  return interrupt.aborted ? statusAfter(interrupt) : status;
}

interface Occasion extends Pick<RunOptions, "detach" | "queue"> {
  /** The file that stands for the options. */
  readonly own?: string;
  readonly config?: Readonly<Record<string, string>>;
}

export async function runFile(file: string, stack: string, options: Occasion): Promise<number> {
  const [interrupt, { own = file, config = {} }] = [onInterrupt(exitAtOnce), options];
  adviseOn(stack);
  const job = await launch(file, stack, { ...options, config }, interrupt).catch((error: unknown) => {
    if (error instanceof UserError) error.message = inTermsOfOptions(error.message, own);
    throw error;
  });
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

/** A run asks no question, and would remove whatever else a file of the user's has brought up. */
async function assertIsOwn(stack: string, own: string): Promise<void> {
  const file = setting(stack, "file");
  if (file === undefined || file === own || (setting(stack, "runFile") === own && isAsSaved(stack, file))) return;
  if (!(await Workspace.open(stack)).recall().ledger) return;
  throw new InputError(
    `Stack ${stack} is up from ${file}, and this run would take its place. Give this run a stack of its own with --stack NAME, or first run: muster down --stack ${stack}`,
  );
}

function save(file: string, text: string, stack: string): void {
  if (fs.existsSync(file) && fs.readFileSync(file, "utf8") !== text && !isAsSaved(stack, file))
    throw new InputError(
      `--save would overwrite ${SAVED}, so nothing was done. Rename that file, or run it with muster up.`,
    );
  try {
    fs.writeFileSync(file, text);
  } catch (error) {
    throw new InputError(`${SAVED} cannot be written: ${messageOf(error)}`);
  }
  console.error(`Wrote ${SAVED}, which muster up runs.`);
}

/** Undefined if it was interrupted before the ranks had started. */
async function launch(
  file: string,
  stack: string,
  { config, queue, detach }: Occasion,
  interrupt: AbortSignal,
): Promise<WaitJob | "queued" | undefined> {
  const { owned } = await check(file, stack, {});
  const wishes = { "muster:rerun": randomUUID(), "muster:queue": queue ? "true" : undefined };
  const unlessInterrupted = (error: unknown): void => {
    if (!interrupt.aborted) throw error;
  };
  const [workspace, before] = await withStack(file, stack, { config, wishes, isRun: true }, async (own) => {
    const { run } = own.recall();
    // The file's own warnings are of words that stay as typed, which is what was asked for.
    const show = { isNews: ({ text }: Said) => !text.startsWith(`${file}:`) };
    await operate(own, UP, { env: headStart(own, owned), interrupt, show })
      .then(assertDone)
      .catch(unlessInterrupted);
    return [own, run?.id] as const;
  });
  let memory = workspace.recall();
  if (queuedRun(memory.ledger?.stack)) {
    if (detach && !interrupt.aborted) return "queued";
    markLatest(stack, true);
    await awaitLaunch({ workspace }, interrupt).catch(unlessInterrupted);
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
