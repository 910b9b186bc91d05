import * as fs from "node:fs";
import * as path from "node:path";
import { InputError } from "../../config/problems";
import { runProgramSync } from "../../host/program";
import { groupBy } from "../../plan/collections";
import { isBeingChanged } from "../../run/hosts/advance";
import { describeStanding, isOpen, standingOfRun } from "../../run/hosts/standing";
import { History, type RunEntry } from "../../store/history/history";
import { linkRuns } from "../../store/history/links";
import { titleOf } from "../../store/history/naming";
import { runFoldersIn } from "../../store/results/kept-runs";
import { prunedMark } from "../../store/results/results";
import { dropUnusedData } from "../../store/source/kept-source";
import { metadataIn } from "../../store/source/published";
import { stacksWithWork } from "../../store/work-folder";

/** The runs that have started from any of these, or are to, and would stay. */
export function heirsOf(runs: readonly RunEntry[], chosen: readonly RunEntry[]): RunEntry[] {
  const ids = new Set(chosen.map(({ id }) => id));
  const numbers = new Set(chosen.map(({ number }) => number));
  const isHeir = ({ needs = [], folder }: RunEntry): boolean =>
    needs.some((number) => numbers.has(number)) ||
    (folder !== undefined && (metadataIn(folder).inputs ?? []).some(({ id }) => ids.has(id)));
  return runs.filter((run) => !run.isPruned && !ids.has(run.id) && isHeir(run));
}

export function assertPrunable(runs: readonly RunEntry[], chosen: readonly RunEntry[]): void {
  const going = [...chosen, ...heirsOf(runs, chosen)].find((run) => isOpen(standingOfRun(run)));
  if (!going) return;
  const why = chosen.some(({ id }) => id === going.id) ? "" : ", and needs the outputs of one of those runs";
  throw new InputError(`Run ${titleOf(going)} ${describeStanding(standingOfRun(going))}${why}. Nothing was deleted.`);
}

/** Their numbers are not given out again. */
export function pruneRuns(history: History, chosen: readonly RunEntry[]): void {
  assertPrunable(history.runs(), chosen);
  const kept = chosen.flatMap(({ folder, stack }) => (folder ? { folder, stack } : []));
  for (const { folder } of kept) {
    fs.mkdirSync(path.dirname(prunedMark(folder)), { recursive: true, mode: 0o700 });
    fs.writeFileSync(prunedMark(folder), "");
    // A rank may have left a folder that nobody may write in.
    runProgramSync("chmod", ["-R", "u+rwX", folder]);
    fs.rmSync(folder, { recursive: true, force: true });
  }
  history.amend(
    chosen.map(({ number }) => number),
    () => ({ isPruned: true }),
  );
  for (const [results, [first]] of groupBy(kept, ({ folder }) => path.dirname(folder)))
    // A publish that is under way may count on data that no listing names yet.
    if (!stacksWithWork(first?.stack).some(isBeingChanged)) dropUnusedData(results, runFoldersIn(results));
  linkRuns(history);
}
