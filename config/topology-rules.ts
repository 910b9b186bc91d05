import { plural } from "./amounts";
import type { Path } from "./document";
import { shown } from "./problems";
import type { Salvaged } from "./reader";
import type { ClusterJoin, ClusterWorker, LocalDevices, Topology } from "./topology";
import { hostName } from "./values";

/** A broken rule. `message` goes on from the name of the key at `path`. */
export interface Fault {
  readonly path: Path;
  readonly message: string;
  readonly fix: string;
}

export const DEFAULT_JOIN_TIMEOUT = 300;

const SET_FROM_DEVICES = /^(CUDA_VISIBLE_DEVICES|CUDA_DEVICE_ORDER|(HIP|ROCR)_VISIBLE_DEVICES|GPU_DEVICE_ORDINAL)$/;
const SET_PER_RANK =
  /^(FLODL_INTERNAL_.*|FLODL_HOST_NAME|FDL_ENV|MUSTER_(OWNER|RUN_ID|OUTPUT_DIR|DATA_PATH)|(LOCAL_|GROUP_|ROLE_)?(RANK|WORLD_SIZE)|TORCHELASTIC_(RUN_ID|RESTART_COUNT|MAX_RESTARTS|USE_AGENT_STORE))$/;

export function under(prefix: Path, faults: readonly Fault[]): Fault[] {
  return faults.map((fault) => ({ ...fault, path: [...prefix, ...fault.path] }));
}

export function fault(broken: unknown, path: Path, message: string, fix: string): Fault[] {
  return broken ? [{ path, message, fix }] : [];
}

/** The rules that a topology must meet before the probe. */
export function topologyFaults(topology: Salvaged<Topology>): Fault[] {
  const { controller, workers } = topology;
  const firstUse = new Map((workers ?? []).map((worker, index) => [worker?.host, index] as const).reverse());
  return [
    ...blankFaults(["controller", "host"], controller?.host),
    ...blankFaults(["controller", "path"], controller?.path),
    ...under(["controller", "join"], joinFaults(controller?.join ?? {}, rosterSize(workers))),
    ...under(["env"], envFaults(topology.env)),
    ...fault(
      workers?.length === 0 && !controller?.join?.discovery,
      ["workers"],
      "is empty",
      "list a worker; only controller.join.discovery allows none",
    ),
    ...(workers ?? []).flatMap((worker = {}, index) =>
      under(
        ["workers", index],
        [
          ...workerFaults(worker, topology),
          ...fault(
            worker.host?.trim() && firstUse.get(worker.host) !== index,
            ["host"],
            `repeats ${shown(worker.host)}`,
            "merge the two, or give each its own host name and the same ssh.target",
          ),
        ],
      ),
    ),
  ];
}

function workerFaults(worker: Salvaged<ClusterWorker>, { controller, workers = [] }: Salvaged<Topology>): Fault[] {
  return [
    ...blankFaults(["host"], worker.host),
    ...blankFaults(["path"], worker.path),
    ...fault(
      worker.host?.trim() && !worker.ssh?.target && !hostName.safeParse(worker.host).success,
      ["host"],
      `is ${shown(worker.host)}, which ssh cannot dial`,
      "write a host name or address, or give one as ssh.target",
    ),
    ...fault(
      workers.length > 1 && worker.nccl_socket_ifname?.trim() === "",
      ["nccl_socket_ifname"],
      "is blank, in a cluster of several workers",
      "name the interface that reaches the other workers, such as eth0",
    ),
    ...fault(
      controller?.join?.tunnel_only && !worker.tunnel && worker.host !== controller.host,
      [],
      "has no tunnel, and controller.join.tunnel_only is set",
      "add tunnel: true",
    ),
    ...under(["local_devices"], deviceFaults(worker.local_devices)),
    ...under(["env"], envFaults(worker.env)),
  ];
}

function blankFaults(path: Path, value: string | undefined): Fault[] {
  return fault(value?.trim() === "", path, "is blank", "give it a value");
}

export function deviceFaults(devices: Salvaged<LocalDevices> | undefined): Fault[] {
  if (!Array.isArray(devices)) return [];
  return [
    ...fault(devices.length === 0, [], "lists no device", "list a GPU, or write {cpu: N} for ranks without one"),
    ...fault(new Set(devices).size < devices.length, [], "lists a device twice", "list each GPU once"),
  ];
}

export function envFaults(env: Salvaged<Record<string, string>> = {}): Fault[] {
  return Object.keys(env).flatMap((name) => [
    ...fault(
      !/^[A-Za-z_]\w*$/.test(name),
      [name],
      "is not a variable's name",
      "use letters, digits and _, and no digit first",
    ),
    ...fault(SET_FROM_DEVICES.test(name), [name], "is reserved", "choose devices with local_devices"),
    ...fault(SET_PER_RANK.test(name), [name], "is reserved", "remove it; muster sets it for each rank"),
  ]);
}

/** How many ranks a choice of devices gives, where that needs no probe. */
export function declaredCount(devices: Salvaged<LocalDevices> | undefined): number | undefined {
  if (devices === undefined || typeof devices === "string") return undefined;
  if ("length" in devices) return devices.length;
  return "gpu" in devices ? devices.gpu : "cpu" in devices ? devices.cpu : undefined;
}

function rosterSize(workers: Salvaged<ClusterWorker[]> | undefined): number | undefined {
  const counts = workers?.map((worker) => worker?.ranks?.length || declaredCount(worker?.local_devices));
  return counts?.every((count) => count !== undefined) ? counts.reduce((sum, count) => sum + count, 0) : undefined;
}

function joinFaults(join: ClusterJoin, roster: number | undefined): Fault[] {
  const quorum = join.min_rank_start ?? roster ?? 0;
  const window = join.join_timeout ?? DEFAULT_JOIN_TIMEOUT;
  const target = join.target_ranks;
  return [
    ...fault(join.discovery && join.min_rank_start === undefined, ["discovery"], "needs min_rank_start", "add it"),
    ...fault(
      target && target < quorum,
      ["target_ranks"],
      `is below the quorum of ${quorum}`,
      "raise it, or lower min_rank_start",
    ),
    ...fault(
      target && join.start === "manual",
      ["target_ranks"],
      "cannot go with start: manual",
      "remove it, or use start: hybrid",
    ),
    ...fault(
      (join.max_join_timeout ?? window) < window,
      ["max_join_timeout"],
      `is below join_timeout, ${window}`,
      "raise it",
    ),
    ...fault(
      join.open_admission && join.token,
      ["open_admission"],
      "cannot be true beside a token",
      "remove one of the two",
    ),
    ...fault(
      join.tunnel_only && !join.discovery,
      ["tunnel_only"],
      "needs discovery: true",
      "add it, or remove tunnel_only",
    ),
  ];
}

/** After the probe, ranks must cover 0 to world size - 1, one for each device. */
export function rankFaults({ workers }: Topology): Fault[] {
  const all = workers.flatMap((worker) => worker.ranks).sort((a, b) => a - b);
  if (all.length === 0) return [];
  const fix = "call populateRanks with each worker's device count";
  return [
    ...workers.flatMap(({ ranks, local_devices }, index) => {
      const devices = declaredCount(local_devices) ?? Math.max(ranks.length, 1);
      const message = `holds ${plural(ranks.length, "rank")} for ${plural(devices, "device")}`;
      return fault(devices !== ranks.length, ["workers", index, "ranks"], message, fix);
    }),
    ...fault(
      all.some((rank, index) => rank !== index),
      ["workers"],
      `must hold each rank from 0 to ${all.length - 1} once`,
      fix,
    ),
  ];
}
