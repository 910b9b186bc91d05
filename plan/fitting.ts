import { groupBy, lookUp } from "./collections";
import { allot, suitableGpus, usesGpus, type Findings } from "./devices";
import { obstaclesOf } from "./gpu-use";
import { allGpus, type Allotment } from "./gpus";
import { containerName } from "./nodes";
import type { PlacedWorker } from "./placement";
import type { RankWorker } from "./plan";
import { Records } from "./records";

// Finds hosts for the workers that may yet go anywhere in their list, from what those hosts have free.

export interface Demand {
  /** Each on the host that it would get if all were free. */
  readonly workers: readonly PlacedWorker[];
  /** Those that may go to another. */
  readonly movable: ReadonlySet<PlacedWorker>;
}

export interface Supply {
  /** Of the hosts whose GPUs have been asked for. Any other is taken to have what a worker needs. */
  readonly probes: ReadonlyMap<string, Records>;
  readonly silent: ReadonlySet<string>;
}

// The search gives up after this many tries, as it would have to for some hundred unlike workers.
const MOST_TRIES = 20_000;

export const needsGpus = ({ group: { devices } }: PlacedWorker): boolean => devices !== undefined && usesGpus(devices);

export function lacksData({ group: { dataPath } }: PlacedWorker, probe: Records | undefined): boolean {
  return dataPath !== undefined && probe?.all("unreadable").includes(dataPath) === true;
}

/** Undefined unless the host has the GPUs for all of them at once. */
export function shareOut(workers: readonly PlacedWorker[], probe: Records): Allotment[] | undefined {
  const findings: Findings = { problems: [], notes: [] };
  const ranked = workers.flatMap((worker): RankWorker[] =>
    worker.group.devices ? [{ ...worker, devices: worker.group.devices }] : [],
  );
  const allotted = allot(ranked, probe, findings);
  return findings.problems.length === 0 ? [...allotted.values()] : undefined;
}

/** The workers in their order, or undefined if they do not all fit. One stays where it is if it can, and else takes the least used host. */
export function fit({ workers, movable }: Demand, { probes, silent }: Supply): PlacedWorker[] | undefined {
  const onGpus = groupBy(
    workers.filter((worker) => !movable.has(worker) && needsGpus(worker)),
    ({ host }) => host,
  );
  const load = new Map([...groupBy(workers, ({ host }) => host)].map(([host, here]) => [host, here.length]));
  const holds = (host: string, more: PlacedWorker[] = []): boolean => {
    const probe = probes.get(host);
    return !silent.has(host) && (!probe || shareOut([...(onGpus.get(host) ?? []), ...more], probe) !== undefined);
  };
  const choicesOf = (worker: PlacedWorker): string[] => {
    const { host, group } = worker;
    const others = group.pool.filter((each) => each !== host).sort((a, b) => (load.get(a) ?? 0) - (load.get(b) ?? 0));
    const withData = [host, ...others].filter((each) => !silent.has(each) && !lacksData(worker, probes.get(each)));
    const { init, mounts, setup } = group.setup;
    const mayGetData = withData.length === 0 || init.length + mounts.length + setup.length > 0;
    return mayGetData ? [...new Set([...withData, host, ...others])] : withData;
  };
  const containers = new Set(workers.map((worker) => `${worker.host} ${String(containerName(worker))}`));
  /** Nothing says how many workers without GPUs a host can bear, so they share one only where the file has them share. */
  const isSpareFor = ({ type, group }: PlacedWorker, host: string): boolean => {
    const fellows = workers.filter((other) => other.type === type);
    return fellows.length > group.pool.length || fellows.every((other) => (chosen.get(other) ?? other.host) !== host);
  };
  /** A move must not shrink the job: all of a host's GPUs are fewer where they are shared, and `auto` may find fewer or none. */
  const mayGo = (worker: PlacedWorker, host: string): boolean => {
    if (host === worker.host) return true;
    const probe = probes.get(host);
    const there = onGpus.get(host) ?? [];
    const container = containerName(worker);
    if (container !== undefined && containers.has(`${host} ${container}`)) return false;
    if (!needsGpus(worker)) return isSpareFor(worker, host);
    if (!probe && there.length > 0) return false;
    if (there.length > 0 && [worker, ...there].some(({ group }) => typeof group.devices === "string")) return false;
    if (
      probe &&
      worker.group.devices === "auto" &&
      ["nvidia", "amd"].some((vendor) => obstaclesOf(probe, vendor).atWork.size > 0)
    )
      return false;
    const [had, has] = [probes.get(worker.host), probe].map((each) => each && allGpus(each).length > 0);
    return has !== false || had === false;
  };
  const chosen = new Map<PlacedWorker, string>();
  const move = (worker: PlacedWorker, to: string): void => {
    const from = chosen.get(worker) ?? worker.host;
    load.set(from, lookUp(load, from) - 1).set(to, (load.get(to) ?? 0) + 1);
    chosen.set(worker, to);
  };
  if (![...onGpus.keys()].every((host) => holds(host))) return undefined;

  const hasPlace = (worker: PlacedWorker): boolean => holds(worker.host, [worker]);
  // Those that can stay come first, so that none is pushed out by one that has to move.
  const open = [...movable].filter(needsGpus).sort((a, b) => Number(hasPlace(b)) - Number(hasPlace(a)));
  let tries = 0;
  const seatFrom = (position: number): boolean => {
    const worker = open[position];
    if (!worker) return true;
    return choicesOf(worker).some((host) => {
      if (++tries > MOST_TRIES + open.length || !mayGo(worker, host) || !holds(host, [worker])) return false;
      const before = onGpus.get(host) ?? [];
      onGpus.set(host, [...before, worker]);
      move(worker, host);
      if (seatFrom(position + 1)) return true;
      onGpus.set(host, before);
      move(worker, worker.host);
      return false;
    });
  };
  if (!seatFrom(0)) return undefined;
  for (const worker of [...movable].filter((each) => !needsGpus(each))) {
    const host = choicesOf(worker).find((each) => !silent.has(each) && mayGo(worker, each));
    if (host === undefined && silent.has(worker.host)) return undefined;
    move(worker, host ?? worker.host);
  }
  return workers.map((worker) => ({ ...worker, host: chosen.get(worker) ?? worker.host }));
}

/** The host as it would be with no other stack and no other program. */
export function asIfFree(probe: Records): Records {
  return probe.without(["held", "hold", "ticket", "nvidia-use", "nvidia-program", "amd-use"]);
}

export function ifAllWereFree({ probes, silent }: Supply): Supply {
  return { silent, probes: new Map([...probes].map(([host, probe]) => [host, asIfFree(probe)])) };
}

/** The GPUs of one host that any worker could be given there, if they were free. */
export function couldUse({ workers, movable }: Demand, host: string, probe: Records): Allotment | undefined {
  const free = asIfFree(probe);
  const mayCome = workers.filter(
    (worker) => needsGpus(worker) && (movable.has(worker) ? worker.group.pool.includes(host) : worker.host === host),
  );
  const suitable = mayCome.flatMap((worker) => {
    const { devices } = worker.group;
    return devices && shareOut([worker], free) ? (suitableGpus({ ...worker, devices }, free) ?? []) : [];
  });
  const vendor = suitable[0]?.vendor;
  const devices = suitable.flatMap((each) => (each.vendor === vendor ? each.devices : []));
  return vendor && { vendor, devices: [...new Set(devices)].sort((a, b) => a - b) };
}
