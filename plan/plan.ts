import type { Mount, WorkerGroup } from "../config/groups";
import type { ClusterModel, Login } from "../config/model";
import { InputError, problemAt, type Problem } from "../config/problems";
import type { ClusterJoin, LocalDevices } from "../config/topology";
import { groupBy, lookUp } from "./collections";
import { planNodes, templatesOf, type PlannedNode } from "./nodes";
import { describeWorker, HEAD_KEY, place, type PlacedWorker, type Seat } from "./placement";
import { planTunnels, type Lane, type TunnelPlan } from "./tunnels";

export interface RankWorker extends PlacedWorker {
  readonly devices: LocalDevices;
}

export interface PlannedHost {
  readonly name: string;
  readonly login: Login;
  readonly isHead: boolean;
  readonly workers: readonly PlacedWorker[];
  /** Those whose paths the stack has there. A login node has them while the run is elsewhere too. */
  readonly groups: readonly WorkerGroup[];
}

/** Everything that follows from the file alone. */
export interface Plan {
  readonly workers: readonly PlacedWorker[];
  /** The workers that carry ranks, in rank order. */
  readonly rankWorkers: readonly RankWorker[];
  readonly hosts: readonly PlannedHost[];
  /** The head, then each worker that has anything to set up. */
  readonly nodes: readonly PlannedNode[];
  readonly tunnels?: TunnelPlan;
  /** The workers that a recovery has left out. */
  readonly lost: readonly Seat[];
}

export function planCluster(model: ClusterModel, remembered: readonly Seat[] = [], lanes: readonly Lane[] = []): Plan {
  const placed = place(model.groups, remembered);
  const workers = placed.filter(({ isLost }) => !isLost);
  const rankWorkers =
    model.run.launcher === "ray"
      ? driverOf(model)
      : workers.flatMap((worker) => (worker.group.devices ? [{ ...worker, devices: worker.group.devices }] : []));
  const headFirst = new Map<string, PlacedWorker[]>(model.head ? [[model.head.host, []]] : []);
  const busy = new Map([...headFirst, ...groupBy(workers, (worker) => worker.host)]);
  const idle = [...model.machines.keys()].filter((host) => !busy.has(host)).map((host) => [host, []] as const);
  const hosts = [...busy, ...idle].map(([name, here]): PlannedHost => ({
    name,
    login: lookUp(model.logins, name),
    isHead: name === model.head?.host,
    workers: here,
    groups: here.map(({ group }) => group),
  }));
  const { cluster } = model;
  if (cluster && !busy.has(cluster.nodes.host))
    hosts.push({ name: cluster.nodes.host, login: cluster.login, isHead: false, workers: [], groups: cluster.groups });
  const machines = groupBy(rankWorkers, ({ host }) => JSON.stringify(addressOf(lookUp(model.logins, host))));
  const problems = [...machines.values()].flatMap((here) => [
    ...sharedDeviceProblems(here),
    ...(model.run.launcher === "flodl" ? secondAgentProblems(here) : []),
  ]);
  const [, second] = model.run.per === "run" ? rankWorkers : [];
  if (second) {
    const fix = "keep one worker with local_devices, or write per: worker";
    problems.push(
      problemAt(
        second.group.place,
        `run.per is run, which is one process, and ${describeWorker(second)} would be a second`,
        fix,
      ),
    );
  }
  if (problems.length > 0) throw new InputError(problems);
  return {
    workers,
    rankWorkers,
    hosts,
    nodes: planNodes(model.head, workers),
    tunnels: planTunnels(model, workers, lanes),
    lost: placed.flatMap(({ type, index, host, isLost }) => (isLost ? { type, index, host, isLost } : [])),
  };
}

/** A Ray driver is a run's one rank, in the head's environment. */
function driverOf({ head, env }: ClusterModel): RankWorker[] {
  if (!head) return [];
  const { host, setup, place } = head;
  const devices = { cpu: 1 };
  const group = { type: HEAD_KEY, count: 1, pool: [host], balance: "cluster", path: "~", place, env, setup } as const;
  return [{ type: HEAD_KEY, index: 0, host, key: HEAD_KEY, group: { ...group, devices }, devices }];
}

/** The head has one only while it carries a driver. */
export function groupOf({ worker }: PlannedNode, { rankWorkers }: Plan): WorkerGroup | undefined {
  return (worker ?? rankWorkers.find(({ key }) => key === HEAD_KEY))?.group;
}

/** floDl's relay has the same ports for every agent. */
function secondAgentProblems([first, second]: readonly RankWorker[]): Problem[] {
  if (!first || !second) return [];
  const message = `${describeWorker(first)} and ${describeWorker(second)} are on one machine, where floDl can run only one agent`;
  return [problemAt(second.group.place, message, "make them one worker, with the GPUs of both in local_devices")];
}

/** The window's keys, where it waits for more than the listed workers. */
export function windowOf({ topology, publish }: ClusterModel): ClusterJoin | undefined {
  const join = topology?.controller.join;
  return publish && (join?.discovery || join?.start === "manual") ? join : undefined;
}

/** Every piece of shell that a host or a VM is given ahead of the run, as typed. */
export function everyTemplate({ machines, joiner }: ClusterModel, { nodes, tunnels }: Plan): string[] {
  const hooks = new Set([
    ...[...machines.values()].map(({ setup }) => setup),
    ...(tunnels?.spokes ?? []).map(({ options }) => options.prepare ?? []),
  ]);
  const metadata = [...machines.values()].flatMap(({ keys }) =>
    "metadata" in keys ? (keys.metadata?.items ?? []) : [],
  );
  return [
    ...[...new Set(nodes.map(({ setup }) => setup))].flatMap(templatesOf),
    ...(joiner ? templatesOf(joiner.setup) : []),
    ...[...hooks].flat().map(({ typed }) => typed),
    ...metadata.map(({ value }) => value),
  ];
}

function addressOf({ target, port, options }: Login): unknown[] {
  return [target, port, options];
}

/** Workers of one machine that list the same GPU. */
export function sharedDeviceProblems(workers: readonly RankWorker[]): Problem[] {
  const holders = new Map<number, RankWorker>();
  return workers.flatMap((worker) => {
    const listed = Array.isArray(worker.devices) ? worker.devices : [];
    const shared = listed.find((device) => holders.has(device));
    const holder = shared === undefined ? undefined : holders.get(shared);
    for (const device of listed) holders.set(device, worker);
    if (!holder) return [];
    const message = `${describeWorker(holder)} and ${describeWorker(worker)} both list GPU ${String(shared)} of one machine`;
    return [
      problemAt(worker.group.place, message, "give them different devices, or write {gpu: N} to have them chosen"),
    ];
  });
}

/** Every node has the same. */
export function mountsIn({ joiner }: ClusterModel, { nodes }: Plan): readonly Mount[] {
  return (nodes[0] ?? joiner)?.setup.mounts ?? [];
}
