import type { WorkerGroup } from "../config/groups";
import { slug } from "./names";

/** Where one worker of a node type runs. */
export interface Seat {
  readonly type: string;
  readonly index: number;
  readonly host: string;
  /** A recovery has left it out, as this host was lost and there was no spare. */
  readonly isLost?: true;
}

export interface PlacedWorker extends Seat {
  /** Names the worker among those of its host. */
  readonly key: string;
  readonly group: WorkerGroup;
}

// A worker's key ends in its index, or is "listed".
export const HEAD_KEY = "head";

type Tally = Map<string, number>;

/**
 * Gives each worker the least used host of its pool, as CHIA does. Workers in `remembered` stay where they
 * are while their host is still allowed, so that an edit moves nothing that runs.
 */
export function place(groups: readonly WorkerGroup[], remembered: readonly Seat[] = []): PlacedWorker[] {
  const kept = groups.map((group) => keptSeats(group, remembered));
  const lostHosts = new Set(remembered.flatMap(({ host, isLost }) => (isLost ? host : [])));
  const everyType = tallyOf(kept.flat());
  return groups.flatMap((group, position) => {
    const seats = [...(kept[position] ?? [])];
    const thisType = tallyOf(seats);
    const taken = new Set(seats.map((seat) => seat.index));
    const hosts = leastUsed(group.pool, group.balance === "worker" ? thisType : everyType);
    for (let index = group.listedAt ?? 0; seats.length < group.count; index++) {
      if (taken.has(index)) continue;
      const host = hosts.next().value;
      for (const tally of [thisType, everyType]) tally.set(host, (tally.get(host) ?? 0) + 1);
      const isLost = group.listedAt !== undefined && lostHosts.has(host);
      seats.push({ type: group.type, index, host, ...(isLost && { isLost }) });
    }
    return seats.sort((a, b) => a.index - b.index).map((seat) => ({ ...seat, group, key: keyOf(seat, group) }));
  });
}

function keyOf(seat: Seat, group: WorkerGroup): string {
  // A listed worker is alone on its host, so its position in the list need not be part of its name.
  return group.listedAt === undefined ? `${slug(seat.type)}-${seat.index}` : "listed";
}

function keptSeats(group: WorkerGroup, remembered: readonly Seat[]): Seat[] {
  if (group.listedAt !== undefined) return [];
  const pool = new Set(group.pool);
  return remembered
    .filter((seat) => seat.type === group.type && pool.has(seat.host))
    .sort((a, b) => a.index - b.index)
    .slice(0, group.count);
}

function tallyOf(seats: readonly Seat[]): Tally {
  const tally: Tally = new Map();
  for (const { host } of seats) tally.set(host, (tally.get(host) ?? 0) + 1);
  return tally;
}

/**
 * Yields the least used host each time, where a tie goes to the one written first. The caller raises that host's
 * tally, so one pass serves a whole level.
 */
function* leastUsed(pool: readonly string[], tally: Tally): Generator<string, never> {
  const used = (host: string): number => tally.get(host) ?? 0;
  for (;;) {
    const level = pool.reduce((least, host) => Math.min(least, used(host)), Infinity);
    yield* pool.filter((host) => used(host) === level);
  }
}

/** In a Slurm job, its `@type:index`. */
export function nodeOf({ group, index }: PlacedWorker): string | undefined {
  return group.nodes?.[index];
}

export function describeWorker(worker: PlacedWorker): string {
  if (worker.group.nodes) return worker.type === worker.host ? worker.host : `${worker.type} on ${worker.host}`;
  if (worker.key === HEAD_KEY) return `the head on ${worker.host}`;
  const isNamedAfterHost = worker.type === worker.host && worker.group.count === 1;
  return worker.group.listedAt === undefined && !isNamedAfterHost
    ? `${worker.type} ${worker.index} on ${worker.host}`
    : worker.host;
}
