// A job's ranks are numbered before it has any nodes. What only the job can know, it fills in: see step.sh.
import { declaredCount } from "../config/topology-rules";
import { groupBy, range } from "./collections";
import { usesGpus } from "./devices";
import type { Member } from "./layout";
import { nodeOf } from "./placement";
import type { RankWorker } from "./plan";

const late = (name: string): string => `\${host:MUSTER_STEP_${name}}`;

export const STEP_PORT = late("PORT");
export const STEP_GPUS = late("GPUS");

export function membersOfJob(workers: readonly RankWorker[]): Member[] {
  let next = 0;
  return workers.map((worker, position) => {
    const devices = range(declaredCount(worker.devices) ?? 1);
    next += devices.length;
    return {
      host: worker.host,
      node: nodeOf(worker),
      key: worker.key,
      firstRank: next - devices.length,
      vendor: usesGpus(worker.devices) ? "nvidia" : "cpu",
      devices,
      link: { name: late("LINK"), address: late(`ADDRESS_${position}`) },
    };
  });
}

export function isInJob({ members }: { readonly members: readonly Member[] }): boolean {
  return members[0]?.node !== undefined;
}

/** As `treeOwners`. The nodes all see one disk, so each build is made once. */
export function ownersInJob(
  workers: readonly RankWorker[],
  buildOf: (worker: RankWorker) => string,
): Map<RankWorker, RankWorker> {
  const alike = [...groupBy(workers, buildOf).values()];
  return new Map(alike.flatMap(([owner, ...others]) => (owner ? others.map((other) => [other, owner] as const) : [])));
}
