import type { Auth } from "./chia";
import type { FileKeys } from "./file";
import type { Machine } from "./machines";
import type { Login } from "./model";
import type { Keyed, Nodes } from "./nodes";
import { resolveLocalPath } from "./overlay";
import type { ClusterSsh } from "./topology";

/** How to log in to every host that the file names. */
export function loginsOf(
  { keys, folder }: Keyed<FileKeys>,
  { head, groups }: Nodes,
  machines: ReadonlyMap<string, Machine>,
): Map<string, Login> {
  const listed = new Map(keys.cluster?.workers.map((worker) => [worker.host, worker.ssh]));
  const users = [...groups, ...(head ? [{ pool: [head.host], setup: head.setup }] : [])];
  const mountAgent = users.filter(({ setup }) =>
    setup.container?.options.some((option) => option.includes("SSH_AUTH_SOCK")),
  );
  const needAgent = new Set(mountAgent.flatMap(({ pool }) => pool));
  const hosts = new Set([...users.flatMap(({ pool }) => pool), ...machines.keys()]);
  const logins = new Map(
    [...hosts].map((host) => [
      host,
      loginOf(host, authOf(host, keys.auth, machines.get(host)), listed.get(host), folder, needAgent.has(host)),
    ]),
  );
  for (const [name, { login }] of keys.slurm_nodes ?? [])
    if (groups.some(({ nodes, pool }) => nodes && pool.includes(name)))
      logins.set(name, loginOf(login, authOf(login, keys.auth, undefined), undefined, folder, false));
  const ofHead = head && logins.get(head.host);
  if (!ofHead || head.externalAddress === undefined) return logins;
  const via = { ...ofHead, target: head.externalAddress };
  for (const host of groups.flatMap(({ pool, listedAt }) => (listedAt === undefined ? pool : []))) {
    const login = logins.get(host);
    const hasOwnRoute = keys.auth.overrides?.get(host)?.ssh_proxy_command !== undefined;
    if (login && !hasOwnRoute) logins.set(host, { ...login, options: [], via });
  }
  return logins.set(head.host, via);
}

/** A host's override wins over its cloud type, which wins over `auth`. A new VM listens on port 22, whatever the rest do. */
function authOf(host: string, auth: Auth, machine: Machine | undefined): Auth {
  const ofType = machine && {
    ssh_user: machine.keys.ssh_user || auth.ssh_user,
    ssh_private_key: machine.keys.ssh_private_key ?? auth.ssh_private_key,
    ssh_port: undefined,
    ...auth.overrides?.get(machine.name),
  };
  return { ...auth, ...ofType, ...auth.overrides?.get(host) };
}

/** A worker's own `ssh` block wins over all of that. */
function loginOf(host: string, keys: Auth, ssh: ClusterSsh | undefined, folder: string, needsAgent: boolean): Login {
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
