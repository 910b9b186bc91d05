import { spawn } from "node:child_process";
import * as fs from "node:fs";
import * as path from "node:path";
import { finished } from "node:stream/promises";
import { InputError } from "../config/problems";
import { UserError } from "../config/user-error";
import { readRunFile } from "../controller/run/run-file";
import type { KeptRun } from "../controller/run/kept-runs";
import { printer } from "./render/prefix";

/** Prints the ranks' logs that a run's results hold. */
export async function printKeptLogs(
  { id, folder }: KeptRun,
  { rank, host, tail }: { rank?: number; host?: string; tail?: number },
): Promise<void> {
  const { ranks } = readRunFile(folder);
  const chosen = ranks.filter((each) => each.rank === (rank ?? each.rank) && each.host === (host ?? each.host));
  if (ranks.length === 0) throw new UserError(`Run ${id.slice(0, 8)} never started, so it has no logs.`);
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
