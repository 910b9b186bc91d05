import { z } from "zod";
import { awsSchema } from "./aws";
import { gcpSchema } from "./gcp";
import { LIMITS } from "./limits";
import { interfaceName, localDevices } from "./topology";
import { hostTunnel, tunnelDefaults } from "./tunnel";
import {
  environment,
  flag,
  hinted,
  hooks,
  hostName,
  integer,
  matching,
  oneOf,
  port,
  remotePath,
  rootPath,
  seconds,
  singleLine,
  sshUser,
  unread,
  wholeAmount,
} from "./values";

function lenient<S extends z.ZodType>(schema: S, advice?: Record<string, string>): S {
  return hinted(schema, { lenient: true, advice });
}

const login = {
  ssh_user: sshUser.optional(),
  ssh_private_key: singleLine.optional(),
  ssh_proxy_command: singleLine.optional(),
  ssh_port: port.optional(),
  ssh_forward_agent: flag.optional(),
};

const override = lenient(
  z.object({ ...login, tunnel: hostTunnel.optional(), tailnet: unread, manage_tailscale: unread }),
);
const overrides = hinted(z.map(z.string(), override.prefault({})), { lenient: true, expandKeys: true });
const auth = lenient(z.object({ ...login, overrides: overrides.optional() }));

export const image = matching(/^(\w[\w.:/@+-]*)?$/, "an image such as registry.example/team/image:tag");

export const dockerShape = {
  image: image.optional(),
  container_name: matching(/^([A-Za-z0-9][\w.-]*)?$/, 'a name made of letters, digits, "_", "." and "-"').optional(),
  pull_before_run: flag.default(true),
  pull_timeout: seconds.default(600),
  run_options: hooks,
  run_setup_commands: hooks,
};

const docker = lenient(z.object(dockerShape));
const ONLY_DOCKER = "rename it to docker, the only container block; as it is, there is no container";
export const CONTAINER_ADVICE = { podman: ONLY_DOCKER, singularity: ONLY_DOCKER, apptainer: ONLY_DOCKER };

export const workerCount = integer(0, LIMITS.workers, { needsValue: true });

export const nodeType = lenient(
  z.object({
    resources: lenient(z.record(z.string(), wholeAmount)).default({}),
    num_workers: workerCount.optional(),
    max_workers: workerCount.optional(),
    min_workers: workerCount.optional(),
    compatible_ips: z.array(hostName).default([]),
    worker_env_commands: hooks,
    worker_setup_commands: hooks,
    docker: docker.optional(),
    balance_level: oneOf(["cluster", "worker"], { lenient: true }).default("cluster"),
    local_devices: localDevices.optional(),
    nccl_socket_ifname: interfaceName.optional(),
    path: rootPath.default("~"),
    data_path: remotePath.optional(),
    env: environment.default({}),
  }),
  CONTAINER_ADVICE,
);

export const providerShape = { head_ip: hostName.optional(), type: singleLine.optional() };

/** The top-level keys of CHIA's dialect. */
export const chiaShape = {
  cluster_name: singleLine.default("default"),
  provider: lenient(z.object(providerShape), {
    worker_ips: "remove it; each node type's compatible_ips gives the hosts",
  }).prefault({}),
  auth: auth.default({}),
  available_node_types: lenient(z.map(z.string(), nodeType)).optional(),
  docker: docker.optional(),
  initialization_commands: hooks,
  setup_commands: hooks,
  head_env_commands: hooks,
  head_setup_commands: hooks,
  head_teardown_commands: hooks,
  head_start_ray_commands: hooks,
  worker_start_ray_commands: hooks,
  file_mounts: hinted(z.map(z.string(), singleLine), { lenient: true, expandKeys: true }).optional(),
  rsync_exclude: z.array(singleLine).default([]),
  rsync_filter: z.array(singleLine).default([]),
  scoped_teardown: flag.default(true),
  aws_nodes: awsSchema.optional(),
  gcp_nodes: gcpSchema.optional(),
  tunnel_defaults: tunnelDefaults.optional(),
  aws_tunnel_defaults: tunnelDefaults.optional(),
  tailnet: unread,
  connection: oneOf(["tunnel", "vpc", "ts_user"]).optional(),
  // But for aws.vpc_id, these are for CHIA's FireSim commands.
  aws: unread,
  firesim: unread,
};

export type Auth = z.output<typeof auth>;
export type DockerKeys = z.output<typeof docker>;
export type NodeTypeKeys = z.output<typeof nodeType>;

export function countOf(type: Partial<Pick<NodeTypeKeys, "num_workers" | "max_workers" | "min_workers">>): number {
  return type.num_workers ?? type.max_workers ?? type.min_workers ?? 1;
}
