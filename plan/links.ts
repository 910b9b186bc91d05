import { problemAt, type Place, type Problem } from "../config/problems";
import { lookUp } from "./collections";
import { meetingLink, Network, type Link } from "./network";
import type { Records } from "./records";

/** A worker in need of a way to rank 0. */
export interface Seeker {
  readonly title: string;
  readonly host?: string;
  readonly place: Place;
  readonly interfaceName?: string;
  readonly probe: Records;
}

/** The link by which each reaches the first. It is empty if it has added to `problems`. */
export function linksOf(workers: readonly Seeker[], problems: Problem[]): Map<Seeker, Link> {
  const [first] = workers;
  if (!first) return new Map();
  const elsewhere = new Set(workers.filter(({ probe }) => probe.one("machine") !== first.probe.one("machine")));
  if (elsewhere.size === 0) {
    const loopback = { name: first.probe.one("loopback") ?? "lo", address: "127.0.0.1" };
    return new Map(workers.map((worker) => [worker, loopback]));
  }
  const networks = new Map(workers.map((worker) => [worker, new Network(worker.probe)]));
  const refuse = (worker: Seeker, why: string, fix: string): void => {
    const has = lookUp(networks, worker).links.map((link) => `${link.name} (${link.address})`);
    const message = `${worker.title}: ${why}; it has ${has.join(", ") || "no IPv4 address"}`;
    problems.push({ ...problemAt(worker.place, message, fix), host: worker.host });
  };
  const allowed = (worker: Seeker): readonly Link[] =>
    worker.interfaceName ? lookUp(networks, worker).matching(worker.interfaceName) : lookUp(networks, worker).links;

  const misnamed = workers.filter((worker) => worker.interfaceName && allowed(worker).length === 0);
  for (const worker of misnamed)
    refuse(worker, `no interface matches ${String(worker.interfaceName)}`, "correct nccl_socket_ifname");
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
      const named = worker.interfaceName ? allowed(worker) : [];
      const { name, address } = named.some((link) => link.name === routed.name) ? routed : (named[0] ?? routed);
      return [worker, { name, address }];
    }),
  );
}
