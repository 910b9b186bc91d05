// The launch's part in trees that several hosts run in: see shared-tree.sh.
import { call, inParallel } from "../../host/call";
import { say } from "../../host/narration";
import { succeeded } from "../../host/program";
import { assignments } from "../../host/shell";
import { groupBy } from "../../plan/collections";
import { slug } from "../../plan/names";
import type { LaunchJob, LaunchWorker } from "../../store/jobs";

/** `owners` has each sharer's owner as HOST/WORKER. */
export async function settleSharedTrees(job: LaunchJob, owners: ReadonlyMap<LaunchWorker, string>): Promise<void> {
  const sharers = groupBy([...owners.keys()], (worker) => owners.get(worker));
  await inParallel(job.workers, async ({ member: { host, key, firstRank }, bash }) => {
    const others = sharers.get(`${slug(host)}/${key}`);
    const site = job.sites.find(({ name }) => name === host);
    if (!others || !site) return;
    const workers = [assignments({ ...bash, first_rank: firstRank })];
    succeeded(await call(site, "settle_trees", { nonce: job.runId, workers }));
    const hosts = new Set([host, ...others.map(({ member }) => member.host)]);
    say(`${[...hosts].join(", ")} share one working folder, on a disk that they all see.`);
  });
}
