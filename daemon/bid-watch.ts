import { setTimeout as sleep } from "node:timers/promises";
import { messageOf } from "../config/user-error";
import { call } from "../host/call";
import type { StackIdentity } from "../host/site";
import { describeJob } from "../run/lifecycle/job";
import { bidFor } from "../run/queue/bid";
import { sizeJob } from "../sources/slurm/request";
import type { ClusterOrders } from "../store/jobs";
import { readRunState } from "../store/state-file";

const PAUSE = 3000;
const AFTER_REFUSAL = 60_000;

/** Keeps a job in Slurm's queue for a run that waits in several places. */
export class BidWatch {
  hasNodes = false;
  standing = "has yet to be asked";
  private isClosed = false;

  constructor(
    private readonly stack: StackIdentity,
    private readonly cluster: ClusterOrders,
  ) {
    void this.keep();
  }

  close(): void {
    this.isClosed = true;
  }

  private get isWanted(): boolean {
    const { ticket } = readRunState(this.stack);
    // A cloud may well refuse its VMs, and a job that is withdrawn would lose its place.
    return !this.isClosed && ticket !== undefined && !ticket.isServed && ticket.tries !== "own";
  }

  private async keep(): Promise<void> {
    const { site } = this.cluster;
    let sbatch: string[] | undefined;
    for (let isStanding = false; isStanding || !this.isClosed;) {
      if (!this.isWanted) {
        this.hasNodes = false;
        // A withdrawal may have crossed with the last bid.
        if (isStanding) await call(site, "withdraw_ticket", {});
        isStanding = false;
        await sleep(PAUSE);
        continue;
      }
      try {
        sbatch ??= await sizeJob(this.cluster);
        isStanding = true;
        // The up is about to give the job its run, and no other is to take its place meanwhile.
        const job = await bidFor(site, sbatch, readRunState(this.stack).ticket?.tries === "slurm");
        this.hasNodes = job?.state === "holding";
        if (job) this.standing = describeJob(job, Date.now() / 1000);
        await sleep(PAUSE);
      } catch (error) {
        this.hasNodes = false;
        this.standing = messageOf(error).replace(/\s*\n\s*/g, " ");
        await sleep(AFTER_REFUSAL);
      }
    }
  }
}
