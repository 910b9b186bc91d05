import { call, inParallel } from "../../host/call";
import { monotonic } from "../../host/clock";
import type { LaunchJob, Recovery } from "../../store/jobs";
import { readRunState } from "../../store/state-file";
import { stopRuns } from "../hosts/stop";
import { fenceUntil } from "../lifecycle/loss";

/** Stops the ranks that a recovery replaces. The result is the time, on `monotonic`, by which those on silent hosts have ended. */
export async function stopEarlierAttempt(job: LaunchJob, { of, notBefore, silent }: Recovery): Promise<number> {
  const { stack, runId, sites, unreachableSeconds } = job;
  const { run = of, sites: before = sites } = readRunState(stack).launched ?? {};
  const replies = await stopRuns(before, runId, true);
  const missed = before.filter((_, index) => replies[index]?.status !== 0);
  if (missed.length === 0) return 0;
  // Ranks that miss no peer go on. They can do harm only on a disk that they share, where they see a request to stop.
  const settings = { nonce: runId, their_folders: missed.map(({ folder }) => folder) };
  await inParallel(sites, (site) => call(site, "stop_through_disk", settings));
  if (before.length === 1) return 0;
  // One that has fallen silent since this up began has had none of its time.
  const isNew = missed.some(({ name }) => !silent.includes(name));
  return isNew ? fenceUntil(run, monotonic() + unreachableSeconds * 1000) : notBefore;
}
