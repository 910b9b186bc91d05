import * as fs from "node:fs";
import * as path from "node:path";
import { bytesOf, fileAt, statsAt, textOf } from "../../host/paths";
import { addToNote } from "../../store/results/notes";
import { isDraftOf, isUntouched, isUntouchedOrEdited, type Journal, type Version } from "./journal";
import { beginsWith, freeName, moveAside, moveTo } from "./placing";

/** A log grows here as well as on its host, and a record is muster's own. Anything else is the user's work. */
export type Role = "log" | "record" | "work";

/**
 * The one way in which a host's files enter the results. It replaces only what it has put there itself and nobody has
 * changed, and it never writes through a link, since the host has chosen those. Its paths are strings of bytes.
 */
export class ResultsFolder {
  readonly root: string;
  private readonly madeFolders = new Set<string>();
  /** The copies that were put beside a file which had to stay. */
  private readonly besides: string[] = [];

  constructor(
    results: string,
    readonly journal: Journal,
  ) {
    this.root = bytesOf(results);
  }

  /** This version has been delivered, and is there still or has been edited by the user. */
  has(version: Version): boolean {
    const last = this.journal.at(version.meant);
    const isSame = last?.source === version.source && last.stamp === version.stamp && last.stamp !== "";
    if (!isSame || !isUntouchedOrEdited(last)) return false;
    if (last.isDraft && !version.isDraft) this.journal.settle(last);
    return true;
  }

  /** Moves a file or a link that has arrived whole to its place. */
  async put(arrived: string, stats: fs.Stats, version: Version, role: Role = "work"): Promise<void> {
    this.makeFolder(path.dirname(version.meant));
    const last = this.journal.at(version.meant);
    const ours = last && isUntouched(last) ? last : undefined;
    let place = ours?.copy ?? version.meant;
    const there = statsAt(place);
    const isSuperseded = ours && (there?.isSymbolicLink() || isDraftOf(ours, version));
    if (there && role !== "record" && !isSuperseded) {
      const mayGrow = ours !== undefined || role === "log";
      const losesNothing = (mayGrow || there.size === stats.size) && (await beginsWith(arrived, place));
      if (!losesNothing && ours) moveAside(place);
      else if (!losesNothing) this.besides.push((place = freeName(place, (count) => String(count + 1))));
    }
    await moveTo(place, arrived);
    this.journal.add(version, place, statsAt(place) ?? stats);
  }

  makeFolder(folder: string): void {
    if (this.madeFolders.has(folder)) return;
    // Down to the host's folder, what is there is the user's to arrange.
    const isInsideHost = folder.slice(this.root.length).split("/").length > 3;
    if (!isInsideHost) fs.mkdirSync(fileAt(folder), { recursive: true, mode: 0o700 });
    else {
      this.makeFolder(path.dirname(folder));
      const there = statsAt(folder);
      if (there && !there.isDirectory()) moveAside(folder);
      if (!there?.isDirectory()) fs.mkdirSync(fileAt(folder));
    }
    this.madeFolders.add(folder);
  }

  /** Saves the journal, and notes in each run's folder where both versions of a file have been kept. */
  commit(): void {
    this.journal.save();
    for (const copy of this.besides.splice(0)) {
      const [run = "", ...inside] = path.relative(this.root, copy).split("/");
      const line = `${textOf(inside.join("/"))} is the host's version of a file that differs here, and both are kept.`;
      addToNote(textOf(`${this.root}/${run}`), "KEPT-BOTH", line.replaceAll("\n", "?"));
    }
  }
}
