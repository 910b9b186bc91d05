import { z } from "zod";
import { LIMITS } from "./limits";
import { interfaceName, localDevices } from "./topology";
import { environment, hinted, integer, oneOf, port, remotePath, singleLine, sshTarget, sshUser } from "./values";

const login = {
  ssh_user: sshUser.optional(),
  ssh_private_key: singleLine.optional(),
  ssh_proxy_command: singleLine.optional(),
  ssh_port: port.optional(),
};

const override = hinted(z.object(login), { lenient: true });

const auth = hinted(
  z.object({ ...login, overrides: hinted(z.map(z.string(), override), { lenient: true }).optional() }),
  {
    lenient: true,
  },
);

const workerCount = integer(0, LIMITS.workers, { needsValue: true });

const nodeType = hinted(
  z.object({
    num_workers: workerCount.optional(),
    max_workers: workerCount.optional(),
    min_workers: workerCount.optional(),
    compatible_ips: z.array(sshTarget).default([]),
    balance_level: oneOf("cluster", "worker").default("cluster"),
    local_devices: localDevices.optional(),
    nccl_socket_ifname: interfaceName.optional(),
    path: remotePath.default("~"),
    data_path: remotePath.optional(),
    env: environment.default({}),
  }),
  { lenient: true },
);

/** The top-level keys of CHIA's dialect. */
export const chiaShape = {
  cluster_name: singleLine.default("default"),
  auth: auth.default({}),
  available_node_types: hinted(z.map(z.string(), nodeType), { lenient: true }).optional(),
};

export type Auth = z.output<typeof auth>;
export type NodeTypeKeys = z.output<typeof nodeType>;
