import * as fs from "node:fs";
import * as path from "node:path";

// What a run's results say of themselves, in files whose names catch the eye.

export type NoteName =
  `NOT-COPIED-${string}` | `KEPT-ON-${string}` | `UNCHANGED-ON-${string}` | "KEPT-BOTH" | "NO-MATCH";

/** With no text, the note is removed. */
export function note(folder: string, name: NoteName, text: string | undefined): void {
  const file = path.join(folder, name);
  if (!text) return fs.rmSync(file, { force: true });
  fs.mkdirSync(folder, { recursive: true, mode: 0o700 });
  fs.writeFileSync(file, `${printable(text)}\n`);
}

export function addToNote(folder: string, name: NoteName, line: string): void {
  fs.appendFileSync(path.join(folder, name), `${printable(line)}\n`);
}

/** A file's name may hold what would drive a terminal. */
export function printable(text: string): string {
  return text.replace(/[^\P{Cc}\n]/gu, "?");
}

const MOST_TOLD = 5;

export function notesIn(folder: string, kind = /^(NOT-COPIED-|KEPT-|UNCHANGED-ON-|NO-MATCH$)/): string[] {
  const names = fs.existsSync(folder) ? fs.readdirSync(folder).filter((name) => kind.test(name)) : [];
  return names.flatMap((name) => {
    const file = path.join(folder, name);
    const lines = fs.readFileSync(file, "utf8").trim().split("\n");
    const more = name === "KEPT-BOTH" ? lines.splice(MOST_TOLD).length : 0;
    return more > 0 ? [...lines, `${file} names ${more} more.`] : lines;
  });
}

/** In the stack's results, a line for each folder that a host has kept. release.sh writes it. */
export const KEPT_LIST = "KEPT-ON-HOSTS";

export const WARNINGS = /^(KEPT-|UNCHANGED-ON-|NO-MATCH$)/;

/** In a run's results, it says that the host's ranks have ended and that it has given all it had. */
export function wholeMark(folder: string, host: string): string {
  return path.join(folder, `.whole-${host}`);
}
