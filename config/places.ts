// A file whose node types list hosts of several sources has several places. A run is in one of them at a time.
import { countOf, type NodeTypeKeys } from "./chia";
import type { FileKeys } from "./file";
import { clusterNameOf, slurmType, typeIn } from "./slurm";
import { namesOf } from "./slurm-nodes";
import { fault, type Fault } from "./topology-rules";

/** In the order in which they win a tie. VMs without `after` count as the user's own. */
export const PLACE_KINDS = ["own", "slurm", "rented"] as const;
export type PlaceKind = (typeof PLACE_KINDS)[number];

/** With `hosts` or `cluster`, it is one that `muster move` has named, and the file need not have it. */
export interface RunPlace {
  readonly kind: PlaceKind;
  readonly hosts?: readonly string[];
  readonly cluster?: { readonly login: string; readonly gpus: number; readonly sbatch: readonly string[] };
}

/** By type of VM, the seconds that a run must have waited. */
export function delaysIn({ aws_nodes: aws, gcp_nodes: gcp }: FileKeys): Map<string, number> {
  const types = [...(aws?.["*"] ?? []), ...(gcp?.["*"] ?? [])];
  return new Map(
    types.flatMap(([name, { after, count }]) => (after === undefined || count === 0 ? [] : [[name, after]])),
  );
}

function kindOf(keys: FileKeys, host: string): PlaceKind {
  const type = typeIn(host) ?? "";
  return keys.slurm_nodes?.has(type) ? "slurm" : delaysIn(keys).has(type) ? "rented" : "own";
}

function usedTypes({ available_node_types: types }: FileKeys): [string, NodeTypeKeys][] {
  return [...(types ?? [])].filter(([, type]) => countOf(type) > 0);
}

/** A type that lists no VM with `after` stays on the user's own hosts beside those that do. */
function poolIn(keys: FileKeys, { compatible_ips: hosts }: NodeTypeKeys, kind: PlaceKind): string[] {
  const of = (wanted: PlaceKind): string[] => hosts.filter((host) => kindOf(keys, host) === wanted);
  return kind === "rented" && of(kind).length === 0 ? of("own") : of(kind);
}

function listedKinds(keys: FileKeys): PlaceKind[] {
  const hosts = usedTypes(keys).flatMap(([, type]) => type.compatible_ips);
  return PLACE_KINDS.filter((kind) => hosts.some((host) => kindOf(keys, host) === kind));
}

/** Those that can take all of the run. */
export function placesIn(keys: FileKeys): PlaceKind[] {
  const able = listedKinds(keys).filter((kind) =>
    usedTypes(keys).every(([, type]) => poolIn(keys, type, kind).length > 0),
  );
  return able.length > 0 ? able : ["own"];
}

export function placeFaults(keys: FileKeys): Fault[] {
  const listed = listedKinds(keys);
  const places = placesIn(keys);
  const [delayed] = delaysIn(keys).keys();
  const after = [keys.aws_nodes?.["*"].has(delayed ?? "") ? "aws_nodes" : "gcp_nodes", delayed ?? "", "after"];
  const hasChoice = places.length > 1;
  return [
    ...fault(
      delayed !== undefined && !(hasChoice && places.includes("rented")),
      after,
      "is for a run that waits in another place meanwhile, and this one has none",
      "list these VMs in compatible_ips beside hosts of your own or a Slurm job's nodes, or remove it",
    ),
    ...usedTypes(keys).flatMap(([name, type]) =>
      fault(
        listed.includes("slurm") && poolIn(keys, type, "slurm").length === 0,
        ["available_node_types", name, "compatible_ips"],
        "has no node of the Slurm job, which must be able to take the whole run",
        "add one",
      ),
    ),
    ...fault(
      hasChoice && !canMove(keys),
      ["available_node_types"],
      "lists hosts of several places, which needs a publish block, and no head or cluster block",
      "keep to one place",
    ),
  ];
}

export function canMove({ publish, provider, cluster }: FileKeys): boolean {
  return publish !== undefined && provider.head_ip === undefined && cluster === undefined;
}

/** The file as if it had only that place. */
export function keysAt(written: FileKeys, { kind, hosts, cluster }: RunPlace): FileKeys {
  if (!hosts && !cluster && placesIn(written).length === 1) return written;
  const keys = cluster ? withCluster(written, cluster) : written;
  const [job] = [...(keys.slurm_nodes?.values() ?? [])].filter(({ count }) => count > 0);
  const types = usedTypes(keys).map(([name, type]) => {
    const compatible_ips = hosts ? [...hosts] : poolIn(keys, type, kind);
    const local_devices = type.local_devices ?? (job && (job.gpus > 0 ? { gpu: job.gpus } : { cpu: 1 }));
    return [name, { ...type, compatible_ips, local_devices, path: kind === "slurm" ? "~" : type.path }] as const;
  });
  const inUse = new Set(types.flatMap(([, type]) => type.compatible_ips.map(typeIn)));
  const rented = <Section extends { "*": Map<string, object> }>(section: Section | undefined): Section | undefined =>
    section && kind !== "slurm"
      ? { ...section, "*": new Map([...section["*"]].filter(([name]) => inUse.has(name))) }
      : undefined;
  return {
    ...keys,
    available_node_types: new Map(types),
    slurm_nodes: kind === "slurm" ? keys.slurm_nodes : undefined,
    aws_nodes: rented(keys.aws_nodes),
    gcp_nodes: rented(keys.gcp_nodes),
  };
}

function withCluster(keys: FileKeys, { login, gpus, sbatch }: NonNullable<RunPlace["cluster"]>): FileKeys {
  const name = clusterNameOf(login);
  const count = usedTypes(keys).reduce((sum, [, type]) => sum + countOf(type), 0);
  const job = { ...slurmType.parse({ login }), count, gpus, sbatch: [...sbatch] };
  const types = usedTypes(keys).map(([each, type]) => [each, { ...type, compatible_ips: namesOf(name, job) }] as const);
  return { ...keys, slurm_nodes: new Map([[name, job]]), available_node_types: new Map(types) };
}
