import { spawn } from "node:child_process";
import * as fs from "node:fs";
import * as path from "node:path";
import { finished } from "node:stream/promises";
import { InputError } from "../../config/problems";
import { UserError } from "../../config/user-error";
import { hasDamagedRunFile, readRunFile } from "../../store/run-json";
import type { KeptRun } from "../../store/results/kept-runs";
import { printer } from "../render/prefix";

/** Only run.json says which host each was on. */
function ranksWithLogs(folder: string): { rank: number; host: string }[] {
  const logs = path.join(folder, "logs");
  const numbers = (fs.existsSync(logs) ? fs.readdirSync(logs) : []).flatMap(
    (name) => /^rank-(\d+)\.log$/.exec(name)?.[1] ?? [],
  );
  return numbers.map((number) => ({ rank: Number(number), host: "?" })).sort((a, b) => a.rank - b.rank);
}

/** Prints the ranks' logs that a run's results hold. */
export async function printKeptLogs(
  { id, folder }: KeptRun,
  { rank, host, tail }: { rank?: number; host?: string; tail?: number },
): Promise<void> {
  const ranks = hasDamagedRunFile(folder) ? ranksWithLogs(folder) : readRunFile(folder).ranks;
  const chosen = ranks.filter((each) => each.rank === (rank ?? each.rank) && each.host === (host ?? each.host));
  if (ranks.length === 0)
    throw new UserError(
      `Run ${id.slice(0, 8)} ${hasDamagedRunFile(folder) ? "is damaged, and" : "never started, so it"} has no logs.`,
    );
  if (chosen.length === 0)
    throw new InputError(
      `Run ${id.slice(0, 8)} had no such rank. It had ranks 0 to ${ranks.length - 1}, on ${[...new Set(ranks.map((each) => each.host))].join(", ")}.`,
    );
  for (const each of chosen) {
    const file = path.join(folder, "logs", `rank-${each.rank}.log`);
    if (!fs.existsSync(file)) {
      console.error(`The results have no log of rank ${each.rank}.`);
      continue;
    }
    const { stdout } = spawn("tail", ["-n", String(tail ?? "+1"), file], { stdio: ["ignore", "pipe", "inherit"] });
    await finished(stdout.pipe(printer(`[${each.host}:${each.rank}] `)));
  }
}
