import { setTimeout as sleep } from "node:timers/promises";
import type { WatchJob } from "../jobs";
import { collect } from "../run/results";
import { isOver, lookAt, runStatus } from "../run/status";

const ATTEMPTS = 10;

/** Copies the results back when the run ends. The run does not need it: without it, the next command does that. */
export async function watch({ stack, run, sites, results }: WatchJob): Promise<string[]> {
  const began = Date.now();
  const pause = (): Promise<void> => sleep(Math.min(30_000, 3000 + (Date.now() - began) / 20));
  do await pause();
  while (!isOver(runStatus(run, await lookAt([...sites, ...(run.joiners ?? [])], "report"))));
  for (let attempt = 1; ; attempt++) {
    const failures = await collect(stack, results, run, sites);
    if (failures.length === 0 || attempt === ATTEMPTS) return failures;
    await sleep(60_000);
  }
}
