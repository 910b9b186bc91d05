import * as path from "node:path";
import type { Auth } from "./chia";
import { parseDocument, placeOf, type MapNode } from "./document";
import { fileSchema, type FileKeys } from "./file";
import { idleKeyFaults, keyFaults, unsupportedFaults, wholeFileFaults, workerCount } from "./file-rules";
import type { ClusterModel, Login, WorkerGroup } from "./model";
import { readMerged, resolveLocalPath, type MergedDocument } from "./overlay";
import { InputError, problemAt, type Problem } from "./problems";
import { formatPath, Reader } from "./reader";
import type { ClusterSsh } from "./topology";
import type { Fault } from "./topology-rules";
import { Variables, type Values } from "./variables";

export interface LoadOptions {
  /**
   * Values for `${NAME}`, and `FDL_ENV`.
   * @default process.env
   */
  readonly variables?: Values;
}

/** @throws InputError with every problem that the file has. */
export function loadFile(file: string, { variables = process.env }: LoadOptions = {}): ClusterModel {
  return toModel(readMerged(file, variables.FDL_ENV), file, new Variables(variables));
}

/** As `loadFile`, for text that stands for `file`. It follows no overlay. */
export function loadText(text: string, file: string, { variables = process.env }: LoadOptions = {}): ClusterModel {
  return toModel({ root: parseDocument(text, file), files: [] }, file, new Variables(variables));
}

/** Refuses a file that plans but cannot be brought up. */
export function assertDeployable(model: ClusterModel, { preview }: { preview: boolean }): void {
  const problems = [...model.unsupported, ...(preview ? [] : model.unsetInEnv)];
  if (problems.length > 0) throw new InputError(problems);
}

function toModel({ root, files }: MergedDocument, file: string, variables: Variables): ClusterModel {
  const locate = (faults: readonly Fault[]): Problem[] =>
    faults.map((f) => problemAt(placeOf(root, f.path), `${formatPath(f.path)} ${f.message}`.trimStart(), f.fix));
  const reader = new Reader(variables);
  const salvaged = reader.read(fileSchema, root);
  const keys = salvaged as FileKeys;
  const errors = [...reader.errors, ...locate(keyFaults(salvaged))];
  if (errors.length === 0) errors.push(...locate(wholeFileFaults(keys)));
  // An ignored key is often the cause of an error.
  if (errors.length > 0) throw new InputError([...errors, ...reader.warnings]);

  const folder = path.dirname(path.resolve(file));
  const groups = groupsOf(keys, root);
  return {
    name: keys.cluster_name,
    folder,
    files,
    groups,
    logins: loginsOf(keys, groups, folder),
    topology: keys.cluster,
    publish: keys.publish && { ...keys.publish, place: placeOf(root, ["publish", "source"]) },
    run: keys.run,
    variables,
    warnings: [...reader.warnings, ...locate(idleKeyFaults(keys))],
    unsupported: locate(unsupportedFaults(keys)),
    unsetInEnv: reader.unsetInEnv,
  };
}

function groupsOf({ available_node_types, cluster, env }: FileKeys, root: MapNode): WorkerGroup[] {
  const typed = [...(available_node_types ?? [])].map(([type, keys]): WorkerGroup => ({
    type,
    place: placeOf(root, ["available_node_types", type]),
    count: workerCount(keys),
    pool: [...new Set(keys.compatible_ips)],
    balance: keys.balance_level,
    devices: keys.local_devices,
    interfaceName: keys.nccl_socket_ifname?.trim() || undefined,
    path: keys.path,
    dataPath: keys.data_path,
    env: { ...env, ...cluster?.env, ...keys.env },
  }));
  const listed = (cluster?.workers ?? []).map((worker, listedAt): WorkerGroup => ({
    type: "cluster",
    listedAt,
    place: placeOf(root, ["cluster", "workers", listedAt]),
    count: 1,
    pool: [worker.host],
    balance: "cluster",
    devices: worker.local_devices,
    interfaceName: worker.nccl_socket_ifname.trim() || undefined,
    path: worker.path,
    dataPath: worker.data_path,
    arch: worker.arch,
    tunnel: worker.tunnel,
    gpuRamShare: worker.gpu_ram_share ?? cluster?.gpu_ram_share,
    env: { ...env, ...cluster?.env, ...worker.env },
  }));
  const order = [...root.entries.keys()];
  return order.indexOf("cluster") < order.indexOf("available_node_types")
    ? [...listed, ...typed]
    : [...typed, ...listed];
}

function loginsOf({ auth, cluster }: FileKeys, groups: readonly WorkerGroup[], folder: string): Map<string, Login> {
  const listed = new Map(cluster?.workers.map((worker) => [worker.host, worker.ssh]));
  const hosts = new Set(groups.flatMap((group) => group.pool));
  return new Map([...hosts].map((host) => [host, loginOf(host, auth, listed.get(host), folder)]));
}

/** A worker's own `ssh` block wins over the host's override, which wins over `auth`. */
function loginOf(host: string, auth: Auth, ssh: ClusterSsh | undefined, folder: string): Login {
  const keys = { ...auth, ...auth.overrides?.get(host) };
  const identity = ssh?.identity_file ?? keys.ssh_private_key;
  return {
    target: ssh?.target ?? host,
    user: (ssh?.user ?? keys.ssh_user) || undefined,
    port: ssh?.port ?? keys.ssh_port,
    // A key under ~ keeps that spelling, so that the stack can be destroyed from another account.
    identityFile: identity === undefined || identity.startsWith("~/") ? identity : resolveLocalPath(folder, identity),
    options: [...(ssh?.options ?? []), ...(keys.ssh_proxy_command ? [`ProxyCommand=${keys.ssh_proxy_command}`] : [])],
  };
}
