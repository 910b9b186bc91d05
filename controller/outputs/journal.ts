import * as fs from "node:fs";
import writeFileAtomic from "write-file-atomic";
import { fileAt } from "./tree";

/** The file's stamp on the host, where its copy is, and the copy's own stamp. */
type Line = readonly [source: string, stamp: string, copy: string, copyStamp: string];

export function statsAt(file: string): fs.Stats | undefined {
  try {
    return fs.lstatSync(fileAt(file), { throwIfNoEntry: false });
  } catch {
    // A file stands where its folder was.
    return undefined;
  }
}

function stampOf(stats: fs.Stats | undefined): string {
  return stats ? `${stats.size} ${stats.mtimeMs}` : "gone";
}

/** What has been copied from one host. If it is lost, things are only copied again. */
export class Journal {
  private readonly lines = new Map<string, Line>();
  private unsaved: Line[] = [];
  private stored = 0;

  constructor(private readonly file: string) {
    // Each line is a batch. One that a kill has cut short lacks its last bracket.
    const batches = fs.existsSync(file) ? fs.readFileSync(file, "utf8").split("\n") : [];
    for (const batch of batches.filter((text) => text.endsWith("]]\t")))
      for (const line of JSON.parse(batch) as Line[]) {
        this.lines.set(line[0], line);
        this.stored++;
      }
  }

  /** Where the file was copied to when it was as it is now, if that copy is still as it was left. */
  copyOf(source: string, stamp: string): string | undefined {
    const line = this.lines.get(source);
    return line?.[1] === stamp && stampOf(statsAt(line[2])) === line[3] ? line[2] : undefined;
  }

  add(source: string, stamp: string, copy: string, stats: fs.Stats): void {
    const line = [source, stamp, copy, stampOf(stats)] as const;
    this.lines.set(source, line);
    this.unsaved.push(line);
  }

  save(): void {
    if (this.unsaved.length === 0) return;
    this.stored += this.unsaved.length;
    if (this.stored > 2 * this.lines.size + 1000) {
      writeFileAtomic.sync(this.file, `${JSON.stringify([...this.lines.values()])}\t`, { fsync: false });
      this.stored = this.lines.size;
    } else fs.appendFileSync(this.file, `\n${JSON.stringify(this.unsaved)}\t`);
    this.unsaved = [];
  }
}
