import * as fs from "node:fs";
import * as path from "node:path";
import writeFileAtomic from "write-file-atomic";
import { z } from "zod";
import { exitsIn } from "../plan/outcome";

const RUN_FILE = "run.json";
/** Their number, which must outlast any damage to that file: it tells the hosts' old results from the new. */
const RECOVERIES = ".recoveries";

const runFile = z.object({
  source_digest: z.string().optional(),
  commit: z.string().nullish(),
  edited: z.boolean().optional(),
  /** The runs whose outputs it started with, in the order in which those were put in place. */
  from: z.array(z.object({ run: z.string(), number: z.number(), name: z.string().optional() })).optional(),
  /** Each GPU's model. */
  gpus: z.array(z.string()).optional(),
  /** Of a secret there is only a keyed digest, which tells whether two runs had the same. */
  env: z.record(z.string(), z.union([z.string(), z.object({ secret: z.string() })])).optional(),
  started_epoch: z.number().optional(),
  /** Why its ranks never started, for a run that has waited on its host. */
  unstarted: z.string().optional(),
  restarts: z.number().default(0),
  recoveries: z.array(z.object({ epoch: z.number(), why: z.string() })).default([]),
  ranks: z.array(z.object({ rank: z.number(), host: z.string(), worker: z.string(), device: z.string() })).default([]),
  exits: z
    .array(
      z.object({ rank: z.number(), exit_code: z.number(), how: z.string().default("exited"), ended_epoch: z.number() }),
    )
    .default([]),
});

export type RunFile = z.output<typeof runFile>;

/** The run.json among a run's results. One that is damaged has no ranks, as for a run that never started. */
export function readRunFile(folder: string): RunFile {
  return runFile.parse(runJsonIn(folder));
}

export function hasRunFile(folder: string): boolean {
  return fs.existsSync(path.join(folder, RUN_FILE));
}

export function hasDamagedRunFile(folder: string): boolean {
  return hasRunFile(folder) && !("exits" in runJsonIn(folder));
}

/** Brings run.json up to date with how each rank has ended so far. One that is damaged is left for the user to mend. */
export function recordExits(folder: string): void {
  if (hasDamagedRunFile(folder)) return;
  const file = path.join(folder, RUN_FILE);
  const logs = path.join(folder, "logs");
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
  const launch = (before ? JSON.parse(before) : { format: 1, run: path.basename(folder) }) as Partial<RunFile>;
  exits.sort((a, b) => a.rank - b.rank);
  const text = `${JSON.stringify({ ...launch, ...turnIn(launch, linesOf), restarts, exits }, null, 2)}\n`;
  if (text !== before) writeFileAtomic.sync(file, text, { fsync: false });
}

/** What only the host can know of a run that has waited there, or in Slurm's queue. */
function turnIn({ ranks, recoveries }: Partial<RunFile>, linesOf: (ending: string) => string[]): Partial<RunFile> {
  const [began] = linesOf(".began").map(Number);
  const [unstarted] = linesOf(".unstarted");
  // After a move, the ranks have other GPUs.
  const taken = recoveries?.length ? [] : linesOf(".gpus").filter(Boolean);
  return {
    ...(began ? { started_epoch: began } : {}),
    ...(unstarted ? { unstarted } : {}),
    ...(taken.length > 0 && {
      gpus: taken.map((line) => line.replace(/^\S+ /, "")),
      ranks: ranks?.map((rank, index) => ({ ...rank, device: taken[index]?.split(" ")[0] ?? rank.device })),
    }),
  };
}

interface Recovered {
  readonly recoveries?: readonly { readonly epoch: number; readonly why: string }[];
}

function jsonIn(file: string): unknown {
  try {
    return JSON.parse(fs.readFileSync(file, "utf8"));
  } catch {
    return undefined;
  }
}

/** With every key that it has. It is empty where the file is missing or damaged. */
export function runJsonIn(folder: string): Recovered & Record<string, unknown> {
  const json = jsonIn(path.join(folder, RUN_FILE));
  return runFile.safeParse(json).success ? (json as Record<string, unknown>) : {};
}

export function recoveriesIn(folder: string): number {
  return Math.max(runJsonIn(folder).recoveries?.length ?? 0, Number(jsonIn(path.join(folder, RECOVERIES))) || 0);
}

/** The run goes on, so what was noted of its end no longer holds. The result is the recovery's number. */
export function addRecovery(folder: string, why: string): number {
  const before = runJsonIn(folder);
  const logs = path.join(folder, "logs");
  const number = recoveriesIn(folder) + 1;
  const recoveries = [...(before.recoveries ?? []), { epoch: Math.floor(Date.now() / 1000), why }];
  fs.mkdirSync(logs, { recursive: true, mode: 0o700 });
  for (const [within, stale] of [[logs, /\.exit$/] as const, [folder, /^(\.whole-|NO-MATCH$)/] as const])
    for (const name of fs.readdirSync(within)) if (stale.test(name)) fs.rmSync(path.join(within, name));
  writeFileAtomic.sync(
    path.join(folder, RUN_FILE),
    `${JSON.stringify({ ...before, exits: [], recoveries }, null, 2)}\n`,
  );
  writeFileAtomic.sync(path.join(folder, RECOVERIES), `${number}\n`);
  return number;
}
