import { UserError } from "../../config/user-error";
import { call, inParallel } from "../../host/call";
import { monotonic } from "../../host/clock";
import { lookAt } from "../../host/look";
import type { Site } from "../../host/site";
import { isInJob } from "../../plan/slurm";
import type { LaunchJob, Recovery } from "../../store/jobs";
import type { RunRecord } from "../../store/schema";
import { readRunState } from "../../store/state-file";
import { advance } from "../hosts/advance";
import { stopRuns } from "../hosts/stop";
import { fenceUntil } from "../lifecycle/loss";
import { runStatus } from "../lifecycle/status";
import { holdNodes } from "../queue/bid";
import { fetchLastSet } from "./inheritance";

/** Stops the ranks that a recovery replaces. The result is the time, on `monotonic`, by which those on silent hosts have ended. */
export async function stopEarlierAttempt(job: LaunchJob, { of, notBefore, silent, move }: Recovery): Promise<number> {
  const { stack, runId, sites, unreachableSeconds } = job;
  const { run = of, sites: before = sites, tried } = readRunState(stack).launched ?? {};
  if (tried) {
    assertStopped(await stopOn(tried, runId));
    // They may have gone on for as long as the controller was away.
    if (job.checkpoint) await fetchLastSet(job, runId, tried);
    await advance(stack, { kind: "place tried", sites: undefined });
  }
  if (move === "on") await prepareMove(job, run, before);
  else if (job.sbatch && !move) await holdNodes(sites[0] as Site, job.sbatch);
  const missed = await stopOn(before, runId);
  if (missed.length === 0) return 0;
  // No time that passes ends the ranks of a Slurm job, or those that have lost no peer.
  if (move ?? isInJob(run)) assertStopped(missed);
  // Ranks that miss no peer go on. They can do harm only on a disk that they share, where they see a request to stop.
  const settings = { nonce: runId, their_folders: missed.map(({ folder }) => folder) };
  await inParallel(sites, (site) => call(site, "stop_through_disk", settings));
  if (before.length === 1) return 0;
  // One that has fallen silent since this up began has had none of its time.
  const isNew = missed.some(({ name }) => !silent.includes(name));
  return isNew ? fenceUntil(run, monotonic() + unreachableSeconds * 1000) : notBefore;
}

/** The result is the hosts that it has not reached. */
async function stopOn(sites: readonly Site[], runId: string): Promise<Site[]> {
  const replies = await stopRuns(sites, runId, true);
  return sites.filter((_, index) => replies[index]?.status !== 0);
}

function assertStopped(missed: readonly Site[]): void {
  if (missed.length > 0)
    throw new UserError(`The ranks on ${missed.map(({ name }) => name).join(", ")} could not be stopped.`);
}

/** The run goes on meanwhile, and may come to its end. */
async function prepareMove(
  { stack, sites, sbatch }: LaunchJob,
  run: RunRecord,
  before: readonly Site[],
): Promise<void> {
  const [login] = sites;
  if (sbatch && login) {
    await advance(stack, { kind: "move went on", step: { bidsAt: login } });
    await holdNodes(login, sbatch, () => assertMovable(run, before));
  }
  await assertMovable(run, before);
  await advance(stack, { kind: "move went on", step: { ranks: "stopping" } });
}

async function assertMovable(run: RunRecord, sites: readonly Site[]): Promise<void> {
  const { state, lost } = runStatus(run, await lookAt(sites, "report"));
  if (lost !== undefined || ["succeeded", "failed", "unreachable"].includes(state))
    throw new UserError(`The run's state is ${state} by now.`);
}
