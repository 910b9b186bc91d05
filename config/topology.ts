import { z } from "zod";
import { LIMITS } from "./limits";
import {
  amount,
  environment,
  flag,
  hinted,
  hostName,
  integer,
  matching,
  oneOf,
  port,
  remotePath,
  rootPath,
  seconds,
  singleLine,
  size,
  sshUser,
  text,
} from "./values";

/**
 * Which devices carry a worker's ranks: all of its GPUs, the listed ones, any N, or N ranks with no GPU.
 * `auto` is `all`, or one rank with no GPU on a host that has none.
 */
export type LocalDevices = "all" | "auto" | number[] | GpuWish | { cpu: number };

export interface GpuWish {
  gpu: number;
  /** A part of the driver's name for them, in any case. */
  model?: string;
  /** The least that each must have, in bytes. */
  memory?: number;
}

/** When a run's window for workers closes, and whom it admits. */
export interface ClusterJoin {
  min_rank_start?: number;
  join_timeout?: number;
  target_ranks?: number;
  max_join_timeout?: number;
  open_admission?: boolean;
  discovery?: boolean;
  token?: string;
  tunnel_only?: boolean;
  start?: "auto" | "manual" | "hybrid";
}

/** The machine that publishes. It holds no rank. */
export interface ClusterController {
  host: string;
  /** @default 1337 */
  port?: number;
  path: string;
  docker?: string;
  arch?: string;
  data_path?: string;
  join?: ClusterJoin;
}

export interface ClusterSsh {
  /** @default the worker's `host` */
  target?: string;
  port?: number;
  user?: string;
  identity_file?: string;
  /** Each is one `-o` for ssh. */
  options?: string[];
}

/** A host that carries ranks. */
export interface ClusterWorker {
  host: string;
  /** Filled in from probed device counts, never by the user. */
  ranks: number[];
  local_devices: LocalDevices;
  nccl_socket_ifname: string;
  path: string;
  ssh?: ClusterSsh;
  tunnel?: boolean;
  arch?: string;
  data_path?: string;
  gpu_ram_share?: number;
  docker?: string;
  /** Wins over the cluster's `env`, name by name. */
  env?: Record<string, string>;
}

/** floDl's `cluster:` block, under floDl's own key names. */
export interface Topology {
  controller: ClusterController;
  workers: ClusterWorker[];
  env?: Record<string, string>;
  gpu_ram_share?: number;
}

const rankCount = integer(1, LIMITS.ranksPerWorker);

// A bare 40 is meant as GiB, and would be bytes.
const gpuMemory = size.refine((bytes) => bytes >= 1024 ** 2);

export const localDevices: z.ZodType<LocalDevices> = hinted(
  z.union([
    z.literal(["all", "auto"]),
    z.array(integer(0, 255)),
    z.strictObject({ gpu: rankCount, model: singleLine.optional(), memory: gpuMemory.optional() }),
    z.strictObject({ cpu: rankCount }),
  ]),
  {
    expects:
      "all, a list of GPU numbers such as [0, 1], {gpu: N} or {cpu: N}, with N from 1 to 256, or auto; {gpu: N} may also have a model and a memory with its unit, as in {gpu: 2, model: A100, memory: 40GiB}",
    needsValue: true,
  },
);

export const interfaceName = matching(/^[^\p{Cc}]*$/u, 'a network interface such as eth0, or "" on a single worker');

const ranksTotal = integer(1, LIMITS.workers * LIMITS.ranksPerWorker);

const join = z.object({
  min_rank_start: ranksTotal.optional(),
  join_timeout: seconds.optional(),
  target_ranks: ranksTotal.optional(),
  max_join_timeout: seconds.optional(),
  open_admission: flag.optional(),
  discovery: flag.optional(),
  token: matching(/^[\da-f]{32}$/i, "32 hex digits, as `openssl rand -hex 16` prints", { secret: true }).optional(),
  tunnel_only: flag.optional(),
  start: oneOf(["auto", "manual", "hybrid"]).optional(),
});

const NO_RANKS = "the controller holds no rank; list this machine under workers as well";

const controller = hinted(
  z.object({
    host: singleLine,
    port: port.optional(),
    path: remotePath,
    docker: text.optional(),
    arch: singleLine.optional(),
    data_path: remotePath.optional(),
    join: join.optional(),
  }),
  { advice: { ranks: NO_RANKS, local_devices: NO_RANKS, ssh: NO_RANKS, env: "move it to cluster.env" } },
);

const ssh = z.object({
  target: hostName.optional(),
  port: port.optional(),
  user: sshUser.optional(),
  identity_file: singleLine.optional(),
  options: z.array(matching(/^[A-Za-z]\w*[= ][^\p{Cc}]+$/u, "an ssh option such as ProxyJump=gate")).optional(),
});

const worker = hinted(
  z.object({
    host: singleLine,
    ranks: hinted(z.tuple([]), { expects: "no ranks at all: they follow from local_devices" }).default([]),
    local_devices: localDevices,
    nccl_socket_ifname: interfaceName,
    path: rootPath,
    ssh: ssh.optional(),
    tunnel: flag.optional(),
    arch: singleLine.optional(),
    data_path: remotePath.optional(),
    gpu_ram_share: amount.optional(),
    docker: text.optional(),
    env: environment.optional(),
  }),
  {
    advice: {
      name: "rename it to host",
      ...Object.fromEntries(Object.keys(ssh.shape).map((key) => [`ssh_${key}`, `write ssh: {${key}: ...}`])),
    },
  },
);

export const topologySchema: z.ZodType<Topology> = hinted(
  z.object({ controller, workers: z.array(worker), env: environment.optional(), gpu_ram_share: amount.optional() }),
  {
    advice: {
      master_addr: "write controller: {host: ...}",
      master_port: "write controller: {port: ...}",
      hosts: "rename it to workers",
    },
  },
);
