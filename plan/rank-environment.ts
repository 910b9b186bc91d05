import { range } from "./collections";
import { encodeEnvelope, envelopeFor, type Envelope } from "./envelope";
import type { Member } from "./layout";
import { STEP_GPUS } from "./slurm";

/** What the whole run shares. */
export interface World {
  readonly runId: string;
  readonly size: number;
  readonly workers: number;
  readonly masterAddress: string;
  /** Text stands for one that a Slurm job has yet to choose. */
  readonly masterPort: number | string;
  readonly controller: Envelope["controller"];
  readonly maxRestarts: number;
  /** Each worker's address and number of devices, in their order. */
  readonly nodes: readonly (readonly [string, number])[];
}

/** What the file says of one worker. */
export interface WorkerSettings {
  readonly path: string;
  readonly interfaceName?: string;
  readonly arch?: string;
  readonly dataPath?: string;
  readonly gpuRamShare?: number;
  readonly tunnel?: boolean;
  /** With its variables expanded. */
  readonly env: Readonly<Record<string, string>>;
  /** For a Ray driver: its job's config, in JSON. */
  readonly rayJob?: string;
}

export interface RankEnvironment {
  /** Set unless the worker's login or hooks have set them. */
  readonly defaults: Record<string, string>;
  /** Set for all of the worker's ranks. The host adds those that differ by rank or by attempt, and its own paths. */
  readonly shared: Record<string, string>;
}

/** An interface that the file names, or that leads to the tunnels, is `forced` on the login. */
export function socketVariables(
  { link, node }: Member,
  settings: WorkerSettings,
): Record<"defaults" | "forced", Record<string, string>> {
  // NCCL takes a bare name as a prefix, so that eth1 would also mean eth10.
  const exact = `=${link.name}`;
  const named = link.routed ? exact : settings.interfaceName;
  const sockets = { NCCL_SOCKET_IFNAME: named ?? exact, GLOO_SOCKET_IFNAME: link.name };
  // A cluster's fastest network is seldom the one that Slurm speaks on, and NCCL finds it by itself.
  if (node && !named) return { defaults: { GLOO_SOCKET_IFNAME: link.name }, forced: {} };
  // InfiniBand on one side of a tunnel would not reach the other.
  return { defaults: { ...sockets, ...(link.routed && { NCCL_NET: "Socket" }) }, forced: named ? sockets : {} };
}

/** torchrun's variables and floDl's, for the worker at `position` in the run. */
export function rankEnvironment(
  world: World,
  member: Member,
  position: number,
  settings: WorkerSettings,
): RankEnvironment {
  const { defaults, forced } = socketVariables(member, settings);
  return {
    defaults: {
      ...defaults,
      ...(member.devices.length > 1 ? { OMP_NUM_THREADS: "1" } : {}),
      TORCH_NCCL_ASYNC_ERROR_HANDLING: "1",
      PYTHONUNBUFFERED: "1",
    },
    shared: {
      WORLD_SIZE: String(world.size),
      LOCAL_WORLD_SIZE: String(member.devices.length),
      GROUP_RANK: String(position),
      GROUP_WORLD_SIZE: String(world.workers),
      ROLE_NAME: "default",
      ROLE_WORLD_SIZE: String(world.size),
      MASTER_ADDR: world.masterAddress,
      MASTER_PORT: String(world.masterPort),
      TORCHELASTIC_RUN_ID: world.runId,
      TORCHELASTIC_MAX_RESTARTS: String(world.maxRestarts),
      // There is no agent, so rank 0 must host the store.
      TORCHELASTIC_USE_AGENT_STORE: "False",
      ...deviceVariables(member),
      FLODL_HOST_NAME: member.host,
      FLODL_INTERNAL_CLUSTER_JSON: encodeEnvelope(launchEnvelope(world, member, settings)),
      MUSTER_RUN_ID: world.runId,
      ...forced,
      ...settings.env,
    },
  };
}

export function deviceVariables({ vendor, devices, node, isLate }: Member): Record<string, string> {
  const mask = vendor === "cpu" ? "" : (node ?? isLate) ? STEP_GPUS : devices.join(",");
  return { CUDA_DEVICE_ORDER: "PCI_BUS_ID", CUDA_VISIBLE_DEVICES: mask, HIP_VISIBLE_DEVICES: mask };
}

/** For a command that starts the worker's ranks itself. It gets no rank's number, or a library would take it for a rank. */
export function workerEnvironment(
  world: World,
  member: Member,
  position: number,
  settings: WorkerSettings,
): RankEnvironment {
  const { defaults, forced } = socketVariables(member, settings);
  const [rank, count, devices] = [position, world.workers, member.devices.length].map(String) as [
    string,
    string,
    string,
  ];
  const address = world.masterAddress;
  const port = String(world.masterPort);
  return {
    defaults: { ...defaults, PYTHONUNBUFFERED: "1", JAX_COORDINATOR_ADDRESS: `${address}:${port}` },
    shared: {
      MUSTER_NODE_RANK: rank,
      MUSTER_NODE_COUNT: count,
      MUSTER_DEVICE_COUNT: devices,
      MUSTER_NODE_ADDRESSES: world.nodes.map(([each]) => each).join("\n"),
      MUSTER_WORLD_SIZE: String(world.size),
      MUSTER_RUN_ID: world.runId,
      MASTER_ADDR: address,
      MASTER_PORT: port,
      NODE_RANK: rank,
      PET_NNODES: count,
      PET_NODE_RANK: rank,
      PET_NPROC_PER_NODE: devices,
      PET_MASTER_ADDR: address,
      PET_MASTER_PORT: port,
      ...deviceVariables(member),
      ...forced,
      ...settings.env,
    },
  };
}

/** For one plain process. A library that found any of torchrun's variables would wait for its peers. */
export function plainEnvironment(
  { runId }: World,
  member: Member,
  _: number,
  { env }: WorkerSettings,
): RankEnvironment {
  return { defaults: { PYTHONUNBUFFERED: "1" }, shared: { MUSTER_RUN_ID: runId, ...deviceVariables(member), ...env } };
}

/** A driver is no rank, and Ray gives out the devices. Its own `runtime_env` wins over ours. */
export function driverEnvironment({ runId }: World, { env, rayJob = "{}" }: WorkerSettings): RankEnvironment {
  return {
    defaults: {
      RAY_JOB_CONFIG_JSON_ENV_VAR: rayJob,
      RAY_OVERRIDE_JOB_RUNTIME_ENV: "1",
      // What is to be left out has been.
      RAY_RUNTIME_ENV_IGNORE_GITIGNORE: "1",
      PYTHONUNBUFFERED: "1",
    },
    shared: { MUSTER_RUN_ID: runId, ...env },
  };
}

function launchEnvelope(world: World, member: Member, settings: WorkerSettings): Envelope {
  const worker = {
    host: member.host,
    ranks: range(member.devices.length, member.firstRank),
    // As the mask numbers them.
    local_devices: range(member.devices.length),
    nccl_socket_ifname: (member.link.routed ? undefined : settings.interfaceName) ?? member.link.name,
    path: settings.path,
    arch: settings.arch,
    data_path: settings.dataPath,
  };
  const controller = settings.tunnel ? { ...world.controller, host: "127.0.0.1" } : world.controller;
  const envelope = envelopeFor(controller, worker, { worldSize: world.size, workers: world.workers });
  return { ...envelope, worker: { ...envelope.worker, gpu_ram_share: settings.gpuRamShare } };
}
