import * as fs from "node:fs";
import * as path from "node:path";
import writeFileAtomic from "write-file-atomic";
import { exitsIn } from "../run/outcome";

// What a run's results say of themselves, in files whose names catch the eye.

export type NoteName = `NOT-COPIED-${string}` | `KEPT-ON-${string}` | "NO-MATCH";

/** With no text, the note is removed. */
export function note(folder: string, name: NoteName, text: string | undefined): void {
  const file = path.join(folder, name);
  if (!text) return fs.rmSync(file, { force: true });
  fs.mkdirSync(folder, { recursive: true, mode: 0o700 });
  fs.writeFileSync(file, `${printable(text)}\n`);
}

/** A file's name may hold what would drive a terminal. */
export function printable(text: string): string {
  return text.replace(/[^\P{Cc}\n]/gu, "?");
}

export function notesIn(folder: string, kind = /^(NOT-COPIED-|KEPT-ON-|NO-MATCH$)/): string[] {
  const names = fs.existsSync(folder) ? fs.readdirSync(folder).filter((name) => kind.test(name)) : [];
  return names.flatMap((name) => fs.readFileSync(path.join(folder, name), "utf8").trim().split("\n"));
}

/** In the stack's results, a line for each folder that a host has kept. release.sh writes it. */
export const KEPT_LIST = "KEPT-ON-HOSTS";

export const WARNINGS = /^(KEPT-ON-|NO-MATCH$)/;

/** Brings run.json up to date with how each rank has ended so far. */
export function recordExits(folder: string): void {
  const [file, logs] = [path.join(folder, "run.json"), path.join(folder, "logs")];
  const linesOf = (ending: string): string[] =>
    (fs.existsSync(logs) ? fs.readdirSync(logs) : [])
      .filter((name) => name.endsWith(ending))
      .flatMap((name) => fs.readFileSync(path.join(logs, name), "utf8").split("\n"));
  const restarts = linesOf(".earlier").reduce((most, line) => Math.max(most, parseInt(line) + 1 || 0), 0);
  const exits = exitsIn(linesOf(".exit")).map(({ rank, code, how, at }) => ({
    rank,
    exit_code: code,
    how,
    ended_epoch: Math.floor(at / 1000),
  }));
  const before = fs.existsSync(file) ? fs.readFileSync(file, "utf8") : "";
  const launch = before ? (JSON.parse(before) as object) : { format: 1, run: path.basename(folder) };
  const text = `${JSON.stringify({ ...launch, restarts, exits: exits.sort((a, b) => a.rank - b.rank) }, null, 2)}\n`;
  if (text !== before) writeFileAtomic.sync(file, text, { fsync: false });
}

interface Recovered {
  readonly recoveries?: readonly { readonly epoch: number; readonly why: string }[];
}

export function runJsonIn(folder: string): Recovered & Record<string, unknown> {
  const file = path.join(folder, "run.json");
  return fs.existsSync(file) ? (JSON.parse(fs.readFileSync(file, "utf8")) as Record<string, unknown>) : {};
}

export function recoveriesIn(folder: string): number {
  return runJsonIn(folder).recoveries?.length ?? 0;
}

/** The run goes on, so what was noted of its end no longer holds. The result is the recovery's number. */
export function addRecovery(folder: string, why: string): number {
  const [before, logs] = [runJsonIn(folder), path.join(folder, "logs")];
  const recoveries = [...(before.recoveries ?? []), { epoch: Math.floor(Date.now() / 1000), why }];
  fs.mkdirSync(logs, { recursive: true, mode: 0o700 });
  for (const [within, stale] of [[logs, /\.exit$/] as const, [folder, /^(\.whole-|NO-MATCH$)/] as const])
    for (const name of fs.readdirSync(within)) if (stale.test(name)) fs.rmSync(path.join(within, name));
  writeFileAtomic.sync(
    path.join(folder, "run.json"),
    `${JSON.stringify({ ...before, exits: [], recoveries }, null, 2)}\n`,
  );
  return recoveries.length;
}
