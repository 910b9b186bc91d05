import type { Transform } from "node:stream";
import { finished } from "node:stream/promises";
import { setTimeout as sleep } from "node:timers/promises";
import { commandFor } from "../config/advice";
import { InputError } from "../config/problems";
import { UserError } from "../config/user-error";
import { call, inParallel } from "../host/call";
import { lookAt } from "../host/look";
import { say } from "../host/narration";
import { controllerSite, type Site, type StackIdentity } from "../host/site";
import { groupBy } from "../plan/collections";
import { rankTable } from "../plan/layout";
import { lockOutDaemon, queuedRun, statusOf } from "../run/hosts/advance";
import { laterLaunchOf, recovers, isBeingReplaced } from "../run/lifecycle/queries";
import { isOver } from "../run/lifecycle/status";
import { logsIn, readOn, type Log } from "../run/outputs/read-logs";
import type { WaitJob } from "../store/jobs";
import { keptRun, listRuns, type KeptRun } from "../store/results/kept-runs";
import type { RunRecord } from "../store/schema";
import { readRunState } from "../store/state-file";
import { awaitLaunch } from "./stack/started-run";
import { ledgerOf, resultsOfStack, sitesOf, type Recalled, type StackOptions } from "./stack/target";

export interface LogOptions extends StackOptions {
  readonly run?: string;
  readonly step?: string;
  readonly rank?: number;
  readonly host?: string;
  readonly tail?: number;
  readonly follow?: boolean;
  readonly bare?: boolean;
  /** Masked, since the output of an `up` often goes to a CI's log. */
  readonly secrets?: readonly string[];
}

interface Streaming extends LogOptions {
  readonly sinkFor: (log: Log) => Transform;
}

interface Choice {
  readonly stack?: StackIdentity;
  readonly sites: readonly Site[];
  readonly run?: RunRecord;
  /** Those of one node of a Slurm job. */
  readonly ranks?: readonly string[];
  /** Why each site that did not answer the last question did not. */
  readonly silent: Map<Site, string>;
}

const POLL_BYTES = 1 << 18;

export const POLL_PAUSE = 500;

/** Undefined where the hosts are to be asked. A stack that is down has only its results. */
export function keptRunFor(recalled: Recalled, { run, step, follow: follows }: LogOptions): KeptRun | undefined {
  const { memory, hint, stack } = recalled;
  if (run !== undefined) {
    const kept = keptRun(resultsOfStack(recalled), run);
    return kept.id === memory.run?.id ? undefined : kept;
  }
  // An up in another terminal may be about to start the run that is to be followed.
  if ((memory.ledger ?? hint ?? step ?? follows) !== undefined) return undefined;
  const last = listRuns(resultsOfStack(recalled)).find(({ outcome }) => outcome !== "not started");
  if (last) say(`Stack ${stack} is down. These are the logs of its last run, ${last.id.slice(0, 8)}.`);
  return last;
}

async function choose(recalled: Recalled, { step, rank, host, follow: follows }: LogOptions): Promise<Choice> {
  if (step && rank !== undefined) throw new InputError("A setup step has no ranks: give --step or --rank.");
  const run = step ? undefined : follows ? await awaitLaunch(recalled) : recalled.memory.run;
  if (!step && !run) throw new UserError(whyNoRun(recalled));
  const ranks = rankTable(run?.members ?? []);
  if (rank !== undefined && rank >= ranks.length) throw new InputError(`--rank must be from 0 to ${ranks.length - 1}`);
  const now = { ...recalled, memory: follows ? recalled.workspace.recall() : recalled.memory };
  const gate = step === "build" ? [{ ...controllerSite(ledgerOf(now).stack), name: "controller" }] : [];
  const every = [...gate, ...sitesOf(now), ...(run?.joiners ?? [])];
  if (every.length === 0) ledgerOf(now);
  const onNode = ranks.filter(({ node }) => node !== undefined && node === host).map((row) => String(row.rank));
  if (onNode.length > 0)
    return { stack: now.memory.ledger?.stack, sites: every, run, ranks: onNode, silent: new Map() };
  if (host !== undefined && every.every(({ name }) => name !== host))
    throw new InputError(`--host must be one of ${every.map(({ name }) => name).join(", ")}`);
  const hosts = new Set(ranks.filter((row) => row.rank === (rank ?? row.rank)).map((row) => row.host));
  const sites = every.filter(({ name }) => name === (host ?? name) && (step ?? hosts.has(name)));
  return { stack: now.memory.ledger?.stack, sites, run, silent: new Map() };
}

function whyNoRun(recalled: Recalled): string {
  const { stack, memory, hint } = recalled;
  if (queuedRun(memory.ledger?.stack))
    return `The run of stack ${stack} is queued. ${commandFor("logs", "-f")} waits for it.`;
  if (memory.ledger) return `Stack ${stack} has started no run. For its hooks' output, pass --step setup or build.`;
  return `Stack ${stack} has started no run. ${hint ?? ""}`.trim();
}

async function list({ sites, run, ranks, silent }: Choice, { step, rank }: LogOptions): Promise<Log[]> {
  const found = await inParallel(sites, async (site) => {
    const reply = await call(site, "list_logs", { step: step ?? "ranks", nonce: run?.id });
    if (reply.status === 0) silent.delete(site);
    else silent.set(site, reply.stderr);
    return logsIn(site, reply);
  });
  const wanted = found.flat().filter(({ name }) => name === String(rank ?? name) && ranks?.includes(name) !== false);
  return step ? wanted : wanted.sort((a, b) => Number(a.name) - Number(b.name));
}

/** Streams it, so a log's size costs no memory. */
async function print(log: Log, { silent }: Choice, options: Streaming): Promise<void> {
  if (silent.has(log.site)) return;
  const sink = options.sinkFor(log);
  const settings = { file: log.file, lines: String(options.tail ?? "+1") };
  const [reply] = await Promise.all([call(log.site, "print_file", settings, { sink }), finished(sink)]);
  if (reply.status !== 0) silent.set(log.site, reply.stderr);
}

interface Cursor extends Log {
  readonly sink: Transform;
  offset?: number;
}

/** Asks again and again, so nothing stays on a host, and one that was away is taken up where it left off. */
async function follow(choice: Choice, options: Streaming, pause: () => Promise<boolean>): Promise<void> {
  const cursors = new Map<string, Cursor>();
  for (let isLast = false; ; isLast = await pause()) {
    if (!isLast && isMoving(choice, cursors, options)) continue;
    const missed = new Set(choice.silent.keys());
    for (const log of await list(choice, options)) {
      const key = choice.run ? log.name : `${log.site.id} ${log.file}`;
      cursors.set(key, Object.assign(cursors.get(key) ?? { sink: options.sinkFor(log) }, log));
    }
    for (const site of choice.silent.keys()) if (!missed.has(site)) say(`No answer from ${site.name}.`);
    const bySite = groupBy(cursors.values(), ({ site }) => site);
    await inParallel(
      [...bySite].filter(([site]) => choice.sites.includes(site) && !choice.silent.has(site)),
      async ([site, own]) => {
        while (await printOn(site, own, options));
      },
    );
    if (isLast) break;
  }
  await Promise.all([...cursors.values()].map(({ sink }) => finished(sink.end())));
}

/** True while a recovery is handing the logs to other hosts. Once it has, they are followed there. */
function isMoving(choice: Choice, cursors: ReadonlyMap<string, Cursor>, options: Streaming): boolean {
  const { stack, run } = choice;
  if (!stack || !run) return false;
  const state = readRunState(stack);
  const isUnderWay = state.launched?.run.id === run.id && isBeingReplaced(state);
  const latest = laterLaunchOf(state, run);
  if (!latest || isUnderWay) return isUnderWay;
  Object.assign(choice, { run: latest.run, sites: latest.sites.filter(({ name }) => name === (options.host ?? name)) });
  choice.silent.clear();
  for (const { rank, host } of rankTable(latest.run.members)) {
    const cursor = cursors.get(String(rank));
    const site = latest.sites.find(({ name }) => name === host);
    if (!cursor || !site) continue;
    cursor.sink.end();
    Object.assign(cursor, {
      sink: options.sinkFor({ ...cursor, site }),
      offset: Math.min(cursor.offset ?? 0, latest.run.logStarts?.[rank] ?? 0),
    });
  }
  return false;
}

/** As far as the ranks on these sites go. A run that has been replaced has ended too. */
async function hasEnded({ stack, run, sites }: Choice): Promise<boolean> {
  if (!stack || !run) return false;
  // Any host's loss keeps the run from being over.
  const state = readRunState(stack);
  const watch = recovers(state, run.id) ? state.launched : undefined;
  const members = run.members.filter(({ host }) => watch ?? sites.some(({ name }) => name === host));
  return isOver(statusOf(stack, { ...run, members }, await lookAt(watch?.sites ?? sites, "report")));
}

/** True if more is waiting. */
async function printOn(site: Site, cursors: readonly Cursor[], { tail }: LogOptions): Promise<boolean> {
  const pieces = (await readOn(site, cursors, { bytes: POLL_BYTES, lines: tail })) ?? [];
  for (const { cursor, from, bytes } of pieces) {
    cursor.offset = from + bytes.length;
    await new Promise((done) => cursor.sink.write(bytes, done));
  }
  return pieces.some(({ bytes }) => bytes.length === POLL_BYTES);
}

/** What the hosts have now, and with `follow`, whatever comes until the run is over. */
export async function streamLogs(recalled: Recalled, options: Streaming): Promise<void> {
  const choice = await choose(recalled, options);
  if (options.follow) {
    if (choice.run) await lockOutDaemon(choice.stack, "watch");
    await follow(choice, options, async () => (await hasEnded(choice)) || sleep(POLL_PAUSE, false));
  } else {
    const found = await list(choice, options);
    if (found.length === 0 && choice.silent.size === 0) say("There is no such log yet.");
    for (const log of found) await print(log, choice, options);
  }
  if (choice.silent.size > 0) throw new UserError([...choice.silent.values()].join("\n"));
}

export function streamUntil(
  ending: Promise<unknown>,
  { stack, run, sites }: WaitJob,
  options: Streaming,
): Promise<void> {
  const over = new AbortController();
  void ending.catch(() => undefined).then(() => over.abort());
  const isOverSoon = (): Promise<boolean> => sleep(POLL_PAUSE, false, { signal: over.signal }).catch(() => true);
  return follow({ stack, run, sites, silent: new Map() }, options, isOverSoon);
}
