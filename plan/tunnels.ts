import { LIMITS } from "../config/limits";
import type { ClusterModel } from "../config/model";
import { InputError, problemAt, type Problem } from "../config/problems";
import { PORT_KEYS, type TunnelMode, type TunnelOptions } from "../config/tunnel";
import { groupBy, lookUp } from "./collections";
import type { PlacedWorker } from "./placement";
import { overlapProblems, portsOf, spansOf, type WorkerLane } from "./ports";

/** A tunnel's numbers, from which its addresses follow. They are stored, so that an edit renumbers nothing that runs. */
export interface Lane {
  readonly host: string;
  readonly number: number;
  readonly workers: readonly WorkerLane[];
}

/** A host that the hub reaches through a tunnel. */
export interface Spoke extends Lane {
  readonly mode: TunnelMode;
  readonly options: TunnelOptions;
  /** It opens the connection itself, since the hub is rented and may have no way in. */
  readonly dials: boolean;
}

export interface TunnelPlan {
  readonly hub: string;
  readonly spokes: readonly Spoke[];
  /**
   * Hosts on the hub's own network, which keep their addresses and reach routed spokes by way of it. Each has a tunnel
   * to the hub too: over the network itself, small packets would cost most of the speed.
   */
  readonly neighbours: readonly Lane[];
  readonly routed: boolean;
  /** The head's ports are pinned, as far as the file gives them. Set for `mode: ports`, even while no VM is rented. */
  readonly pinned?: TunnelOptions["ports"];
  /** The ranks are on more than one network, and so meet on the routed one. */
  readonly carriesRanks: boolean;
}

const HOME = "home";

/** Undefined where every host reaches every other as it is. */
export function planTunnels(
  model: ClusterModel,
  workers: readonly PlacedWorker[],
  remembered: readonly Lane[],
): TunnelPlan | undefined {
  const { head, machines, tunnelled } = model;
  const blocks = [...new Set([tunnelled.defaults, ...tunnelled.hosts.values()])];
  refuse(blocks.flatMap((options) => overlapProblems(spansOf(portsOf(options.ports, 0), /./), options)));

  const byHost = groupBy(workers, ({ host }) => host);
  const hosts = [...byHost.keys()];
  const hub =
    head?.host ??
    hosts.find((host) => !machines.has(host) && !tunnelled.hosts.has(host)) ??
    hosts.find((host) => !machines.has(host)) ??
    hosts[0];
  if (hub === undefined) return undefined;
  const networkOf = (host: string): string =>
    tunnelled.hosts.has(host) ? (machines.get(host)?.network ?? (host === hub ? HOME : `host ${host}`)) : HOME;
  const rankHosts = [
    ...new Set(workers.filter(({ group }) => group.devices && model.run.launcher !== "ray").map(({ host }) => host)),
  ];
  const carriesRanks = new Set(rankHosts.map(networkOf)).size > 1;

  // A cloud drops what its VMs send on for others, so beside a rented hub even its siblings need tunnels.
  const isAway = networkOf(hub) !== HOME;
  const others = hosts.filter((host) => host !== hub);
  const apart = others.filter((host) => networkOf(host) !== networkOf(hub));
  const usual = carriesRanks || isAway ? "routed" : "ports";
  const wanted: Omit<Spoke, "number" | "workers">[] = (isAway && apart.length > 0 ? others : apart).flatMap((host) => {
    const options = tunnelled.hosts.get(host) ?? { ...tunnelled.defaults, prepare: undefined };
    const mode = options.mode ?? usual;
    const why = isAway
      ? `the hub, ${hub}, is rented, and forwarded ports cannot join two networks`
      : carriesRanks && rankHosts.includes(host)
        ? `${host} carries ranks, which dial each other on ports that they choose as they start. Forwarded ports would leave them hanging`
        : undefined;
    if (mode === "ports" && why)
      refuse([problemAt(options.place, `mode: ports cannot be used: ${why}`, "write mode: routed, or leave mode out")]);
    // Forwarded ports lead to a head and nowhere else.
    return mode === "ports" && !head ? [] : [{ host, mode, options, dials: isAway && !machines.has(host) }];
  });
  const routed = wanted.some(({ mode }) => mode === "routed");
  const near = routed && !isAway ? others.filter((host) => networkOf(host) === HOME) : [];
  if (wanted.length + near.length > LIMITS.tunnels) {
    const message = `${wanted.length + near.length} hosts need tunnels`;
    refuse([problemAt(tunnelled.defaults.place, message, `stay within the limit of ${LIMITS.tunnels}`)]);
  }

  const laneOf = numbering(remembered);
  const starting = (host: string): PlacedWorker[] =>
    lookUp(byHost, host).filter(({ group }) => group.setup.start.length > 0);
  const spokes = wanted.map((spoke) => ({
    ...spoke,
    ...laneOf(spoke.host, spoke.mode === "ports" ? starting(spoke.host) : []),
  }));
  const star = spokes.filter(({ mode }) => mode === "ports");
  const awaitsVms = head && model.mayRent && !isAway && (tunnelled.defaults.mode ?? usual) === "ports";
  const pinning = star.length > 0 ? star.map(({ options }) => options) : awaitsVms ? [tunnelled.defaults] : [];
  if (spokes.length === 0 && pinning.length === 0) return undefined;
  const plan = {
    hub,
    spokes,
    neighbours: near.map((host) => laneOf(host, [])),
    routed,
    pinned: pinning.length > 0 ? headPorts(pinning) : undefined,
    carriesRanks,
  };
  assertPortsFit(plan, 0);
  return plan;
}

function refuse(problems: readonly Problem[]): void {
  if (problems.length > 0) throw new InputError(problems);
}

/** Hands out the lowest numbers that are not in `taken`. */
function counter(taken: readonly number[]): () => number {
  const used = new Set(taken);
  let next = 0;
  return () => {
    while (used.has(next)) next++;
    return next++;
  };
}

/** What is leaving keeps its numbers too, since it is taken down last. */
function numbering(remembered: readonly Lane[]): (host: string, workers: readonly PlacedWorker[]) => Lane {
  const before = new Map(remembered.map((lane) => [lane.host, lane]));
  const nextHost = counter(remembered.map(({ number }) => number));
  const nextInCluster = counter(remembered.flatMap(({ workers }) => workers.map(({ inCluster }) => inCluster)));
  return (host, placed) => {
    const old = before.get(host);
    const nextOnHost = counter(old?.workers.map(({ onHost }) => onHost) ?? []);
    const workers = placed.map(
      ({ key }) =>
        old?.workers.find((lane) => lane.key === key) ?? { key, inCluster: nextInCluster(), onHost: nextOnHost() },
    );
    return { host, number: old?.number ?? nextHost(), workers };
  };
}

/** There is one head, so each of its ports is whatever any tunnel gives. */
function headPorts(blocks: readonly TunnelOptions[]): TunnelOptions["ports"] {
  const given = PORT_KEYS.filter((key) => key.startsWith("head_")).flatMap((key) => {
    const [first, ...rest] = blocks.filter(({ ports }) => ports[key] !== undefined);
    const other = rest.find(({ ports }) => ports[key] !== first?.ports[key]);
    if (first && other) {
      const message = `${key} differs from that on line ${first.place.line}`;
      refuse([problemAt(other.place, message, "give the head's ports one value")]);
    }
    return first ? [[key, first.ports[key]] as const] : [];
  });
  return Object.fromEntries(given);
}

/** Each host holds its own workers' ports, the head's, and the tool ports of every tunnelled worker. */
export function assertPortsFit({ spokes, pinned = {} }: TunnelPlan, slot: number): void {
  const ofWorkers = ({ host, options, workers }: Spoke, keys: RegExp): ReturnType<typeof spansOf> =>
    workers.flatMap((lane) => spansOf(portsOf(options.ports, slot, lane), keys, ` of ${lane.key} on ${host}`));
  const shared = [
    ...spansOf(portsOf(pinned, slot), /^head_/),
    ...spokes.flatMap((spoke) => ofWorkers(spoke, /^tool_/)),
  ];
  for (const spoke of spokes.filter(({ mode }) => mode === "ports"))
    refuse(overlapProblems([...shared, ...ofWorkers(spoke, /^(ray|gcs)_/)], spoke.options));
}

/** The hosts whose routes, devices or sshd the tunnels change. */
export function hostsNeedingSudo(plan: TunnelPlan | undefined): Set<string> {
  if (!plan) return new Set();
  return new Set([...(plan.routed ? [plan.hub] : []), ...[...plan.neighbours, ...plan.spokes].map(({ host }) => host)]);
}
