import { awsTypeFaults, interfaceOf, type AwsKeys, type AwsType } from "./aws";
import { placeOf, type Node, type Path } from "./document";
import type { FileKeys } from "./file";
import { gcpTypeFaults, type GcpKeys, type GcpType } from "./gcp";
import type { Hook } from "./groups";
import { PLACEHOLDER } from "./host-names";
import { LIMITS } from "./limits";
import { hooksAt, type Keyed } from "./nodes";
import { problemAt, type Place, type Problem } from "./problems";
import { fault, under, type Fault } from "./topology-rules";

interface Rented<Cloud extends string, Section, Type> {
  readonly cloud: Cloud;
  /** `@type:index` */
  readonly name: string;
  /** What the rest of the file calls it: its name, or a listed worker's `host`. */
  readonly host: string;
  readonly type: string;
  readonly index: number;
  readonly section: Section;
  readonly keys: Type;
  readonly setup: readonly Hook[];
  /** VMs with the same value reach each other by their private addresses. */
  readonly network: string;
  readonly place: Place;
  /** That of one of its type's keys. */
  readonly placeOfKey: (key: Path) => Place;
}

export type AwsMachine = Rented<"aws", AwsKeys, AwsType>;
export type GcpMachine = Rented<"gcp", GcpKeys, GcpType>;

/** One VM that the file rents. */
export type Machine = AwsMachine | GcpMachine;

/** The network and subnetwork of a GCP type's first interface. */
export function gcpNetworkOf(section: GcpKeys, type: GcpType): { network?: string; subnetwork?: string } {
  const [own] = type.network_interfaces;
  const { network, subnetwork } = own && (own.network ?? own.subnetwork) ? own : section;
  return { network: network ?? (subnetwork ? undefined : "default"), subnetwork };
}

/** By host. */
export function machinesOf({ keys, root }: Keyed<FileKeys>): Map<string, Machine> {
  const aliases = new Map(keys.cluster?.workers.map(({ host, ssh }) => [ssh?.target, host]));
  const each = <Cloud extends "aws" | "gcp", Section, Type extends AwsType | GcpType>(
    cloud: Cloud,
    section: (Section & { "*": Map<string, Type> }) | undefined,
    networkOf: (section: Section, type: Type) => string | undefined,
  ): Rented<Cloud, Section, Type>[] =>
    section
      ? [...section["*"]].flatMap(([type, own]) => {
          const path = [`${cloud}_nodes`, type];
          const setup = hooksAt([...path, "setup_commands"], own.setup_commands);
          const network = `${cloud} ${networkOf(section, own) ?? "default"}`;
          return Array.from({ length: own.count }, (_, index) => {
            const name = `@${type}:${index}`;
            const host = aliases.get(name) ?? name;
            return {
              cloud,
              name,
              host,
              type,
              index,
              section,
              keys: own,
              setup,
              network,
              place: placeOf(root, path),
              placeOfKey: (key: Path) => placeOf(root, [...path, ...key]),
            };
          });
        })
      : [];
  const machines = [
    ...each<"aws", AwsKeys, AwsType>("aws", keys.aws_nodes, (_, type) => interfaceOf(type).SubnetId),
    ...each<"gcp", GcpKeys, GcpType>(
      "gcp",
      keys.gcp_nodes,
      (section, type) => gcpNetworkOf(section, type).network ?? gcpNetworkOf(section, type).subnetwork,
    ),
  ];
  return new Map(machines.map((machine) => [machine.host, machine]));
}

/** The rules of the two cloud sections, and of the hosts that refer to them. */
export function cloudFaults(keys: FileKeys): Fault[] {
  const { aws_nodes: aws, gcp_nodes: gcp } = keys;
  const counts = new Map([...(aws?.["*"] ?? []), ...(gcp?.["*"] ?? [])].map(([type, { count }]) => [type, count]));
  const total = [...counts.values()].reduce((sum, count) => sum + count, 0);
  const nameFaults = (type: string): Fault[] =>
    fault(!PLACEHOLDER.test(`@${type}:0`), [], "cannot name a type", 'use up to 63 letters, digits, "_" and "-"');
  return [
    ...[...(aws?.["*"] ?? [])].flatMap(([type, own]) =>
      under(
        ["aws_nodes", type],
        [
          ...nameFaults(type),
          ...fault(gcp?.["*"].has(type), [], "is also a type of gcp_nodes", "rename one of the two"),
          ...awsTypeFaults(own),
        ],
      ),
    ),
    ...(gcp
      ? [...gcp["*"]].flatMap(([type, own]) =>
          under(["gcp_nodes", type], [...nameFaults(type), ...gcpTypeFaults(own, gcp)]),
        )
      : []),
    ...(["aws_nodes", "gcp_nodes"] as const).flatMap((key) =>
      fault(
        keys[key]?.ssh_allow?.length === 0,
        [key, "ssh_allow"],
        "would let nobody in",
        "list an address, or remove it",
      ),
    ),
    ...fault(total > LIMITS.machines, [], `the file rents ${total} VMs`, `stay within the limit of ${LIMITS.machines}`),
    ...fault(
      keys.tunnel_defaults && keys.aws_tunnel_defaults,
      ["aws_tunnel_defaults"],
      "is the old name of tunnel_defaults, which is also set",
      "keep tunnel_defaults",
    ),
    ...referenceFaults(
      keys,
      new Map([...counts, ...[...(keys.slurm_nodes ?? [])].map(([type, { count }]) => [type, count] as const)]),
    ),
  ];
}

function referenceFaults(keys: FileKeys, counts: ReadonlyMap<string, number>): Fault[] {
  const listed = (keys.cluster?.workers ?? []).map(({ host, ssh }, index) => ({
    host,
    target: ssh?.target ?? host,
    path: ["cluster", "workers", index, ...(ssh?.target ? ["ssh", "target"] : ["host"])],
  }));
  const uses: (readonly [Path, string | undefined])[] = [
    [["provider", "head_ip"], keys.provider.head_ip],
    ...[...(keys.available_node_types ?? [])].flatMap(([type, { compatible_ips }]) =>
      compatible_ips.map((host, index) => [["available_node_types", type, "compatible_ips", index], host] as const),
    ),
    ...("worker_ips" in keys.provider ? (keys.provider.worker_ips as string[]) : []).map(
      (host, index) => [["provider", "worker_ips", index], host] as const,
    ),
    ...listed.map(({ path, target }) => [path, target] as const),
  ];
  const undeclared = (path: Path, host = ""): Fault[] => {
    const [, type = "", index] = PLACEHOLDER.exec(host) ?? [];
    const count = counts.get(type) ?? 0;
    const message = `is ${host}, but ${keys.slurm_nodes ? "slurm_nodes declares" : "aws_nodes and gcp_nodes declare"} ${count} of type ${type}`;
    return fault(
      host.startsWith("@") && !(Number(index) < count),
      path,
      message,
      "correct the type or its count; the first node is 0",
    );
  };
  return [
    ...uses.flatMap(([path, host]) => undeclared(path, host)),
    ...[...(keys.auth.overrides?.keys() ?? [])].flatMap((host) => undeclared(["auth", "overrides", host], host)),
    ...listed.flatMap(({ host, target, path }) => [
      ...fault(
        host !== target && target.startsWith("@") && uses.filter(([, other]) => other === target).length > 1,
        path,
        `gives ${target} a second name`,
        `write host: "${target}", and no target`,
      ),
      ...fault(host !== target && host.startsWith("@"), path, `cannot stand for ${host}`, "remove it"),
    ]),
  ];
}

/** CHIA fills placeholders in wherever they stand. Here a hook that has one would only find out as it ran. */
export function strayPlaceholders(node: Node, machines: ReadonlyMap<string, Machine>): Problem[] {
  const names = new Set([...machines.values()].map(({ name }) => name));
  const search = (within: Node): Problem[] => {
    if (within.kind === "list") return within.items.flatMap(search);
    if (within.kind === "map") return [...within.entries.values()].flatMap(({ value }) => search(value));
    const found = within.text.match(/@[\w-]{1,63}:\d+/g)?.find((name) => names.has(name) && name !== within.text);
    const fix = "use $RAY_HEAD_IP for the head, or $MASTER_ADDR for rank 0";
    return found
      ? [problemAt(within, `${found} stands for a VM only where a host is named, and is plain text here`, fix)]
      : [];
  };
  return names.size > 0 ? search(node) : [];
}
