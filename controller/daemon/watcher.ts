import { setTimeout as sleep } from "node:timers/promises";
import type { Site } from "../../host/site";
import type { WatchJob } from "../jobs";
import { collect } from "../run/results";
import { isOver, lookAt, runStatus } from "../run/status";
import type { RunRecord } from "../state/schema";

const ATTEMPTS = 10;

/** One host that still supervises the run is answer enough, which spares the others a call. */
async function goesOn(run: RunRecord, sites: readonly Site[]): Promise<boolean> {
  const [first] = (await lookAt(sites.slice(0, 1), "report")).values();
  if (first?.records.one("run") === run.id && first.records.one("supervised") !== undefined) return true;
  return !isOver(runStatus(run, await lookAt(sites, "report")));
}

/** Copies the results back when the run ends. The run does not need it: without it, the next command does that. */
export async function watch({ stack, run, sites, results }: WatchJob): Promise<string[]> {
  const began = Date.now();
  const pause = (): Promise<void> => sleep(Math.min(30_000, 3000 + (Date.now() - began) / 20));
  do await pause();
  while (await goesOn(run, [...sites, ...(run.joiners ?? [])]));
  for (let attempt = 1; ; attempt++) {
    const failures = await collect(stack, results, run, sites);
    if (failures.length === 0 || attempt === ATTEMPTS) return failures;
    await sleep(60_000);
  }
}
