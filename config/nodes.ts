import { countOf, type DockerKeys } from "./chia";
import { placeOf, type MapNode, type Path } from "./document";
import type { FileKeys, RayFileKeys } from "./file";
import type { Container, Head, Hook, Mount, NodeSetup, WorkerGroup } from "./groups";
import { resolveLocalPath, type MergedDocument } from "./overlay";
import { formatPath } from "./reader";

export interface Nodes {
  readonly head?: Head;
  /** In file order. */
  readonly groups: readonly WorkerGroup[];
  readonly joiner?: WorkerGroup;
}

/** A file's keys, with the document that they were read from. */
export interface Keyed<Keys> {
  readonly keys: Keys;
  readonly root: MapNode;
  readonly folder: string;
  readonly moved?: MergedDocument["moved"];
}

export function hooksAt(path: Path, commands: readonly string[]): Hook[] {
  return commands
    .map((typed, index) => ({ key: formatPath([...path, index]), typed }))
    .filter(({ typed }) => typed.trim() !== "");
}

type HookKey = { [Key in keyof FileKeys]-?: Key extends `${string}_commands` ? Key : never }[keyof FileKeys];

function topHooks(keys: FileKeys, ...names: HookKey[]): Hook[] {
  return names.flatMap((name) => hooksAt([name], keys[name]));
}

function mountsOf({ keys, root, folder, moved }: Keyed<FileKeys>, contentsOnly: boolean): Mount[] {
  const copies = new Map(Object.entries(moved?.mounts ?? {}));
  return [...(keys.file_mounts ?? [])].map(([typed, from]) => {
    const to = typed.replace(/^\$HOME(?=\/|$)/, "~");
    return {
      from: resolveLocalPath(folder, copies.get(to) ?? from),
      contentsOnly: contentsOnly || /(^|\/)\.{0,2}$/.test(from),
      to,
      place: placeOf(root, ["file_mounts", typed]),
    };
  });
}

function containerOf(
  root: MapNode,
  path: Path,
  docker: DockerKeys | undefined,
  defaultName: string,
): Container | undefined {
  if (!docker?.image) return undefined;
  return {
    image: docker.image,
    name: docker.container_name || defaultName,
    pull: docker.pull_before_run,
    pullSeconds: docker.pull_timeout,
    options: docker.run_options,
    setup: hooksAt([...path, "run_setup_commands"], docker.run_setup_commands),
    place: placeOf(root, [...path, "container_name"]),
  };
}

/** What every node gets, whatever its role. */
function common(file: Keyed<FileKeys>, shell: NodeSetup["shell"]): NodeSetup {
  const init = topHooks(file.keys, "initialization_commands");
  const setup = topHooks(file.keys, "setup_commands");
  return {
    shell,
    init,
    mounts: mountsOf(file, shell === "ray"),
    activate: [],
    setup,
    start: [],
    teardown: [],
    resources: {},
  };
}

function headOf({ keys, root }: Keyed<FileKeys>, base: NodeSetup): Head | undefined {
  const host = keys.provider.head_ip;
  const setup = {
    ...base,
    activate: topHooks(keys, "head_env_commands"),
    setup: topHooks(keys, "setup_commands", "head_setup_commands"),
    start: topHooks(keys, "head_start_ray_commands"),
    teardown: topHooks(keys, "head_teardown_commands"),
  };
  return host === undefined ? undefined : { host, setup, place: placeOf(root, ["provider", "head_ip"]) };
}

export function chiaNodes(file: Keyed<FileKeys>): Nodes {
  const { keys, root } = file;
  const base = common(file, "chia");
  const typed = [...(keys.available_node_types ?? [])].map(([type, own]): WorkerGroup => {
    const path = ["available_node_types", type];
    return {
      type,
      place: placeOf(root, path),
      count: countOf(own),
      pool: [...new Set(own.compatible_ips)],
      balance: own.balance_level,
      devices: own.local_devices,
      interfaceName: own.nccl_socket_ifname?.trim() || undefined,
      path: own.path,
      dataPath: own.data_path,
      env: { ...keys.env, ...keys.cluster?.env, ...own.env },
      setup: {
        ...base,
        container: containerOf(
          root,
          own.docker ? [...path, "docker"] : ["docker"],
          own.docker ?? keys.docker,
          "chia_container",
        ),
        activate: hooksAt([...path, "worker_env_commands"], own.worker_env_commands),
        setup: [...base.setup, ...hooksAt([...path, "worker_setup_commands"], own.worker_setup_commands)],
        start: topHooks(keys, "worker_start_ray_commands"),
        resources: own.resources,
      },
    };
  });
  const order = [...root.entries.keys()];
  const listed = listedGroups(file, base);
  const listedFirst = order.indexOf("cluster") < order.indexOf("available_node_types");
  return {
    head: headOf(file, base),
    groups: listedFirst ? [...listed, ...typed] : [...typed, ...listed],
    joiner: joinerGroup(file, { ...base, container: containerOf(root, ["docker"], keys.docker, "chia_container") }),
  };
}

/** Ray's launcher has one kind of worker, one to a host, and puts the head in a container too. */
export function rayLauncherNodes(file: Keyed<RayFileKeys>): Nodes {
  const { keys, root } = file;
  const { docker } = keys;
  const base = common(file, "ray");
  const container = (role: "head" | "worker"): Container | undefined => {
    const own = docker && {
      ...docker,
      image: docker[`${role}_image`] || docker.image,
      run_options: [...docker.run_options, ...docker[`${role}_run_options`]],
    };
    const made = containerOf(root, ["docker"], own, "ray_container");
    return made && { ...made, detectRuntime: !docker?.disable_automatic_runtime_detection, podman: docker?.use_podman };
  };
  const pool = [...new Set(keys.provider.worker_ips)].filter((host) => host !== keys.provider.head_ip);
  const workers: WorkerGroup = {
    type: "worker",
    place: placeOf(root, ["provider", "worker_ips"]),
    count: Math.min(keys.max_workers ?? pool.length, pool.length),
    pool,
    balance: "worker",
    path: "~",
    env: keys.env,
    setup: {
      ...base,
      container: container("worker"),
      setup: [...base.setup, ...hooksAt(["worker_setup_commands"], keys.worker_setup_commands)],
      start: topHooks(keys, "worker_start_ray_commands"),
    },
  };
  const head = headOf(file, { ...base, container: container("head") });
  return {
    head: head && { ...head, externalAddress: keys.provider.external_head_ip },
    groups: [workers, ...listedGroups(file, base)],
    joiner: joinerGroup(file, { ...base, container: container("worker") }),
  };
}

/** floDl's workers get the hooks that are for every node, and neither Ray nor a container. */
function listedGroups({ keys: { cluster, env }, root }: Keyed<FileKeys>, setup: NodeSetup): WorkerGroup[] {
  return (cluster?.workers ?? []).map((worker, listedAt) => ({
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
    setup,
  }));
}

/** A joiner gets what the file has for every node. Its devices and paths are its own to say. */
function joinerGroup({ keys: { cluster, env }, root }: Keyed<FileKeys>, setup: NodeSetup): WorkerGroup | undefined {
  if (!cluster?.controller.join?.discovery) return undefined;
  return {
    type: "joined",
    place: placeOf(root, ["cluster", "controller", "join"]),
    count: 1,
    pool: [],
    balance: "cluster",
    path: "~",
    gpuRamShare: cluster.gpu_ram_share,
    env: { ...env, ...cluster.env },
    setup,
  };
}
