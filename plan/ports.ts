import { problemAt, type Problem } from "../config/problems";
import { DEFAULT_PORTS, PORT_KEYS, type PortKey, type TunnelOptions } from "../config/tunnel";
import { range } from "./collections";

// The ports and addresses of `mode: ports`. Slot 0 has CHIA's, and a stack that finds it taken on the head uses the next.

export const SLOTS = 9;

export type Ports = Readonly<Record<PortKey, number>>;

/** A tunnelled worker's numbers, among those of the cluster and among those of its host. */
export interface WorkerLane {
  readonly key: string;
  readonly inCluster: number;
  readonly onHost: number;
}

/** What each slot adds to a port that the file does not give. All nine fit between one worker's ports and the next's. */
function slotStep(key: PortKey): number {
  if (key.startsWith("head_tool")) return 0;
  return key.includes("worker") ? 100 : key.startsWith("tool") ? 11 : 2;
}

function workerStep(key: PortKey, { inCluster, onHost }: WorkerLane): number {
  if (key.startsWith("head")) return 0;
  return key.startsWith("tool") ? 100 * inCluster : (key.includes("worker") ? 1000 : 100) * onHost;
}

const FIRST_LANE: WorkerLane = { key: "", inCluster: 0, onHost: 0 };

export function portsOf(given: TunnelOptions["ports"], slot: number, lane = FIRST_LANE): Ports {
  const at = (key: PortKey): number => {
    // Giving one end of a range fixes the other too.
    const fixed = PORT_KEYS.some((other) => stem(other) === stem(key) && given[other] !== undefined);
    return (given[key] ?? DEFAULT_PORTS[key]) + (fixed ? 0 : slot * slotStep(key)) + workerStep(key, lane);
  };
  return Object.fromEntries(PORT_KEYS.map((key) => [key, at(key)])) as Ports;
}

function stem(key: PortKey): string {
  return key.replace(/_(min|max)$/, "");
}

/** A worker's address, on its host and on the head alike. Ray would rewrite 127.0.0.1. */
export function laneAddress(slot: number, { inCluster }: WorkerLane): string {
  return `127.${slot}.${Math.floor(inCluster / 250)}.${2 + (inCluster % 250)}`;
}

/** Where a tunnelled host finds the head's ports. */
export function relayAddress(slot: number): string {
  return `127.200.${slot}.1`;
}

type RangeName = "ray_worker" | "head_worker" | "tool" | "head_tool";

export function portsIn(ports: Ports, name: RangeName): number[] {
  return range(ports[`${name}_port_max`] - ports[`${name}_port_min`] + 1, ports[`${name}_port_min`]);
}

export function rayPortFlags(ports: Ports, role: "head" | "ray"): string[] {
  return [
    `--node-manager-port=${ports[`${role}_node_manager_port`]}`,
    `--object-manager-port=${ports[`${role}_object_manager_port`]}`,
    `--min-worker-port=${ports[`${role}_worker_port_min`]}`,
    `--max-worker-port=${ports[`${role}_worker_port_max`]}`,
  ];
}

interface Span {
  readonly title: string;
  readonly first: number;
  readonly last: number;
}

export function spansOf(ports: Ports, prefix: RegExp, owner = ""): Span[] {
  return PORT_KEYS.filter((key) => prefix.test(key) && !key.endsWith("_max")).map((key) => ({
    title: `${key.replace(/_min$/, "_min/max")}${owner}`,
    first: ports[key],
    last: ports[key.replace(/_min$/, "_max") as PortKey],
  }));
}

// ssh holds a descriptor for each port, and has them all on its command line.
const WIDEST = 1000;

/** The first thing wrong with ranges that one machine has to hold together. */
export function overlapProblems(spans: readonly Span[], { place }: TunnelOptions): Problem[] {
  const show = ({ title, first, last }: Span): string => `${title} (${first}${last === first ? "" : ` to ${last}`})`;
  const sorted = spans.toSorted((a, b) => a.first - b.first);
  const STEPS = "each further worker has Ray's worker ports 1000 higher, and its other ports 100 higher";
  const problems = sorted.flatMap((span, index) => {
    const before = sorted[index - 1];
    if (span.last < span.first) return [problemAt(place, `${show(span)} ends before it starts`, "set both ends")];
    if (span.last > 65535) return [problemAt(place, `${show(span)} passes 65535`, `lower it; ${STEPS}`)];
    if (span.last - span.first >= WIDEST)
      return [problemAt(place, `${show(span)} is too wide`, `keep to ${WIDEST} ports, or use mode: routed`)];
    if (!before || before.last < span.first) return [];
    return [problemAt(place, `${show(before)} overlaps ${show(span)}`, `move one, or use mode: routed; ${STEPS}`)];
  });
  return problems.slice(0, 1);
}
