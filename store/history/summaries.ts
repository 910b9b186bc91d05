// What `muster runs` shows of each run. It is kept, so that a long history costs no more than the dates of a few files.
import * as fs from "node:fs";
import * as path from "node:path";
import writeFileAtomic from "write-file-atomic";
import { unlessGone } from "../../host/paths";
import { experimentOf } from "../results/experiment";
import { commandOf, runIn, type KeptRun } from "../results/kept-runs";
import { gitStateIn, repositoryOf } from "../source/git-state";
import { sourceFolder } from "../source/kept-source";
import { MANIFEST_FILE } from "../source/manifest-file";
import { History, type RunEntry } from "./history";

export interface Summary extends Pick<KeptRun, "manifest" | "outcome" | "damaged"> {
  readonly command: string;
  readonly hosts: readonly string[];
  readonly started?: number;
  readonly ended?: number;
  readonly commit?: string;
  readonly edited?: boolean;
  /** Each curve's last value, as text, since JSON has no NaN. */
  readonly metrics: Readonly<Record<string, string>>;
  readonly bytes: number;
}

type Cache = Record<string, { readonly stamp: string; readonly summary: Summary } | undefined>;

const DATED = [".", "run.json", MANIFEST_FILE, ".source.json"];

/** Undefined once the folder is gone. */
function stampOf(folder: string): string | undefined {
  const dates = DATED.map((name) => fs.statSync(`${folder}/${name}`, { throwIfNoEntry: false })?.mtimeMs);
  return dates[0] === undefined ? undefined : dates.join();
}

/** A file that several names lead to, as in two checkpoint sets, counts once. */
export function bytesIn(folder: string, seen = new Set<number>()): number {
  let bytes = 0;
  for (const name of unlessGone(() => fs.readdirSync(folder)) ?? []) {
    const stats = fs.lstatSync(path.join(folder, name), { throwIfNoEntry: false });
    if (stats?.isDirectory()) bytes += bytesIn(path.join(folder, name), seen);
    else if (stats && !seen.has(stats.ino)) bytes += stats.size;
    if (stats && stats.nlink > 1) seen.add(stats.ino);
  }
  return bytes;
}

export async function summaryOf(folder: string): Promise<Summary> {
  const { run, record, curves } = await experimentOf(runIn(folder));
  const ends = record.exits.map(({ ended_epoch }) => ended_epoch);
  const git = gitStateIn(repositoryOf(sourceFolder(folder)));
  return {
    manifest: run.manifest,
    outcome: run.outcome,
    damaged: run.damaged,
    command: commandOf(run),
    hosts: [...new Set(record.ranks.map(({ host }) => host))],
    started: record.started_epoch,
    ended: ends.length > 0 ? ends.reduce((a, b) => Math.max(a, b)) : undefined,
    commit: record.commit ?? git?.commit,
    edited: record.edited ?? git?.edited,
    metrics: Object.fromEntries(curves.map(({ name, last }) => [name, String(last)])),
    bytes: bytesIn(folder),
  };
}

function readCache(file: string): Cache {
  try {
    return JSON.parse(fs.readFileSync(file, "utf8")) as Cache;
  } catch {
    return {};
  }
}

/** By id, of those that have a folder. */
export async function summariesOf(history: History, runs: readonly RunEntry[]): Promise<Map<string, Summary>> {
  const file = path.join(history.folder, "summaries.json");
  const cache = readCache(file);
  const summaries = new Map<string, Summary>();
  let isChanged = false;
  for (const { id, folder } of runs) {
    const stamp = folder && stampOf(folder);
    if (!folder || !stamp) continue;
    let known = cache[id];
    if (known?.stamp !== stamp) {
      known = cache[id] = { stamp, summary: await summaryOf(folder) };
      isChanged = true;
    }
    summaries.set(id, known.summary);
  }
  if (isChanged) writeFileAtomic.sync(file, JSON.stringify(cache), { fsync: false });
  return summaries;
}
