import type { Situation } from "./intent";
import { collect } from "./results";
import { isOver, runStatus } from "./status";
import { stopRuns } from "./stop";

/**
 * For the start of an `up`: collects a run that has ended meanwhile. A VM that is replaced is ended before the run's
 * own delete, so a run that is on one is stopped and collected here. The result has a line for each failure.
 */
export async function collectEarly({
  model,
  memory,
  survey: { ledger, looks, leaving },
}: Situation): Promise<string[]> {
  const { run } = memory;
  if (!run || !ledger.results) return [];
  const answering = [...looks].filter(([, { records }]) => records.one("run") === run.id).map(([site]) => site);
  const losesVm = leaving.some(({ name }) => model.machines.has(name) && run.members.some(({ host }) => host === name));
  if (losesVm) await stopRuns(answering);
  else if (!isOver(runStatus(run, looks))) return [];
  return collect(ledger.stack, ledger.results, { ...run, joiners: [] }, answering);
}
