import * as fs from "node:fs";
import * as path from "node:path";
import writeFileAtomic from "write-file-atomic";
import { z } from "zod";
import { UserError } from "../../config/user-error";
import { download } from "../../host/connections";
import { bytesOf, fileAt, statsAt } from "../../host/paths";
import type { Site } from "../../host/site";
import { groupBy } from "../../plan/collections";
import type { Item } from "./set-listing";

// A run's whole sets are in checkpoints/ among its results: a folder and a record for each number, and a link `latest`.

const SETS_KEPT = 2;

/** It is stored, so later releases must go on reading it. */
const recordSchema = z.object({
  format: z.literal(1),
  taken_epoch: z.number(),
  /** Each path, as a string of bytes, and what tells its versions apart. */
  stamps: z.array(z.tuple([z.string(), z.string()])),
  bytes: z.number(),
  /** The host's name for it, and for the save that it holds. Sets of one save differ only in what lies beside that. */
  label: z.string().regex(/^\w+$/).optional(),
  save: z.string().regex(/^\w+$/).optional(),
  /** What whole.awk knew of the saves, in base 64. */
  memory: z.string().optional(),
  /** It names the folder's real path on the hosts. */
  token: z
    .string()
    .regex(/^[\w-]+$/)
    .optional(),
  /** How many attempts have failed since, before they saved anything. */
  failures: z.int().optional(),
});

type SetRecord = z.output<typeof recordSchema>;
export type SetFacts = Pick<SetRecord, "label" | "save" | "memory" | "token">;

/** An item, and the folder on a host that has it. */
export interface Offered extends Item {
  readonly from: { readonly site: Site; readonly folder: string };
}

export interface WholeSet extends SetRecord {
  readonly number: number;
  readonly folder: string;
}

function stampOf({ kind, size, modified, target }: Item): string {
  return kind === "f" ? `${size} ${Math.floor(modified)}` : kind === "l" ? `>${target ?? "."}` : "/";
}

/** One that an earlier release has taken had none. */
export function labelOf({ label, number }: WholeSet): string {
  return label ?? `set${number}`;
}

export class CheckpointStore {
  private readonly folder: string;

  constructor(runFolder: string) {
    this.folder = path.join(runFolder, "checkpoints");
  }

  get latest(): WholeSet | undefined {
    return this.kept[0];
  }

  /** The latest, and the latest of the save before. */
  get kept(): WholeSet[] {
    const sets = this.numbers().flatMap((number) => this.setOf(number) ?? []);
    const isSuperseded = ({ save }: WholeSet, index: number): boolean =>
      save !== undefined && save === sets[index - 1]?.save;
    return sets.filter((set, index) => !isSuperseded(set, index)).slice(0, SETS_KEPT);
  }

  /** The hosts' names for the sets that are here. */
  get labels(): string[] {
    return this.kept.map(labelOf);
  }

  noteFailures(failures: number): void {
    const last = this.latest;
    if (last && (last.failures ?? 0) !== failures) this.record(last.number, { ...last, failures });
  }

  /** The records that cannot be read. Their sets are passed over. */
  get damaged(): string[] {
    return this.numbers().flatMap((number) => (this.setOf(number) ? [] : path.join(this.folder, `${number}.json`)));
  }

  private setOf(number: number): WholeSet | undefined {
    const folder = path.join(this.folder, String(number));
    try {
      return { ...recordSchema.parse(JSON.parse(fs.readFileSync(`${folder}.json`, "utf8"))), number, folder };
    } catch {
      return undefined;
    }
  }

  /** From the latest. */
  private numbers(): number[] {
    const names = fs.existsSync(this.folder) ? fs.readdirSync(this.folder) : [];
    const whole = names.filter((name) => /^\d+$/.test(name) && names.includes(`${name}.json`));
    return whole.map(Number).sort((a, b) => b - a);
  }

  /** Fetches what the last set lacks. False if that set has it all, or there is nothing yet. `check` may refuse the copy. */
  async add(items: readonly Offered[], facts: SetFacts, check?: () => Promise<void>): Promise<boolean> {
    const [last, before] = this.kept;
    const stamps = items.map((item): [string, string] => [item.path, stampOf(item)]);
    const had = new Map(last?.stamps);
    if (!last && items.every(({ kind }) => kind === "d")) return false;
    if (last && had.size === stamps.length && stamps.every(([inside, stamp]) => had.get(inside) === stamp)) {
      this.record(last.number, { ...last, ...facts });
      return false;
    }
    const draft = this.newDraft();
    const wanted: Offered[] = [];
    for (const item of items) {
      const earlier = `${bytesOf(last?.folder ?? draft)}/${item.path}`;
      const file = fileAt(`${bytesOf(draft)}/${item.path}`);
      const stats = had.get(item.path)?.includes(" ") ? statsAt(earlier) : undefined;
      const isSame = had.get(item.path) === stampOf(item) && isAsRecorded(earlier, stampOf(item));
      if (item.kind === "d") fs.mkdirSync(file);
      else if (item.kind === "l") fs.symlinkSync(fileAt(stampOf(item).slice(1)), file);
      else if (isSame) linkOrCopy(fileAt(earlier), file);
      else {
        // rsync then sends only the blocks that differ, though at a few times the cost of sending all on a fast link.
        if (
          stats?.isFile() &&
          stats.mode & 0o200 &&
          !(before && changedThroughout(`${bytesOf(before.folder)}/${item.path}`, earlier))
        )
          await fs.promises.copyFile(fileAt(earlier), file, fs.constants.COPYFILE_FICLONE);
        wanted.push(item);
      }
    }
    const outcomes = await Promise.all(
      [...groupBy(wanted, ({ from }) => from)].map(async ([{ site, folder }, files]) => {
        const { error } = await download(site, { from: folder, files, into: draft });
        return error === undefined ? [] : `it could not be copied from ${site.name}: ${error}`;
      }),
    );
    const [failure] = outcomes.flat();
    if (failure) throw new UserError(failure);
    await check?.();
    for (const item of items.toReversed()) restoreFacts(fileAt(`${bytesOf(draft)}/${item.path}`), item);
    const bytes = items.reduce((sum, { kind, size }) => sum + (kind === "f" ? size : 0), 0);
    this.putAway(draft, { format: 1, taken_epoch: Date.now() / 1000, stamps, bytes, ...facts });
    return true;
  }

  /** For a run that resumes from another's set. */
  inherit(set: WholeSet): void {
    const draft = this.newDraft();
    const copies = set.stamps.flatMap(([inside, stamp]) => {
      const earlier = `${bytesOf(set.folder)}/${inside}`;
      const stats = statsAt(earlier);
      return stats ? [{ earlier: fileAt(earlier), file: fileAt(`${bytesOf(draft)}/${inside}`), stamp, stats }] : [];
    });
    for (const { earlier, file, stamp } of copies) {
      if (stamp === "/") fs.mkdirSync(file);
      else if (stamp.startsWith(">")) fs.symlinkSync(fileAt(stamp.slice(1)), file);
      // A link would let an edit of one run's file change the other's.
      else fs.copyFileSync(earlier, file, fs.constants.COPYFILE_FICLONE);
    }
    for (const { file, stamp, stats } of copies.toReversed()) {
      const kind = stamp === "/" ? "d" : stamp.startsWith(">") ? "l" : "f";
      restoreFacts(file, { kind, mode: stats.mode, modified: stats.mtimeMs });
    }
    this.putAway(draft, set);
  }

  private newDraft(): string {
    const draft = path.join(this.folder, ".incoming", "set");
    fs.rmSync(path.dirname(draft), { recursive: true, force: true });
    fs.mkdirSync(draft, { recursive: true });
    return draft;
  }

  private record(number: number, record: SetRecord): void {
    writeFileAtomic.sync(path.join(this.folder, `${number}.json`), JSON.stringify(recordSchema.parse(record)));
  }

  /** The rename of the folder is what makes it a set. */
  private putAway(draft: string, record: SetRecord): void {
    const number = (this.numbers()[0] ?? 0) + 1;
    this.record(number, record);
    fs.renameSync(draft, path.join(this.folder, String(number)));
    fs.symlinkSync(String(number), draft);
    fs.renameSync(draft, path.join(this.folder, "latest"));
    this.prune();
  }

  /** Of an old set, whatever the user has added or changed stays. */
  prune(): void {
    fs.rmSync(path.join(this.folder, ".incoming"), { recursive: true, force: true });
    const staying = this.kept.map(({ number }) => number);
    const old = this.numbers().flatMap((number) => (staying.includes(number) ? [] : (this.setOf(number) ?? [])));
    for (const { folder, stamps } of old) {
      fs.rmSync(`${folder}.json`);
      for (const [inside, stamp] of [...stamps.toReversed(), [".", "/"] as const]) {
        const file = path.join(bytesOf(folder), inside);
        if (isAsRecorded(file, stamp)) (stamp === "/" ? fs.rmdirSync : fs.unlinkSync)(fileAt(file));
      }
    }
  }
}

/** Scripts look for the newest by its time. Here, the user may always read a file and change a folder. */
function restoreFacts(file: string | Buffer, { kind, mode, modified }: Pick<Item, "kind" | "mode" | "modified">): void {
  const { mtimeMs, atimeMs } = fs.lstatSync(file);
  if (kind !== "l") fs.chmodSync(file, (mode & 0o1777) | (kind === "d" ? 0o700 : 0o400));
  // rsync has set most of them, and more exactly.
  if (Math.abs(mtimeMs - modified) > 0.002) fs.lutimesSync(file, atimeMs / 1000, modified / 1000);
}

/** A folder counts only once it is empty. A Mac's rsync keeps only the whole seconds of a date. */
function isAsRecorded(file: string, stamp: string): boolean {
  const stats = statsAt(file);
  if (stats?.isDirectory()) return stamp === "/" && fs.readdirSync(fileAt(file)).length === 0;
  if (stats?.isSymbolicLink()) return stamp === `>${fs.readlinkSync(fileAt(file), "latin1")}`;
  const [size, modified = NaN] = stamp.split(" ").map(Number);
  return (
    stats !== undefined && stats.size === size && Math.abs(stats.mtimeMs - modified) < (stats.mtimeMs % 1000 ? 2 : 1000)
  );
}

/** Not every disk has hard links. */
function linkOrCopy(from: string | Buffer, to: string | Buffer): void {
  try {
    fs.linkSync(from, to);
  } catch {
    fs.copyFileSync(from, to);
  }
}

const SAMPLES = 32;
const SAMPLE_BYTES = 4096;

/** As the weights of a model do that is trained whole. It looks at a few places between the two ends. */
function changedThroughout(older: string, newer: string): boolean {
  const size = Math.min(...[older, newer].map((file) => (statsAt(file)?.isFile() ? Number(statsAt(file)?.size) : 0)));
  if (size < 2 * SAMPLES * SAMPLE_BYTES) return false;
  const [was = [], is = []] = [older, newer].map((file) => samplesOf(file, size));
  return was.every((sample, index) => is[index]?.equals(sample) === false);
}

function samplesOf(file: string, size: number): Buffer[] {
  const descriptor = fs.openSync(fileAt(file), "r");
  try {
    return Array.from({ length: SAMPLES }, (_, index) => {
      const sample = Buffer.alloc(SAMPLE_BYTES);
      fs.readSync(descriptor, sample, { position: Math.floor((size * (index + 1)) / (SAMPLES + 1)) });
      return sample;
    });
  } finally {
    fs.closeSync(descriptor);
  }
}
