import { groupBy, lookUp } from "./collections";
import type { RankWorker } from "./plan";
import { Records } from "./records";

/** The paths that a host is asked about, in the order of its answers. */
export function disksOn(host: string, workers: readonly RankWorker[]): string[] {
  const able = workers.filter(({ group }) => !group.setup.container);
  if (able.every((worker) => worker.host === host)) return [];
  return [...new Set(able.filter((worker) => worker.host === host).map(({ group }) => group.path))];
}

/**
 * For each worker that is to run in another's tree, that other. The two see one disk, are on hosts of one kind, and have
 * the same `buildOf`. An owner comes before its sharers, and its host no later than theirs, so that each can wait for it.
 */
export function treeOwners(
  workers: readonly RankWorker[],
  replies: ReadonlyMap<string, string>,
  buildOf: (worker: RankWorker) => string,
): Map<RankWorker, RankWorker> {
  const hosts = [...groupBy(workers, ({ host }) => host).keys()];
  const owners = new Map<RankWorker, RankWorker>();
  const alike = groupBy(workers, (worker) => {
    const kind = kindOf(worker, workers, new Records(lookUp(replies, worker.host)));
    return kind && JSON.stringify([kind, buildOf(worker)]);
  });
  alike.delete(undefined);
  for (const [owner, ...others] of alike.values()) {
    if (!owner || others.every(({ host }) => host === owner.host)) continue;
    for (const other of others) if (hosts.indexOf(owner.host) <= hosts.indexOf(other.host)) owners.set(other, owner);
  }
  return owners;
}

function kindOf({ host, group }: RankWorker, workers: readonly RankWorker[], probe: Records): string[] | undefined {
  const number = String(disksOn(host, workers).indexOf(group.path));
  const disk = probe.words("disk").find(([each]) => each === number);
  if (!disk || group.setup.container) return undefined;
  // Extensions are compiled for the GPUs that are present.
  const models = [...probe.all("nvidia"), ...probe.all("amd-card")].map((line) => line.split(",")[2] ?? "");
  return [...disk.slice(1), ...[...new Set(models)].sort()];
}
