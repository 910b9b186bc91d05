import { setTimeout as sleep } from "node:timers/promises";
import type { Site } from "../../host/site";
import type { WatchJob } from "../jobs";
import { collect } from "../run/results";
import { isOver, lookAt, runStatus } from "../run/status";
import type { RunRecord } from "../state/schema";

const ATTEMPTS = 10;

// Well within the two minutes after which an idle connection closes. By the run's end, a new login may be refused.
const ASK_ALL_EVERY = 60_000;

/** One host that still supervises the run is answer enough, which spares the others a call. */
async function firstGoesOn(run: RunRecord, sites: readonly Site[]): Promise<boolean> {
  const [first] = (await lookAt(sites.slice(0, 1), "report")).values();
  return first?.records.one("run") === run.id && first.records.one("supervised") !== undefined;
}

/** Copies the results back when the run ends. The run does not need it: without it, the next command does that. */
export async function watch({ stack, run, sites, results }: WatchJob): Promise<string[]> {
  const began = Date.now();
  const pause = (): Promise<void> => sleep(Math.min(30_000, 3000 + (Date.now() - began) / 20));
  for (let askedAll = began; ;) {
    await pause();
    if (Date.now() - askedAll < ASK_ALL_EVERY && (await firstGoesOn(run, sites))) continue;
    askedAll = Date.now();
    if (isOver(runStatus(run, await lookAt([...sites, ...(run.joiners ?? [])], "report")))) break;
  }
  for (let attempt = 1; ; attempt++) {
    const failures = await collect(stack, results, run, sites);
    if (failures.length === 0 || attempt === ATTEMPTS) return failures;
    await sleep(60_000);
  }
}
