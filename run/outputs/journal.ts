import * as fs from "node:fs";
import * as path from "node:path";
import writeFileAtomic from "write-file-atomic";
import { statsAt } from "../../host/paths";
import type { Site } from "../../host/site";
import { slug } from "../../plan/names";
import { changedAt } from "../../store/results/file-tree";

/** One version of a host's file. Its paths are strings of bytes. */
export interface Version {
  readonly source: string;
  /** Changes with its content. It is empty where that could have changed unseen. */
  readonly stamp: string;
  /** Where it belongs among the results. */
  readonly meant: string;
  /** When the run was built on the host, which tells this stay there from any other. */
  readonly stay: string;
  /** Ranks that are running may yet change it. */
  readonly isDraft: boolean;
}

/** Where a version was put, and the stamp that the copy had then. */
export interface Delivered extends Version {
  readonly copy: string;
  readonly copyStamp: string;
}

type Line = readonly [
  source: string,
  stamp: string,
  copy: string,
  copyStamp: string,
  meant: string,
  stay: string,
  isDraft: boolean,
];

function stampOf(stats: fs.Stats | undefined): string {
  return stats ? `${stats.size} ${stats.mtimeMs}` : "gone";
}

/** Nobody has changed the copy. */
export function isUntouched({ copy, copyStamp }: Delivered): boolean {
  return stampOf(statsAt(copy)) === copyStamp;
}

/** A copy that a crash has cut short has another size too, but its old date. */
export function isUntouchedOrEdited({ copy, copyStamp }: Delivered): boolean {
  const stats = statsAt(copy);
  return stats !== undefined && (stampOf(stats) === copyStamp || !copyStamp.endsWith(` ${stats.mtimeMs}`));
}

function lineOf({ source, stamp, copy, copyStamp, meant, stay, isDraft }: Delivered): Line {
  return [source, stamp, copy, copyStamp, meant === copy ? "" : meant, stay, isDraft];
}

function linesIn(file: string): Line[] {
  // Each line is a batch. One that a kill has cut short lacks its last bracket.
  const batches = fs.existsSync(file) ? fs.readFileSync(file, "utf8").split("\n") : [];
  return batches.filter((text) => text.endsWith("]]\t")).flatMap((text) => JSON.parse(text) as Line[]);
}

/** Format 2 stored a line's first four fields. A run's results were marked as whole once its ranks had ended. */
function migrated(file: string, host: string): Line[] {
  return linesIn(file).map(([source, stamp, copy, copyStamp]) => {
    const folder = /^.*?\/[\da-f]{32}\//s.exec(copy)?.[0] ?? "";
    return [source, stamp, copy, copyStamp, copy, "", !statsAt(`${folder}.whole-${host}`)];
  });
}

/** Where the stay was not stored, it is this one if the file was written after this one began. */
export function isDraftOf({ isDraft, stay, stamp }: Delivered, later: Version): boolean {
  return isDraft && (stay === "" ? changedAt({ stamp }) > Number(later.stay) : stay === later.stay);
}

/** What has been copied from one host. If it is lost, things are copied again, and nothing here is taken for ours. */
export class Journal {
  private readonly byPlace = new Map<string, Delivered>();
  /** The copies of each file's latest version. */
  private readonly bySource = new Map<string, Delivered[]>();
  private unsaved: Line[] = [];
  private stored = 0;

  /** It goes by the host's name, as the results do, since a VM may come back at another address. */
  static of(work: string, { id, name }: Pick<Site, "id" | "name">): Journal {
    const file = path.join(work, `delivered.${slug(name)}`);
    return new Journal(file, [...migrated(path.join(work, `copied.${id}`), slug(name)), ...linesIn(file)]);
  }

  private constructor(
    private readonly file: string,
    lines: readonly Line[],
  ) {
    for (const [source, stamp, copy, copyStamp, meant, stay, isDraft] of lines)
      this.remember({ source, stamp, copy, copyStamp, meant: meant || copy, stay, isDraft });
    this.stored = lines.length;
  }

  /** What was last delivered for this place. */
  at(meant: string): Delivered | undefined {
    return this.byPlace.get(meant);
  }

  /** The first copy that was made of this version and is still as it was left. */
  copyOf(source: string, stamp: string): string | undefined {
    return this.bySource.get(source)?.find((each) => each.stamp === stamp && isUntouched(each))?.copy;
  }

  add(version: Version, copy: string, stats: fs.Stats): void {
    this.note({ ...version, copy, copyStamp: stampOf(stats) });
  }

  /** The ranks have ended, and have left it as it was copied. */
  settle(delivered: Delivered): void {
    this.note({ ...delivered, isDraft: false });
  }

  private note(delivered: Delivered): void {
    this.remember(delivered);
    this.unsaved.push(lineOf(delivered));
  }

  private remember(delivered: Delivered): void {
    const { source, stamp, meant } = delivered;
    const others = this.bySource.get(source)?.filter((each) => each.stamp === stamp && each.meant !== meant) ?? [];
    this.byPlace.set(meant, delivered);
    this.bySource.set(source, [...others, delivered]);
  }

  save(): void {
    if (this.unsaved.length === 0) return;
    this.stored += this.unsaved.length;
    if (this.stored > 2 * this.byPlace.size + 1000) {
      writeFileAtomic.sync(this.file, `${JSON.stringify([...this.byPlace.values()].map(lineOf))}\t`, { fsync: false });
      this.stored = this.byPlace.size;
    } else fs.appendFileSync(this.file, `\n${JSON.stringify(this.unsaved)}\t`);
    this.unsaved = [];
  }
}
