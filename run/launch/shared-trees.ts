// The launch's part in trees that several hosts run in: see shared-tree.sh.
import { call, inParallel, type Reply } from "../../host/call";
import { say } from "../../host/narration";
import { succeeded } from "../../host/program";
import { assignments } from "../../host/shell";
import { groupBy, lookUp } from "../../plan/collections";
import { slug } from "../../plan/names";
import type { LaunchJob, LaunchWorker } from "../../store/jobs";

type Hello = Reply<"hello">["records"];

/** Has each owner make its tree ready, with what ranks have written in those that a recovery has left. */
export async function settleSharedTrees(job: LaunchJob, answers: ReadonlyMap<string, Hello>): Promise<void> {
  const said = (tag: "sharer" | "ran-in", { member: { host, key } }: LaunchWorker): string | undefined =>
    lookUp(answers, host)
      .all(tag)
      .find((line) => line.startsWith(`${key} `))
      ?.slice(key.length + 1);
  const trees = groupBy(
    job.workers,
    (worker) => said("sharer", worker) ?? `${slug(worker.member.host)}/${worker.member.key}`,
  );
  await inParallel([...trees.values()], async (together) => {
    const owner = together.find((worker) => said("sharer", worker) === undefined);
    const site = job.sites.find(({ name }) => name === owner?.member.host);
    const former_trees = [...new Set(together.flatMap((worker) => said("ran-in", worker) ?? []))];
    if (!owner || !site || (together.length === 1 && former_trees.length === 0)) return;
    const workers = [assignments({ ...owner.bash, first_rank: owner.member.firstRank })];
    succeeded(await call(site, "settle_trees", { nonce: job.runId, workers, former_trees }));
    const hosts = [...new Set(together.map(({ member }) => member.host))];
    if (hosts.length > 1) say(`${hosts.join(", ")} share one working folder, on a disk that they all see.`);
  });
}
