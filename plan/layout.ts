import { InputError, problemAt } from "../config/problems";
import { groupBy, lookUp } from "./collections";
import { allot, type Allotment, type Findings } from "./devices";
import { meetingLink, Network, type Link } from "./network";
import { describeWorker } from "./placement";
import type { RankWorker } from "./plan";
import { Records } from "./records";

/** One worker's part of a run. Its ranks are `firstRank` and on, one for each device. */
export interface Member extends Allotment {
  readonly host: string;
  readonly key: string;
  readonly firstRank: number;
  /** The interface and address by which it reaches rank 0. */
  readonly link: Link;
}

export interface Layout {
  readonly members: readonly Member[];
  /** Doubts that do not stop a run. */
  readonly notes: readonly string[];
}

export interface RankRow {
  readonly rank: number;
  readonly host: string;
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
  const findings: Findings = { problems: [], notes: [] };
  // Two names in the file may be one machine.
  const machines = [...groupBy(workers, (worker) => probeOf(worker).one("machine")).values()];
  const allotments = new Map(
    machines.flatMap((here) => {
      const asked = here.find((worker) => probeOf(worker).one("nvidia-exit")) ?? here[0];
      return asked ? [...allot(here, probeOf(asked), findings)] : [];
    }),
  );
  const links = routed
    ? new Map(workers.map((worker) => [worker, lookUp(routed, worker.host)]))
    : linksOf(workers, probeOf, findings);
  for (const worker of workers) {
    const { dataPath, place } = worker.group;
    if (dataPath === undefined || !probeOf(worker).all("unreadable").includes(dataPath)) continue;
    const message = `${describeWorker(worker)}: data_path ${dataPath} is missing or unreadable there`;
    findings.problems.push(problemAt(place, message, "mount or copy the data first; muster never copies it"));
  }
  if (findings.problems.length > 0) throw new InputError(findings.problems);

  let next = 0;
  const members = workers.map((worker) => {
    const member = {
      host: worker.host,
      key: worker.key,
      firstRank: next,
      ...lookUp(allotments, worker),
      link: lookUp(links, worker),
    };
    next += member.devices.length;
    return member;
  });
  return { members, notes: findings.notes };
}

function linksOf(
  workers: readonly RankWorker[],
  probeOf: (worker: RankWorker) => Records,
  findings: Findings,
): Map<RankWorker, Link> {
  const [first] = workers;
  if (!first) return new Map();
  const elsewhere = new Set(
    workers.filter((worker) => probeOf(worker).one("machine") !== probeOf(first).one("machine")),
  );
  if (elsewhere.size === 0) {
    const loopback = { name: probeOf(first).one("loopback") ?? "lo", address: "127.0.0.1" };
    return new Map(workers.map((worker) => [worker, loopback]));
  }
  const networks = new Map(workers.map((worker) => [worker, new Network(probeOf(worker))]));
  const refuse = (worker: RankWorker, why: string, fix: string): void => {
    const has = lookUp(networks, worker).links.map((link) => `${link.name} (${link.address})`);
    findings.problems.push(
      problemAt(
        worker.group.place,
        `${describeWorker(worker)}: ${why}; it has ${has.join(", ") || "no IPv4 address"}`,
        fix,
      ),
    );
  };
  const allowed = (worker: RankWorker): readonly Link[] => {
    const { interfaceName } = worker.group;
    return interfaceName ? lookUp(networks, worker).matching(interfaceName) : lookUp(networks, worker).links;
  };

  const misnamed = workers.filter((worker) => worker.group.interfaceName && allowed(worker).length === 0);
  for (const worker of misnamed)
    refuse(worker, `no interface matches ${String(worker.group.interfaceName)}`, "correct nccl_socket_ifname");
  if (misnamed.length > 0) return new Map();

  const others = [...elsewhere].map((worker) => lookUp(networks, worker));
  const meeting = meetingLink(allowed(first), lookUp(networks, first).dialled, others);
  if (!meeting) {
    refuse(first, "holds rank 0, and the other hosts have no route to it", "put the hosts on one IPv4 network");
    return new Map();
  }
  return new Map(
    workers.map((worker) => {
      const routed = (elsewhere.has(worker) ? lookUp(networks, worker).toward(meeting.address) : undefined) ?? meeting;
      const named = worker.group.interfaceName ? allowed(worker) : [];
      const { name, address } = named.some((link) => link.name === routed.name) ? routed : (named[0] ?? routed);
      return [worker, { name, address }];
    }),
  );
}

export function rankTable(members: readonly Member[]): RankRow[] {
  return members.flatMap(({ host, key, firstRank, vendor, devices }) =>
    devices.map((device, localRank) => ({
      rank: firstRank + localRank,
      host,
      worker: key,
      localRank,
      device: vendor === "cpu" ? "cpu" : `${vendor}:${device}`,
    })),
  );
}
