import type { Auth } from "./chia";
import type { FileKeys } from "./file";
import type { Login } from "./model";
import type { Keyed, Nodes } from "./nodes";
import { resolveLocalPath } from "./overlay";
import type { ClusterSsh } from "./topology";

/** How to log in to every host that the file names. */
export function loginsOf({ keys, folder }: Keyed<FileKeys>, { head, groups }: Nodes): Map<string, Login> {
  const listed = new Map(keys.cluster?.workers.map((worker) => [worker.host, worker.ssh]));
  const users = [...groups, ...(head ? [{ pool: [head.host], setup: head.setup }] : [])];
  const mountAgent = users.filter(({ setup }) =>
    setup.container?.options.some((option) => option.includes("SSH_AUTH_SOCK")),
  );
  const needAgent = new Set(mountAgent.flatMap(({ pool }) => pool));
  const hosts = new Set(users.flatMap(({ pool }) => pool));
  return new Map(
    [...hosts].map((host) => [host, loginOf(host, keys.auth, listed.get(host), folder, needAgent.has(host))]),
  );
}

/** A worker's own `ssh` block wins over the host's override, which wins over `auth`. */
function loginOf(host: string, auth: Auth, ssh: ClusterSsh | undefined, folder: string, needsAgent: boolean): Login {
  const keys = { ...auth, ...auth.overrides?.get(host) };
  const identity = ssh?.identity_file ?? keys.ssh_private_key;
  return {
    target: ssh?.target ?? host,
    user: (ssh?.user ?? keys.ssh_user) || undefined,
    port: ssh?.port ?? keys.ssh_port,
    // A key under ~ keeps that spelling, so that the stack can be destroyed from another account.
    identityFile: identity === undefined || identity.startsWith("~/") ? identity : resolveLocalPath(folder, identity),
    options: [...(ssh?.options ?? []), ...(keys.ssh_proxy_command ? [`ProxyCommand=${keys.ssh_proxy_command}`] : [])],
    forwardAgent: keys.ssh_forward_agent ?? needsAgent,
  };
}
