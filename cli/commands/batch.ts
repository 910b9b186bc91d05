// A grid, or a run that waits for others. The command hands it to a process of its own, and passes that one's output on.
import { spawn } from "node:child_process";
import { once } from "node:events";
import * as path from "node:path";
import type { Readable } from "node:stream";
import { json } from "node:stream/consumers";
import { finished } from "node:stream/promises";
import { EXIT } from "../../config/user-error";
import { keepShells, logInAtTerminal } from "../../host/connections";
import { identityOf } from "../../host/process-identity";
import { siteOf } from "../../host/site";
import { saveRunFile } from "../../operations/run";
import { hostsOf, runFileOf } from "../../operations/run-file";
import { SAVED } from "../../operations/run-stack";
import { Batch, prepareBatch, type BatchJob } from "../../operations/submit/batch";
import { gridPointsOf } from "../../plan/grid";
import type { RunOrder } from "../../operations/submit/order";
import { wait } from "../../run/launch/wait";
import { History, type RunEntry } from "../../store/history/history";
import { titleOf } from "../../store/history/naming";
import type { WaitJob } from "../../store/jobs";
import { exitAtOnce, onInterrupt, statusAfter } from "../terminal/interrupt";
import { Notes } from "../terminal/notes";
import { attend } from "./attend";
import { describePlaces, describeStart, reportBatch, reportEnd } from "./run-news";

const UNDER_WAY = "under way";
const STAYS_ON = " This machine must stay on until all have started.";

/** The result is the exit status. */
export async function runBatch(
  history: History,
  order: RunOrder,
  axes: ReadonlyMap<string, readonly string[]>,
): Promise<number> {
  const { folder, command, options } = order;
  const sites = hostsOf(options).map((target) =>
    siteOf({ name: "look", id: history.id }, target, { target, options: [] }, "~"),
  );
  await logInAtTerminal(sites);
  if (options.save && axes.size > 0)
    saveRunFile(path.resolve(SAVED), runFileOf(folder, command, { ...options, axes }).textWith("."), "", []);
  const job = prepareBatch(history, order, gridPointsOf(axes));
  const runner = spawn(process.execPath, [...process.execArgv, String(process.argv[1]), "batch"], {
    detached: true,
    stdio: ["pipe", "pipe", "pipe", "ipc"],
  });
  const interrupt = onInterrupt(exitAtOnce);
  const outputs = [runner.stdout, runner.stderr] as [Readable, Readable];
  const starter = identityOf(runner.pid ?? 0);
  history.amend(
    job.entries.map(({ number }) => number),
    () => ({ starter }),
  );
  runner.stdin?.end(JSON.stringify(job));
  outputs[0].pipe(process.stdout);
  outputs[1].pipe(process.stderr);
  const ending = Promise.all([
    once(runner, "exit") as Promise<[number | null]>,
    ...outputs.map((each) => finished(each)),
  ]);
  // Until it says so, it would die of the signal and stop nothing.
  const listens = once(runner, "message");
  void Promise.all([once(interrupt, "abort"), listens]).then(() => {
    console.error(
      "Stopping. A run that is being set up is stopped once that is done. Press Ctrl-C again to leave it to that.",
    );
    runner.kill("SIGTERM");
  });
  const underWay = new Promise<undefined>((resolve) =>
    runner.on("message", (word) => {
      if (word === UNDER_WAY && options.detach && !interrupt.aborted) resolve(undefined);
    }),
  );
  const ended = await Promise.race([
    ending,
    underWay.then(() => Promise.all(outputs.map((each) => finished(each)))).then(() => undefined),
  ]);
  if (runner.connected) runner.disconnect();
  runner.unref();
  if (interrupt.aborted) return statusAfter(interrupt);
  return ended ? (ended[0][0] ?? EXIT.failed) : EXIT.done;
}

/** That process. It goes on when nobody reads its output any more. */
export async function serveBatch(): Promise<never> {
  for (const output of [process.stdout, process.stderr])
    output.removeAllListeners("error").on("error", () => undefined);
  const interrupt = onInterrupt();
  const tellCommand = (word: string): unknown =>
    process.connected && process.send?.(word, undefined, undefined, () => undefined);
  tellCommand("listens");
  keepShells();
  const job = (await json(process.stdin)) as BatchJob;
  const { entries, order } = job;
  const history = History.of(order);
  const [first] = entries as [RunEntry];
  const isGrid = first.grid !== undefined;
  const range = entries.length > 1 ? `${first.number}-${first.number + entries.length - 1}` : String(first.number);
  const notes = new Notes();
  let isAnnounced = false;
  const announce = (one: string, several: string, more = ""): void => {
    if (isAnnounced) return;
    isAnnounced = true;
    const missing = history.runs().filter(({ batch, unstarted }) => batch === first.batch && unstarted).length;
    const all = missing > 0 ? `All but ${missing} of runs ${range}` : `Runs ${range}`;
    const lead = entries.length > 1 ? `${all} ${several}.${more}` : `Run ${titleOf(first)} ${one}.${more}`;
    notes.print(
      order.options.detach
        ? `${lead} See muster runs, and end ${entries.length > 1 ? "them" : "it"} with muster stop --run ${range}.`
        : lead,
    );
    if (!order.options.detach) return;
    tellCommand(UNDER_WAY);
    letGoOfOutput();
  };
  let status: number | undefined;
  const follow = async (entry: RunEntry, started: WaitJob): Promise<void> => {
    // A command that leaves a grid to Slurm or to its host returns only once it has all been handed over.
    if ((!order.options.shape || order.options.hosts) && !batch.queuesOn)
      announce(
        describeStart(started.run),
        `have begun, with the first ${describePlaces(started.run)}`,
        entries.length > 1 ? STAYS_ON : "",
      );
    const watched = { ...started, isWatched: true };
    if (order.options.detach) {
      // How it has ended is for the history to tell.
      await wait(watched, {}).catch(() => undefined);
      return;
    }
    if (!isGrid) notes.print();
    const outcome = await attend(watched, undefined, isGrid ? String(entry.number) : undefined);
    if (!isGrid) status = reportEnd(started, outcome, history, entry.number);
  };
  const waits = (news: string): void => announce(`waits ${news}`, `wait ${news}`, STAYS_ON);
  const handedOver = (news: string): void => announce(`is ${news}`, `are ${news}`, " This machine need not stay on.");
  const batch = new Batch(job, { interrupt, note: notes.add, waits, handedOver, follow });
  await batch.run();
  notes.print();
  process.exitCode = status ?? (await reportBatch(history, entries));
  await Promise.all([process.stdout, process.stderr].map((output) => new Promise((done) => output.write("", done))));
  process.exit();
}

/** The command returns once it has read all that was written. */
function letGoOfOutput(): void {
  process.stdout.end();
  process.stderr.end();
}
