import { InputError, problemAt } from "../config/problems";
import { groupBy, lookUp } from "./collections";
import { allot, type Findings } from "./devices";
import type { Allotment } from "./gpus";
import { atTurn, candidatesOf } from "./host-queue";
import { linksOf, type Seeker } from "./links";
import type { Link } from "./network";
import { describeWorker } from "./placement";
import type { Plan, RankWorker } from "./plan";
import { Records } from "./records";

/** One worker's part of a run. Its ranks are `firstRank` and on, one for each device. */
export interface Member extends Allotment {
  readonly host: string;
  /** In a Slurm job, its `@type:index`. Its host is then the login node, and its devices count from 0. */
  readonly node?: string;
  /** It takes its GPUs only at its turn, so `devices` says no more than how many. */
  readonly isLate?: boolean;
  readonly key: string;
  readonly firstRank: number;
  /** The interface and address by which it reaches rank 0. */
  readonly link: Link;
}

export interface Layout {
  readonly members: readonly Member[];
  /** Doubts that do not stop a run. */
  readonly notes: readonly string[];
  /** For a Slurm job, what sbatch is to be asked for. */
  readonly sbatch?: readonly string[];
  /** For a member that `isLate`, the GPUs that it could take. */
  readonly candidates?: readonly string[];
  /** Each host and its reply. */
  readonly probes: readonly (readonly [string, string])[];
}

export interface RankRow {
  readonly rank: number;
  readonly host: string;
  readonly node?: string;
  readonly worker: string;
  readonly localRank: number;
  /** `cpu`, or a vendor and a physical number such as `nvidia:2`. */
  readonly device: string;
}

/**
 * Turns each host's probe into ranks, devices and interfaces.
 * `routed` has each host's link to the routed network, where the ranks meet on that.
 * @throws InputError with every host that cannot give what the file asks of it.
 */
export function layOut(
  workers: readonly RankWorker[],
  replies: ReadonlyMap<string, string>,
  routed?: ReadonlyMap<string, Link>,
): Layout {
  const probes = new Map([...replies].map(([host, reply]) => [host, new Records(reply)]));
  const probeOf = (worker: RankWorker): Records => lookUp(probes, worker.host);
  const waiter = workers.find((worker) => probeOf(worker).one("will-wait") !== undefined);
  if (waiter) probes.set(waiter.host, atTurn(waiter, probeOf(waiter)));
  const findings: Findings = { problems: [], notes: [] };
  // Two names in the file may be one machine.
  const machines = [...groupBy(workers, (worker) => probeOf(worker).one("machine")).values()];
  const allotments = new Map(
    machines.flatMap((here) => {
      const asked = here.find((worker) => probeOf(worker).one("nvidia-exit")) ?? here[0];
      return asked ? [...allot(here, probeOf(asked), findings)] : [];
    }),
  );
  const seekers = new Map(
    workers.map((worker): [RankWorker, Seeker] => [
      worker,
      { ...worker.group, host: worker.host, title: describeWorker(worker), probe: probeOf(worker) },
    ]),
  );
  const links = linksOf(routed ? [] : [...seekers.values()], findings.problems);
  for (const worker of workers) {
    const { dataPath, place } = worker.group;
    if (dataPath === undefined || !probeOf(worker).all("unreadable").includes(dataPath)) continue;
    const message = `${describeWorker(worker)}: data_path ${dataPath} is missing or unreadable there`;
    const problem = problemAt(place, message, "mount or copy the data first; muster never copies it");
    findings.problems.push({ ...problem, host: worker.host });
  }
  if (findings.problems.length > 0) throw new InputError(findings.problems);

  const candidates =
    waiter && lookUp(allotments, waiter).vendor !== "cpu" ? candidatesOf(waiter, probeOf(waiter)) : undefined;
  let next = 0;
  const members = workers.map((worker) => {
    const member = {
      host: worker.host,
      key: worker.key,
      firstRank: next,
      ...lookUp(allotments, worker),
      ...(candidates && { isLate: true }),
      link: routed ? lookUp(routed, worker.host) : lookUp(links, lookUp(seekers, worker)),
    };
    next += member.devices.length;
    return member;
  });
  return { members, notes: [...new Set(findings.notes)], probes: [...replies], ...(candidates && { candidates }) };
}

/** Stands in for `routed` where only the devices are being judged. */
export function anyLinks({ tunnels, rankWorkers }: Plan): Map<string, Link> | undefined {
  return tunnels?.carriesRanks ? new Map(rankWorkers.map(({ host }) => [host, { name: "", address: "" }])) : undefined;
}

export function rankTable(members: readonly Member[]): RankRow[] {
  return members.flatMap(({ host, node, isLate, key, firstRank, vendor, devices }) =>
    devices.map((device, localRank) => ({
      rank: firstRank + localRank,
      host,
      ...(node && { node }),
      worker: key,
      localRank,
      device: vendor === "cpu" ? "cpu" : (node ?? isLate) ? `gpu:${localRank}` : `${vendor}:${device}`,
    })),
  );
}
