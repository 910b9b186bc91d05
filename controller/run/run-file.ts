import * as fs from "node:fs";
import * as path from "node:path";
import writeFileAtomic from "write-file-atomic";
import { z } from "zod";
import { exitsIn } from "./outcome";

const runFile = z.object({
  commit: z.string().nullish(),
  started_epoch: z.number().optional(),
  restarts: z.number().default(0),
  recoveries: z.array(z.object({ epoch: z.number(), why: z.string() })).default([]),
  ranks: z.array(z.object({ rank: z.number(), host: z.string(), worker: z.string(), device: z.string() })).default([]),
  exits: z.array(z.object({ rank: z.number(), exit_code: z.number(), ended_epoch: z.number() })).default([]),
});

export type RunFile = z.output<typeof runFile>;

/** The run.json among a run's results. A run that never started has none, and so no ranks. */
export function readRunFile(folder: string): RunFile {
  return runFile.parse(runJsonIn(folder));
}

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
