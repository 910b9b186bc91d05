import * as fs from "node:fs";
import * as path from "node:path";
import writeFileAtomic from "write-file-atomic";
import { z } from "zod";
import { UserError } from "../../config/user-error";
import { download } from "../../host/connections";
import { bytesOf, fileAt, statsAt } from "../../host/paths";
import { groupBy } from "../../plan/collections";
import type { Part } from "./checkpoint-parts";
import type { Chosen } from "./checkpoint-union";

// A run's whole sets are in checkpoints/ among its results: a folder and a record for each number, and a link `latest`.

const SETS_KEPT = 2;

/** It is stored, so later releases must go on reading it. */
const recordSchema = z.object({
  format: z.literal(1),
  taken_epoch: z.number(),
  /** Each path, as a string of bytes, and what tells its versions apart. */
  stamps: z.array(z.tuple([z.string(), z.string()])),
  bytes: z.number(),
  /** The rest is of the workers as they were after this many recoveries. */
  generation: z.int(),
  sums: z.array(z.string().nullable()),
  /** The positions of those that wrote for this set, and for any set. */
  movers: z.array(z.int()),
  writers: z.array(z.int()),
  /** How many sets they have written. */
  rounds: z.int(),
});

type SetRecord = z.output<typeof recordSchema>;
export type Lineup = Pick<SetRecord, "generation" | "sums" | "movers" | "writers" | "rounds">;

export interface WholeSet extends SetRecord {
  readonly number: number;
  readonly folder: string;
}

function stampOf({ kind, size, modified, path: inside, from }: Chosen<Part>): string {
  return kind === "f" ? `${size} ${modified}` : kind === "l" ? `>${from.targets.get(inside) ?? "."}` : "/";
}

export class CheckpointStore {
  private readonly folder: string;

  constructor(runFolder: string) {
    this.folder = path.join(runFolder, "checkpoints");
  }

  get latest(): WholeSet | undefined {
    for (const number of this.numbers()) {
      const set = this.setOf(number);
      if (set) return set;
    }
    return undefined;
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

  /** Fetches what the last set lacks. False if that set has it all, or there is nothing yet. */
  async add(union: readonly Chosen<Part>[], lineup: Lineup): Promise<boolean> {
    const last = this.latest;
    const stamps = union.map((item): [string, string] => [item.path, stampOf(item)]);
    const had = new Map(last?.stamps);
    if (!last && union.every(({ kind }) => kind === "d")) return false;
    if (last && had.size === stamps.length && stamps.every(([inside, stamp]) => had.get(inside) === stamp)) {
      this.record(last.number, { ...last, ...lineup, movers: last.movers, rounds: lineup.rounds - 1 });
      return false;
    }
    const draft = this.newDraft();
    const wanted: Chosen<Part>[] = [];
    for (const item of union) {
      const earlier = `${bytesOf(last?.folder ?? draft)}/${item.path}`;
      const file = fileAt(`${bytesOf(draft)}/${item.path}`);
      const stats = had.get(item.path)?.includes(" ") ? statsAt(earlier) : undefined;
      const isSame = had.get(item.path) === stampOf(item) && isAsRecorded(earlier, stampOf(item));
      if (item.kind === "d") fs.mkdirSync(file);
      else if (item.kind === "l") fs.symlinkSync(fileAt(stampOf(item).slice(1)), file);
      else if (isSame) linkOrCopy(fileAt(earlier), file);
      else {
        // rsync then sends only the blocks that differ.
        if (stats?.isFile()) await fs.promises.copyFile(fileAt(earlier), file, fs.constants.COPYFILE_FICLONE);
        wanted.push(item);
      }
    }
    const outcomes = await Promise.all(
      [...groupBy(wanted, ({ from }) => from)].map(async ([{ site, says }, files]) => {
        const { error } = await download(site, { from: says.get("copy") ?? "", files, into: draft });
        return error === undefined ? [] : `it could not be copied from ${site.name}: ${error}`;
      }),
    );
    const [failure] = outcomes.flat();
    if (failure) throw new UserError(failure);
    const bytes = union.reduce((sum, { kind, size }) => sum + (kind === "f" ? size : 0), 0);
    this.putAway(draft, { format: 1, taken_epoch: Date.now() / 1000, stamps, bytes, ...lineup });
    return true;
  }

  /** For a run that resumes from another's set. Nothing is known yet of who writes. */
  inherit(set: WholeSet): void {
    const draft = this.newDraft();
    for (const [inside, stamp] of set.stamps) {
      const [earlier, file] = [set.folder, draft].map((folder) => fileAt(`${bytesOf(folder)}/${inside}`)) as [
        string,
        string,
      ];
      if (stamp === "/") fs.mkdirSync(file);
      else if (stamp.startsWith(">")) fs.symlinkSync(fileAt(stamp.slice(1)), file);
      else if (fs.existsSync(earlier)) {
        // A link would let an edit of one run's file change the other's.
        const { atime, mtime } = fs.statSync(earlier);
        fs.copyFileSync(earlier, file, fs.constants.COPYFILE_FICLONE);
        fs.utimesSync(file, atime, mtime);
      }
    }
    this.putAway(draft, { ...set, generation: 0, sums: [], movers: [], writers: [], rounds: 0 });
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
    const sets = this.numbers().flatMap((number) => this.setOf(number) ?? []);
    for (const { folder, stamps } of sets.slice(SETS_KEPT)) {
      fs.rmSync(`${folder}.json`);
      for (const [inside, stamp] of [...stamps.toReversed(), [".", "/"] as const]) {
        const file = path.join(bytesOf(folder), inside);
        if (isAsRecorded(file, stamp)) (stamp === "/" ? fs.rmdirSync : fs.unlinkSync)(fileAt(file));
      }
    }
  }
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
