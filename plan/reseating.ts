import type { ClusterModel } from "../config/model";
import { declaredCount } from "../config/topology-rules";
import type { Member } from "./layout";
import { place, type PlacedWorker, type Seat } from "./placement";

/** Where the workers go once some hosts are lost, or what they wait for. */
export type Reseating = { readonly seats: readonly Seat[] } | { readonly waitsFor: string };

/**
 * A worker on a silent host moves to a spare: a host of its list that has no ranks and no worker of its type. The
 * workers of one host stay together. With no spare, a worker is left out, and its seat says so. `members` are the last ranks.
 */
export function reseat(
  { groups, head, run }: Pick<ClusterModel, "groups" | "head" | "run">,
  remembered: readonly Seat[],
  silent: ReadonlySet<string>,
  members: readonly Member[],
): Reseating {
  if (head && silent.has(head.host)) return { waitsFor: `${head.host}, which is the head` };
  const workers = place(groups, remembered);
  const staying = workers.filter(({ host, isLost }) => !isLost && !silent.has(host));
  const seated = [...staying];
  const spares = new Map<string, string>();
  const moved = workers.map((worker): PlacedWorker => {
    if (staying.includes(worker)) return worker;
    const isSpare = (host: string): boolean =>
      !silent.has(host) &&
      seated.every((other) => other.host !== host || (!other.group.devices && other.type !== worker.type));
    const { pool } = worker.group;
    const host = pool.find((each) => each === spares.get(worker.host)) ?? [worker.host, ...pool].find(isSpare);
    if (host === undefined) return { ...worker, isLost: true };
    spares.set(worker.host, host);
    seated.push({ ...worker, host });
    return { ...worker, host, isLost: undefined };
  });
  const ranksOf = ({ key, host, group }: PlacedWorker): number =>
    declaredCount(group.devices) ??
    members.find((member) => member.key === key && (member.host === host || group.listedAt === undefined))?.devices
      .length ??
    1;
  const withRanks = run.launcher === "ray" ? [] : moved.filter(({ group }) => group.devices);
  const lacking = [...new Set(withRanks.filter(({ isLost }) => isLost).map(({ host }) => host))];
  const left = withRanks.reduce((sum, worker) => sum + (worker.isLost ? 0 : ranksOf(worker)), 0);
  if (lacking.length > 0 && left < (run.min_ranks ?? Infinity))
    return { waitsFor: `${lacking.join(", ")} or a spare, as run.min_ranks is ${run.min_ranks ?? "not set"}` };
  return { seats: moved.map(({ type, index, host, isLost }) => ({ type, index, host, isLost })) };
}
