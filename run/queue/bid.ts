// A bid is a Slurm job that has no run yet. It keeps its nodes only for as long as the controller goes on asking about it.
import { setTimeout as sleep } from "node:timers/promises";
import { UserError } from "../../config/user-error";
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

/** Returns once the job has its nodes, which it keeps for as long as this process lives. `check` may end the wait by throwing. */
export async function holdNodes(site: Site, sbatch: readonly string[], check?: () => Promise<void>): Promise<void> {
  for (let said = "", round = 1; ; round++) {
    const job = await bidFor(site, sbatch);
    if (!job) throw new UserError(`The stack still has a job on ${site.name}.`);
    if (job.state === "holding") break;
    if (job.reason && said !== describeJob(job)) say((said = describeJob(job)));
    await sleep(Math.min(3000, 100 * round));
    await check?.();
  }
  setInterval(() => void bidFor(site, sbatch, true).catch(() => undefined), 30_000).unref();
}
