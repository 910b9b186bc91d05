import { once } from "node:events";
import { addressTo } from "../../config/advice";
import { EXIT, messageOf, UserError } from "../../config/user-error";
import { keepShells } from "../../host/connections";
import { startAt } from "../../host/exec";
import { listening } from "../../host/narration";
import { ownIdentity } from "../../host/process-identity";
import type { Site } from "../../host/site";
import { reviveFor } from "../../operations/history/project";
import { awaitRanks, submit, type RunSetup, type Submitted } from "../../operations/run";
import { emptiesOutput } from "../../operations/run-stack";
import { adviseOn } from "../../operations/stack/audience";
import { GpuChoice } from "../../operations/submit/gpu-choice";
import { isAwaitedOnHost } from "../../operations/submit/host-queue";
import { entryFor, orderOf, type RunFlags, type RunOrder } from "../../operations/submit/order";
import { begin, type Begun, type Start } from "../../operations/submit/start";
import { queuedRun } from "../../run/hosts/advance";
import { isOpen, standingAtHome, standingOfRun } from "../../run/hosts/standing";
import { stopRuns } from "../../run/hosts/stop";
import { awaitSuccess } from "../../run/launch/await-run";
import { notify } from "../../run/launch/notify";
import { awaitNodes, wait } from "../../run/launch/wait";
import { NEEDS_CONTROLLER } from "../../run/reconcile/placing";
import { History, type RunEntry } from "../../store/history/history";
import { linkRuns } from "../../store/history/links";
import { titleOf } from "../../store/history/naming";
import type { WaitJob } from "../../store/jobs";
import { markLatest, unmarkLatest } from "../../store/stack-config";
import { quietOnlookerAt } from "../terminal/display";
import { exitAtOnce, onInterrupt, statusAfter } from "../terminal/interrupt";
import { Notes } from "../terminal/notes";
import { attend } from "./attend";
import { runBatch } from "./batch";
import { describeStart, howToFollow, reportEnd } from "./run-news";

/** Publishes this folder and runs the command, through the same program as `up`. Only the ranks write to stdout. */
export async function run(command: readonly string[], options: RunFlags): Promise<number> {
  keepShells();
  const { order, history, axes } = await orderOf(process.cwd(), command, options);
  const isLeftToHost = isAwaitedOnHost(history, order);
  const isWaiting = !isLeftToHost && order.needs.some((entry) => isOpen(standingOfRun(entry)));
  await reviveFor(order.needs);
  if (axes.size > 0 || (isWaiting && !options.interactive)) return runBatch(history, order, axes);
  if (isWaiting) console.error(`This run waits for run ${order.needs.map(titleOf).join(", and for run ")}.`);
  if (!isLeftToHost) await awaitSuccess(history, order.needs);

  const notes = new Notes();
  const interrupt = onInterrupt(exitAtOnce);
  const [enrolled] = history.enrol(() => [entryFor(order)]) as [RunEntry];
  const { number } = enrolled;
  const isChosenHere = options.gpus !== undefined && !order.options.shape && !order.options.isElsewhere;
  const start = {
    history,
    order,
    entry: enrolled,
    queue: isLeftToHost || options.queue,
    onlooker: quietOnlookerAt(interrupt, notes.add),
  };
  try {
    const begun = await listening(notes.add, () =>
      begin({ ...start, choice: isChosenHere ? new GpuChoice(history, order) : undefined }),
    );
    addressTo(() => begun.audience);
    history.amend([number], () => ({ claims: undefined, starter: begun.remote && ownIdentity() }));
    if (!begun.submitted) return await runElsewhere(begun, start, notes);
    const telling = { history, number, notes, order };
    return await follow(begun.submitted, order.options, interrupt, telling);
  } catch (error) {
    notes.print();
    const entry = history.entry(number);
    if (entry?.folder === undefined && entry?.via === undefined) history.strike(number);
    else if (standingOfRun(entry).state === "starting")
      history.amend([number], () => ({ unstarted: { why: messageOf(error) } }));
    throw error;
  }
}

async function runElsewhere(
  { stack, audience, remote: handed }: Begun,
  { history, order, entry, onlooker }: Start,
  notes: Notes,
): Promise<number> {
  if (!handed) return EXIT.failed;
  const { remote, before, mark } = handed;
  const { interrupt } = onlooker;
  const { detach, queue, resume } = order.options;
  notes.print();
  history.amend([entry.number], () => ({ starter: undefined }));
  const target = [remote.file, `--stack=${stack}`];
  // With no terminal, an interrupt reaches only our ssh.
  const stopping = once(interrupt, "abort").then(() => remote.capture(["muster", "stop", ...target]));
  const status = await remote.muster([
    "run-file",
    ...target,
    `--id=${entry.id}`,
    `--number=${entry.number}`,
    ...(detach ? ["--detach"] : []),
    ...(queue ? ["--queue"] : []),
    ...(emptiesOutput(order.options) ? ["--empties-output"] : []),
    ...(resume ? [resume === true ? "--resume" : `--resume=${resume}`] : []),
    ...(audience.neighbours ?? []).map((each) => `--beside=${each}`),
  ]);
  if (interrupt.aborted) await stopping;
  const after = status === EXIT.done ? undefined : await remote.standing().catch(() => undefined);
  if (after && after.run === before) {
    unmarkLatest(stack, mark);
    history.strike(entry.number);
  }
  return interrupt.aborted ? statusAfter(interrupt) : status;
}

export interface BroughtRun extends RunSetup {
  readonly stack: string;
  /** As the other machine's history has it. */
  readonly id: string;
  readonly number: number;
  /** The folder's other stacks. */
  readonly beside?: readonly string[];
  readonly emptiesOutput?: boolean;
}

/** For the machine that has named this one with `--via`. */
export async function runFile(file: string, options: BroughtRun): Promise<number> {
  const { stack, id, number, beside } = options;
  const notes = new Notes();
  const interrupt = onInterrupt(exitAtOnce);
  adviseOn(stack, { optionsFile: file, neighbours: beside, run: { id, number } });
  const submitted = await submit(
    file,
    stack,
    { ...options, submission: { id, emptiesOutput: options.emptiesOutput } },
    quietOnlookerAt(interrupt, notes.add),
  );
  return follow(submitted, options, interrupt, { number, notes });
}

interface Telling {
  readonly number: number;
  readonly notes: Notes;
  /** These two are the user's own machine's. */
  readonly history?: History;
  readonly order?: RunOrder;
}

async function follow(
  submitted: Submitted,
  options: RunSetup,
  interrupt: AbortSignal,
  telling: Telling,
): Promise<number> {
  const { history, number, notes, order } = telling;
  const { stack } = submitted.workspace;
  const title = `Run ${titleOf({ number, name: order?.options.name })}`;
  if (history) linkRuns(history);
  if (queuedRun(submitted.workspace.recall().ledger?.stack) && !interrupt.aborted)
    notes.print(
      `${title} is queued, and starts by itself once its GPUs are free. ${NEEDS_CONTROLLER}${options.detach ? howToFollow() : ""}`,
    );
  const job = await awaitRanks(submitted, options, interrupt);
  if (!job) {
    if (history?.entry(number)?.folder) history.amend([number], () => ({ unstarted: {} }));
    else history?.strike(number);
    return statusAfter(interrupt);
  }
  markLatest(stack, true, submitted.epoch);
  if (job === "queued") return EXIT.done;
  const isLeft = options.detach === true && !interrupt.aborted;
  notes.print(`${title} ${describeStart(job.run)}.${isLeft ? howToFollow() : ""}`);
  if (isLeft) return EXIT.done;

  const stop = (): void => void stopRuns(job.sites, job.run.id);
  // Ctrl-C stops the run, as it would the bare command.
  if (interrupt.aborted) stop();
  else interrupt.addEventListener("abort", stop);
  const outcome = await (order?.options.interactive ? attendAtTerminal(job) : attend({ ...job, isWatched: true }));
  const status = reportEnd(job, outcome, history, number);
  const entry = history?.entry(number);
  const hook = order?.options.notify;
  if (history && entry && hook !== undefined && !isOpen(standingAtHome(entry)))
    await notify({ hook, folder: history.project }, history, entry, "ended");
  return status !== EXIT.done && interrupt.aborted ? statusAfter(interrupt) : status;
}

/** The rank's output goes straight to the terminal. */
async function attendAtTerminal(job: WaitJob): Promise<string | UserError> {
  const [site] = job.sites as [Site];
  const settings = { key: job.run.members[0]?.key ?? "", base: site.folder, nonce: job.run.id, attaches: true };
  await awaitNodes(job);
  await once(await startAt(site, settings, []), "exit");
  return wait({ ...job, isWatched: true }, {}).catch((error: unknown) => {
    if (error instanceof UserError) return error;
    throw error;
  });
}
