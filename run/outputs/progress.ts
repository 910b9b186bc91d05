import * as fs from "node:fs";
import * as path from "node:path";
import { plural, sizeText } from "../../config/amounts";
import { exclusively } from "../../host/lock";
import { asNarration } from "../../host/narration";
import { statsAt } from "../../host/paths";

interface Sized {
  readonly size: number;
}

const WATCHED_FROM = 1 << 20;

/** How far the copying has got, over all hosts. */
export class Progress {
  private readonly total = { files: 0, bytes: 0 };
  private readonly done = { files: 0, bytes: 0 };
  private readonly underWay = new Set<() => number>();

  get text(): string {
    const { total, done } = this;
    if (total.files === 0) return "Looking for results to copy";
    const bytes = [...this.underWay].reduce((sum, arrived) => sum + arrived(), done.bytes);
    const percent = Math.min(100, Math.floor((100 * bytes) / Math.max(1, total.bytes)));
    return `Copying results: ${sizeText(bytes)} of ${sizeText(total.bytes)}, ${done.files} of ${plural(total.files, "file")} (${percent}%)`;
  }

  expect(files: readonly Sized[]): void {
    count(this.total, files);
  }

  async during<File extends Sized, T>(
    files: readonly File[],
    pathOf: (file: File) => string,
    work: Promise<T>,
  ): Promise<T> {
    const large = files.filter(({ size }) => size >= WATCHED_FROM);
    const arrived = (): number => large.reduce((sum, file) => sum + (statsAt(pathOf(file))?.size ?? 0), 0);
    this.underWay.add(arrived);
    const result = await work.finally(() => this.underWay.delete(arrived));
    count(this.done, files);
    return result;
  }
}

function count(tally: { files: number; bytes: number }, files: readonly Sized[]): void {
  tally.files += files.length;
  for (const { size } of files) tally.bytes += size;
}

/** One process at a time copies a stack's results. One that waits for its turn tells the other's progress. */
export function inTurn<T>(
  work: string,
  tell: (line: string) => void,
  copy: (progress: Progress) => Promise<T>,
): Promise<T> {
  const file = path.join(work, "copying");
  const progress = new Progress();
  const began = Date.now();
  let hasTurn = false;
  let next = 2000;
  const timer = setInterval(() => {
    const elapsed = Date.now() - began;
    if (hasTurn) fs.writeFile(file, progress.text, () => undefined);
    if (elapsed < next) return;
    // Pulumi stores a step's lines in the state, so they thin out.
    next = elapsed + Math.max(2000, elapsed / 20);
    if (hasTurn) tell(asNarration(progress.text));
    else
      fs.readFile(file, "utf8", (_error, text) =>
        tell(asNarration(text || "Waiting for another copy of the results to end")),
      );
  }, 1000);
  // Where two do copy at once, each places only files that it has seen arrive.
  return exclusively(file, () => {
    hasTurn = true;
    return copy(progress);
  }).finally(() => clearInterval(timer));
}
