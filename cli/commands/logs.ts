import { PassThrough, type Transform } from "node:stream";
import { buffer } from "node:stream/consumers";
import { finished } from "node:stream/promises";
import { setTimeout as sleep } from "node:timers/promises";
import { InputError } from "../../config/problems";
import { UserError } from "../../config/user-error";
import { listRuns, resultsOf } from "../../controller/run/results";
import { isOver, lookAt, runStatus } from "../../controller/run/status";
import type { RunRecord } from "../../controller/state/schema";
import { call, inParallel } from "../../host/call";
import { controllerSite, type Site } from "../../host/site";
import { groupBy } from "../../plan/collections";
import { rankTable } from "../../plan/layout";
import { printer } from "../render/prefix";
import { ledgerOf, planIfSound, recallStack, sitesOf, type Recalled, type StackOptions } from "../target";
import { awaitLaunch } from "./run-control";

export interface LogOptions extends StackOptions {
  readonly step?: string;
  readonly rank?: number;
  readonly host?: string;
  readonly tail?: number;
  readonly follow?: boolean;
  readonly bare?: boolean;
}

interface Log {
  readonly site: Site;
  /** A rank's number, or a node's key. */
  readonly name: string;
  readonly file: string;
}

interface Choice {
  readonly sites: readonly Site[];
  readonly run?: RunRecord;
  /** Why each site that did not answer the last question did not. */
  readonly silent: Map<Site, string>;
}

const POLL_BYTES = 1 << 18;
const POLL_PAUSE = 500;

export async function logs(file: string, options: LogOptions): Promise<void> {
  const choice = await choose(await recallStack(file, options), options);
  const { run, sites } = choice;
  if (options.follow)
    await follow(choice, options, async () => (run && (await hasEnded(run, sites))) || sleep(POLL_PAUSE, false));
  else {
    const found = await list(choice, options);
    if (found.length === 0 && choice.silent.size === 0) console.error("There is no such log yet.");
    for (const log of found) await print(log, choice, options);
  }
  if (choice.silent.size > 0) throw new UserError([...choice.silent.values()].join("\n"));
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
  if (host !== undefined && every.every(({ name }) => name !== host))
    throw new InputError(`--host must be one of ${every.map(({ name }) => name).join(", ")}`);
  const hosts = new Set(ranks.filter((row) => row.rank === (rank ?? row.rank)).map((row) => row.host));
  const sites = every.filter(({ name }) => name === (host ?? name) && (step ?? hosts.has(name)));
  return { sites, run, silent: new Map() };
}

function whyNoRun(recalled: Recalled): string {
  const { stack, memory, hint } = recalled;
  if (memory.ledger) return `Stack ${stack} has started no run. For its hooks' output, pass --step setup or build.`;
  const [last] = listRuns(resultsOf(stack, planIfSound(recalled)?.model));
  return `Stack ${stack} has started no run. ${hint ?? (last ? `Its last logs are in ${last.folder}/logs` : "")}`.trim();
}

async function list({ sites, run, silent }: Choice, { step, rank }: LogOptions): Promise<Log[]> {
  const found = await inParallel(sites, async (site) => {
    const reply = await call(site, "list_logs", { step: step ?? "ranks", nonce: run?.id });
    if (reply.status === 0) silent.delete(site);
    else silent.set(site, reply.stderr);
    return reply.records.all("log").map((line): Log => {
      const [name = "", ...rest] = line.split(" ");
      return { site, name, file: rest.join(" ") };
    });
  });
  const wanted = found.flat().filter(({ name }) => rank === undefined || name === String(rank));
  return step ? wanted : wanted.sort((a, b) => Number(a.name) - Number(b.name));
}

function printerOf({ site, name }: Log, { bare }: LogOptions): Transform {
  return printer(bare ? "" : `[${site.name}:${name}] `);
}

/** Streams it, so a log's size costs no memory. */
async function print(log: Log, { silent }: Choice, options: LogOptions): Promise<void> {
  if (silent.has(log.site)) return;
  const [sink, settings] = [printerOf(log, options), { file: log.file, lines: String(options.tail ?? "+1") }];
  const [reply] = await Promise.all([call(log.site, "print_file", settings, { sink }), finished(sink)]);
  if (reply.status !== 0) silent.set(log.site, reply.stderr);
}

interface Cursor extends Log {
  readonly sink: Transform;
  offset?: number;
}

/** Until `ending` has settled. The output of a lone rank is passed on as it is. */
export function followRanks(run: RunRecord, sites: readonly Site[], ending: Promise<unknown>): Promise<void> {
  const over = new AbortController();
  void ending.catch(() => undefined).then(() => over.abort());
  const isOverSoon = (): Promise<boolean> => sleep(POLL_PAUSE, false, { signal: over.signal }).catch(() => true);
  return follow({ sites, run, silent: new Map() }, { bare: rankTable(run.members).length === 1 }, isOverSoon);
}

/** Asks again and again, so nothing stays on a host, and one that was away is taken up where it left off. */
async function follow(choice: Choice, options: LogOptions, pause: () => Promise<boolean>): Promise<void> {
  const cursors = new Map<string, Cursor>();
  for (let isLast = false; ;) {
    const missed = new Set(choice.silent.keys());
    for (const log of await list(choice, options)) {
      const key = `${log.site.id} ${log.file}`;
      if (!cursors.has(key)) cursors.set(key, { ...log, sink: printerOf(log, options) });
    }
    for (const site of choice.silent.keys()) if (!missed.has(site)) console.error(`No answer from ${site.name}.`);
    const bySite = [...groupBy(cursors.values(), ({ site }) => site)].filter(([site]) => !choice.silent.has(site));
    await inParallel(bySite, async ([site, own]) => {
      while (await readOn(site, own, options));
    });
    if (isLast) break;
    isLast = await pause();
  }
  await Promise.all([...cursors.values()].map(({ sink }) => finished(sink.end())));
}

/** As far as the ranks on these sites go. A run that has been replaced has ended too. */
async function hasEnded(run: RunRecord, sites: readonly Site[]): Promise<boolean> {
  const members = run.members.filter(({ host }) => sites.some(({ name }) => name === host));
  return isOver(runStatus({ ...run, members }, await lookAt(sites, "report")));
}

/** True if more is waiting. */
async function readOn(site: Site, cursors: readonly Cursor[], { tail }: LogOptions): Promise<boolean> {
  const offsets = cursors.flatMap(({ file, offset }) => [file, String(offset ?? (tail === undefined ? 0 : ""))]);
  const sink = new PassThrough();
  let [, rest] = await Promise.all([
    call(site, "read_on", { offsets, lines: tail, bytes: POLL_BYTES }, { sink }),
    buffer(sink),
  ]);
  let more = false;
  for (let header; (header = /^more (\d+) (\d+) (\d+)\n/.exec(rest.toString("latin1", 0, 100)));) {
    const [index = 0, from = 0, count = 0] = header.slice(1).map(Number);
    const [cursor, bytes] = [cursors[index], rest.subarray(header[0].length, header[0].length + count)];
    rest = rest.subarray(header[0].length + count);
    if (!cursor) continue;
    cursor.offset = from + bytes.length;
    more ||= bytes.length === POLL_BYTES;
    await new Promise((done) => cursor.sink.write(bytes, done));
  }
  return more;
}
