import { range } from "./collections";
import { encodeEnvelope, envelopeFor, type Envelope } from "./envelope";
import type { Member } from "./layout";

/** What the whole run shares. */
export interface World {
  readonly runId: string;
  readonly size: number;
  readonly workers: number;
  readonly masterAddress: string;
  readonly masterPort: number;
  readonly controller: Envelope["controller"];
  readonly maxRestarts: number;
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
}

export interface RankEnvironment {
  /** Set unless the worker's login or hooks have set them. */
  readonly defaults: Record<string, string>;
  /** Set for all of the worker's ranks. The host adds those that differ by rank or by attempt, and its own paths. */
  readonly shared: Record<string, string>;
}

/** An interface that the file names, or that leads to the tunnels, is `forced` on the login. */
export function socketVariables(
  { link }: Member,
  settings: WorkerSettings,
): Record<"defaults" | "forced", Record<string, string>> {
  // NCCL takes a bare name as a prefix, so that eth1 would also mean eth10.
  const exact = `=${link.name}`;
  const named = link.routed ? exact : settings.interfaceName;
  const sockets = { NCCL_SOCKET_IFNAME: named ?? exact, GLOO_SOCKET_IFNAME: link.name };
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
  const mask = member.vendor === "cpu" ? "" : member.devices.join(",");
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
      CUDA_DEVICE_ORDER: "PCI_BUS_ID",
      CUDA_VISIBLE_DEVICES: mask,
      HIP_VISIBLE_DEVICES: mask,
      FLODL_HOST_NAME: member.host,
      FLODL_INTERNAL_CLUSTER_JSON: encodeEnvelope(launchEnvelope(world, member, settings)),
      MUSTER_RUN_ID: world.runId,
      ...forced,
      ...settings.env,
    },
  };
}

function launchEnvelope(world: World, member: Member, settings: WorkerSettings): Envelope {
  const worker = {
    host: member.host,
    ranks: range(member.devices.length, member.firstRank),
    local_devices: [...member.devices],
    nccl_socket_ifname: (member.link.routed ? undefined : settings.interfaceName) ?? member.link.name,
    path: settings.path,
    arch: settings.arch,
    data_path: settings.dataPath,
  };
  const controller = settings.tunnel ? { ...world.controller, host: "127.0.0.1" } : world.controller;
  const envelope = envelopeFor(controller, worker, { worldSize: world.size, workers: world.workers });
  return { ...envelope, worker: { ...envelope.worker, gpu_ram_share: settings.gpuRamShare } };
}
