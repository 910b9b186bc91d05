import { interfaceOf } from "./aws";
import { countOf, type DockerKeys, type NodeTypeKeys } from "./chia";
import { isNull, nodeAt, type Path } from "./document";
import type { FileKeys } from "./file";
import { LIMITS } from "./limits";
import type { Keyed, Nodes } from "./nodes";
import type { Salvaged } from "./reader";
import { deviceFaults, envFaults, fault, topologyFaults, under, type Fault } from "./topology-rules";
import { hasHostVariable, remotePath } from "./values";

/** Rules across keys that hold whatever else is wrong with the file. */
export function keyFaults(file: Salvaged<FileKeys>): Fault[] {
  return [
    ...under(["cluster"], file.cluster ? topologyFaults(file.cluster) : []),
    ...under(["env"], envFaults(file.env)),
    ...[...(file.available_node_types ?? [])].flatMap(([name, type = {}]) =>
      under(["available_node_types", name], nodeTypeFaults(type)),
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
      !head && workers === 0 && !keys.cluster && !keys.aws_nodes && !keys.gcp_nodes,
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
    ...fault(
      keys.publish && !hasRanks && keys.run.launcher !== "ray",
      ["publish"],
      "has no rank to run on",
      `give a node type local_devices${head ? ", or set run.launcher: ray for a driver on the head" : ""}`,
    ),
    ...fault(
      keys.run.launcher === "ray" && !head?.setup.start.length,
      ["run", "launcher"],
      "is ray, and the file starts no Ray",
      "give provider.head_ip and head_start_ray_commands",
    ),
    ...used.flatMap(({ type }) => {
      const { path = "", compatible_ips: hosts = [] } = keys.available_node_types?.get(type) ?? {};
      return fault(
        hasHostVariable(path) && hosts.some((host) => host.startsWith("@")),
        ["available_node_types", type, "path"],
        "has a variable, which a VM cannot be asked for before it exists",
        "write the folder out",
      );
    }),
    ...imageless(["docker"], keys.docker),
    ...used.flatMap(({ type }) =>
      imageless(["available_node_types", type, "docker"], keys.available_node_types?.get(type)?.docker),
    ),
  ];
}

/** Keys that are read and planned, and that `up` cannot honour. */
export function unsupportedFaults({ keys, root }: Keyed<FileKeys>, { groups }: Nodes): Fault[] {
  const devices = groups.filter(({ count }) => count > 0).map((group) => group.devices);
  const NOT = "is not supported by this release";
  const TAILSCALE = "run Tailscale itself on each host, list the hosts by their tailnet names, and remove this key";
  const vpc = nodeAt(root, ["aws", "vpc_id"]);
  const isOn = (path: Path): boolean => {
    const node = nodeAt(root, path);
    return node?.kind === "map" || (node?.kind === "scalar" && /^(true|yes|on)$/i.test(node.text));
  };
  return [
    ...fault(keys.tailnet && (keys.connection ?? "ts_user") === "ts_user", ["tailnet"], NOT, TAILSCALE),
    ...fault(keys.connection === "ts_user" && !keys.tailnet, ["connection"], `is ts_user, which ${NOT}`, TAILSCALE),
    ...[...(vpc?.kind === "scalar" && !isNull(vpc) ? (keys.aws_nodes?.["*"] ?? []) : [])].flatMap(([name, type]) =>
      fault(
        type.count > 0 && !interfaceOf(type).SubnetId,
        ["aws", "vpc_id"],
        `is not read, so the VMs of aws_nodes.${name} would go in the default VPC`,
        "give that type a SubnetId in this VPC",
      ),
    ),
    ...[...(keys.auth.overrides?.keys() ?? [])].flatMap((host) => {
      const path = ["auth", "overrides", host, "tailnet"];
      return fault(isOn(path), path, NOT, TAILSCALE);
    }),
    ...fault(
      keys.run.launcher === "flodl" && devices.some((choice) => typeof choice === "object" && "cpu" in choice),
      ["run", "launcher"],
      "is flodl, whose agents take no ranks without a GPU",
      "give every worker GPUs in local_devices",
    ),
  ];
}

/** Keys that are accepted and have no effect. */
export function idleKeyFaults(
  { keys }: Keyed<FileKeys>,
  { groups }: Nodes,
  hosts: ReadonlyMap<string, unknown>,
): Fault[] {
  const type = keys.provider.type ?? "local";
  const logins = [...(keys.slurm_nodes?.values() ?? [])].map(({ login }) => login);
  const strangers = [...(keys.auth.overrides?.keys() ?? [])].filter(
    (host) => !hosts.has(host) && !logins.includes(host) && !host.startsWith("@"),
  );
  const idle = groups.filter(
    ({ count, setup }) => count > 0 && setup.start.length === 0 && Object.keys(setup.resources).length > 0,
  );
  return [
    ...fault(type !== "local", ["provider", "type"], "is ignored", "remove it"),
    ...fault(!keys.scoped_teardown, ["scoped_teardown"], "is ignored: muster only ever stops its own Ray", "remove it"),
    ...idleTunnelFaults(keys),
    ...fault(
      keys.connection === "vpc" && (keys.aws_nodes ?? keys.gcp_nodes),
      ["connection"],
      "is vpc, and muster joins the VMs to the head through SSH tunnels all the same",
      "write tunnel, which means the same to CHIA",
    ),
    ...fault(
      keys.cluster?.controller.join?.open_admission,
      ["cluster", "controller", "join", "open_admission"],
      "is ignored: a joiner always needs the token",
      "remove it; without join.token, the stack makes one",
    ),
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
    ...groups.flatMap(({ type: name, devices, listedAt }) =>
      fault(
        devices && listedAt === undefined && keys.run.launcher === "ray",
        ["available_node_types", name, "local_devices"],
        "starts no rank, since run.launcher is ray",
        "to offer Ray a number of GPUs, write resources: {GPU: N}",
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

function idleTunnelFaults(keys: FileKeys): Fault[] {
  const blocks = [
    ...(["tunnel_defaults", "aws_tunnel_defaults"] as const).map((key) => [[key], keys[key]] as const),
    ...[...(keys.auth.overrides ?? [])].map(
      ([host, { tunnel }]) => [["auth", "overrides", host, "tunnel"], tunnel] as const,
    ),
  ];
  return blocks.flatMap(([path, block]) =>
    typeof block === "object"
      ? under(path, [
          ...fault("tunnel_ip" in block, ["tunnel_ip"], "is ignored: each worker is given an address", "remove it"),
          ...fault(
            !block.kill_orphaned_tunnels,
            ["kill_orphaned_tunnels"],
            "is ignored: muster always stops its own tunnels, and never another's",
            "remove it",
          ),
        ])
      : [],
  );
}
