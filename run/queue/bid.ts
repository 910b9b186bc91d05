// A bid is a Slurm job that has no run yet. It keeps its nodes only for as long as the controller goes on asking about it.
import { setTimeout as sleep } from "node:timers/promises";
import { call } from "../../host/call";
import { say } from "../../host/narration";
import { succeeded } from "../../host/program";
import type { Site } from "../../host/site";
import { describeJob, jobIn, type JobStatus } from "../lifecycle/job";

/** It submits one if there is none, unless it `onlyRenews`. */
export async function bidFor(
  site: Site,
  sbatch: readonly string[],
  onlyRenews = false,
): Promise<JobStatus | undefined> {
  return jobIn(succeeded(await call(site, "bid", { sbatch, only_renews: onlyRenews })).records);
}

/** Returns once the job has its nodes, which it keeps for as long as this process lives. */
export async function holdNodes(site: Site, sbatch: readonly string[]): Promise<void> {
  for (let said = ""; ; await sleep(500)) {
    const job = await bidFor(site, sbatch);
    if (job?.state === "holding") break;
    if (job?.reason && said !== describeJob(job)) say((said = describeJob(job)));
  }
  setInterval(() => void bidFor(site, sbatch, true).catch(() => undefined), 30_000).unref();
}
