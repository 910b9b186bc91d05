import { countOf, PLACEHOLDER, type DockerKeys, type NodeTypeKeys } from "./chia";
import { nodeAt, type MapNode, type Path } from "./document";
import type { FileKeys } from "./file";
import { LIMITS } from "./limits";
import type { Keyed, Nodes } from "./nodes";
import type { Salvaged } from "./reader";
import { deviceFaults, envFaults, fault, topologyFaults, under, type Fault } from "./topology-rules";
import { remotePath } from "./values";
import type { Variables } from "./variables";

/** Rules across keys that hold whatever else is wrong with the file. */
export function keyFaults(file: Salvaged<FileKeys>, root: MapNode, variables: Variables): Fault[] {
  const placeholders = (path: Path, host: string | undefined): Fault[] =>
    placeholderFaults(path, host, root, variables);
  return [
    ...under(["cluster"], file.cluster ? topologyFaults(file.cluster) : []),
    ...under(["env"], envFaults(file.env)),
    ...placeholders(["provider", "head_ip"], file.provider?.head_ip),
    ...[...(file.available_node_types ?? [])].flatMap(([name, type = {}]) =>
      under(
        ["available_node_types", name],
        [
          ...nodeTypeFaults(type),
          ...(type.compatible_ips ?? []).flatMap((host, index) => placeholders(["compatible_ips", index], host)),
        ],
      ),
    ),
    ...[...(file.file_mounts?.keys() ?? [])].flatMap((to) =>
      fault(
        !remotePath.safeParse(to).success,
        ["file_mounts", to],
        "is not a path on a host",
        "write one that is absolute or starts with ~/",
      ),
    ),
  ];
}

function nodeTypeFaults(type: Salvaged<NodeTypeKeys>): Fault[] {
  return [
    ...fault(
      countOf(type) > 0 && type.compatible_ips?.length === 0,
      ["compatible_ips"],
      "names no host",
      "list the hosts that may run this type, or set num_workers: 0",
    ),
    ...under(["local_devices"], deviceFaults(type.local_devices)),
    ...under(["env"], envFaults(type.env)),
  ];
}

function placeholderFaults(path: Path, host: string | undefined, root: MapNode, variables: Variables): Fault[] {
  const [, type, index] = PLACEHOLDER.exec(host ?? "") ?? [];
  if (type === undefined) return [];
  const count = nodeAt(root, ["gcp_nodes", type, "count"]) ?? nodeAt(root, ["aws_nodes", type, "count"]);
  const nodes = count?.kind === "scalar" ? Number(variables.expand(count.text).text) : 0;
  const message = `is ${String(host)}, but aws_nodes and gcp_nodes declare ${nodes} of type ${type}`;
  return fault(!(Number(index) < nodes), path, message, "correct the type or its count; the first node is 0");
}

/** Rules about what is missing, which would only echo other errors if there were any. */
export function wholeFileFaults({ keys }: Keyed<FileKeys>, { head, groups }: Nodes, isRayFile: boolean): Fault[] {
  const used = groups.filter((group) => group.count > 0);
  const workers = used.reduce((sum, group) => sum + group.count, 0);
  const hasRanks = keys.cluster !== undefined || used.some((group) => group.devices);
  const needsHead = (["head_start_ray_commands", "head_setup_commands", "worker_start_ray_commands"] as const).find(
    (key) => keys[key].length > 0,
  );
  const imageless = (path: Path, docker: DockerKeys | undefined): Fault[] =>
    fault(!isRayFile && docker && !docker.image, path, "has no image", "name one, or remove the block");
  return [
    ...fault(
      !head && needsHead,
      ["provider", "head_ip"],
      `is missing, and ${String(needsHead)} needs a head`,
      "name the head's host",
    ),
    ...fault(
      !head && workers === 0 && !keys.cluster,
      [],
      "the file declares no machine",
      "add available_node_types or cluster",
    ),
    ...fault(
      workers > LIMITS.workers,
      [],
      `the file declares ${workers} workers`,
      `stay within the limit of ${LIMITS.workers}`,
    ),
    ...fault(keys.publish && !hasRanks, ["publish"], "has no rank to run on", "give a node type local_devices"),
    ...imageless(["docker"], keys.docker),
    ...used.flatMap(({ type }) =>
      imageless(["available_node_types", type, "docker"], keys.available_node_types?.get(type)?.docker),
    ),
  ];
}

/** Keys that are read and planned, and that `up` cannot honour. */
export function unsupportedFaults({ keys, root }: Keyed<FileKeys>): Fault[] {
  const { cluster, run } = keys;
  const join = cluster?.controller.join;
  const joinAt = ["cluster", "controller", "join"];
  const NOT = "is not supported by this release";
  const ONE_NETWORK = "put the hosts on one network, such as a VPN, and list them by their addresses there";
  const TAILSCALE = "run Tailscale itself on each host, list the hosts by their tailnet names, and remove this key";
  const isOn = (path: Path): boolean => {
    const node = nodeAt(root, path);
    return node?.kind === "map" || (node?.kind === "scalar" && /^(true|yes|on)$/i.test(node.text));
  };
  return [
    ...fault(keys.tailnet, ["tailnet"], NOT, TAILSCALE),
    ...(["aws_nodes", "gcp_nodes"] as const).flatMap((key) =>
      fault(keys[key], [key], NOT, `start the machines yourself, ${ONE_NETWORK}`),
    ),
    ...[...(keys.auth.overrides?.keys() ?? [])].flatMap((host) => {
      const at = (key: string): Path => ["auth", "overrides", host, key];
      return [
        ...fault(isOn(at("tunnel")), at("tunnel"), NOT, ONE_NETWORK),
        ...fault(isOn(at("tailnet")), at("tailnet"), NOT, TAILSCALE),
      ];
    }),
    ...fault(join?.discovery, [...joinAt, "discovery"], NOT, "list every host under cluster.workers"),
    ...fault(join?.start === "manual", [...joinAt, "start"], `manual ${NOT}`, "remove it; up starts the run"),
    ...(cluster?.workers ?? []).flatMap(({ tunnel }, index) =>
      fault(tunnel, ["cluster", "workers", index, "tunnel"], NOT, ONE_NETWORK),
    ),
    ...fault(run.launcher === "flodl", ["run", "launcher"], `flodl ${NOT}`, "start floDl programs with fdl"),
    ...fault(run.max_restarts > 0, ["run", "max_restarts"], NOT, "remove it, and restart with `muster up --rerun`"),
    ...fault(run.collect.length > 0, ["run", "collect"], NOT, "remove it, and write results outside muster's folder"),
  ];
}

/** Keys that are accepted and have no effect. */
export function idleKeyFaults(
  { keys }: Keyed<FileKeys>,
  { groups }: Nodes,
  hosts: ReadonlyMap<string, unknown>,
): Fault[] {
  const type = keys.provider.type ?? "local";
  const strangers = [...(keys.auth.overrides?.keys() ?? [])].filter((host) => !hosts.has(host));
  const idle = groups.filter(
    ({ count, setup }) => count > 0 && setup.start.length === 0 && Object.keys(setup.resources).length > 0,
  );
  return [
    ...fault(keys.sweep, ["sweep"], "is ignored", "make one stack for each point, with its own variables"),
    ...fault(type !== "local", ["provider", "type"], "is ignored", "remove it"),
    ...fault(!keys.scoped_teardown, ["scoped_teardown"], "is ignored: muster only ever stops its own Ray", "remove it"),
    ...strangers.flatMap((host) =>
      fault(true, ["auth", "overrides", host], "is for no host of this file", "spell it as the host is listed"),
    ),
    ...idle.flatMap(({ type: name }) =>
      fault(
        true,
        ["available_node_types", name, "resources"],
        "is ignored: no Ray is started",
        "add worker_start_ray_commands",
      ),
    ),
    ...fault(
      keys.cluster?.controller.docker,
      ["cluster", "controller", "docker"],
      "is ignored: the build gate runs in no container",
      "set publish.build_on: worker if this machine cannot build the code",
    ),
  ];
}
