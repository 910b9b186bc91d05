// What becomes of a file's workers when its hosts are a Slurm job's nodes.
import { plural } from "./amounts";
import { nodeType } from "./chia";
import { placeOf, type Path } from "./document";
import type { FileKeys } from "./file";
import type { WorkerGroup } from "./groups";
import { PLACEHOLDER } from "./host-names";
import { checkpointOf } from "./job";
import { hooksAt, type Keyed, type Nodes } from "./nodes";
import { gpusAskedIn, optionsIn, whyRefused } from "./sbatch";
import { typeIn, type SlurmNodes, type SlurmType } from "./slurm";
import type { LocalDevices } from "./topology";
import { fault, under, type Fault } from "./topology-rules";

function typesIn({ slurm_nodes: types }: FileKeys): [string, SlurmType][] {
  return [...(types ?? [])].filter(([, { count }]) => count > 0);
}

export function namesOf(name: string, { count }: SlurmType): string[] {
  return Array.from({ length: count }, (_, index) => `@${name}:${index}`);
}

/** A file that names no workers has one on each node. */
export function withSlurmWorkers(keys: FileKeys): FileKeys {
  const [[name, type] = []] = typesIn(keys);
  if (!name || !type || keys.available_node_types) return keys;
  const workers = { ...nodeType.parse({}), num_workers: type.count, compatible_ips: namesOf(name, type) };
  return { ...keys, available_node_types: new Map([[name, workers]]) };
}

/** Each worker gets the first node of its list that has none. */
function nodesByGroup(groups: readonly WorkerGroup[]): string[][] {
  const taken = new Set<string>();
  return groups.map(({ pool, count }) => {
    const own = pool.filter((node) => !taken.has(node)).slice(0, count);
    for (const node of own) taken.add(node);
    return own;
  });
}

function devicesOn({ gpus }: SlurmType, devices: LocalDevices = "auto"): LocalDevices {
  return typeof devices !== "string" ? devices : gpus === 0 && devices === "auto" ? { cpu: 1 } : { gpu: gpus };
}

export function slurmFaults({ keys }: Keyed<FileKeys>, { head, groups, joiner }: Nodes): Fault[] {
  const [[name, type] = [], second] = typesIn(keys);
  if (name === undefined || !type) return [];
  const at = ["slurm_nodes", name];
  const used = groups.filter(({ count }) => count > 0);
  const [stranger] = used.flatMap(({ pool }) => pool).filter((host) => typeIn(host) !== name);
  const isRented = [keys.aws_nodes, keys.gcp_nodes].some((cloud) => cloud && cloud["*"].size > 0);
  const hasOthers = (stranger ?? head ?? joiner ?? keys.cluster) !== undefined || isRented;
  const nodes = nodesByGroup(used);
  const workers = used.reduce((sum, { count }) => sum + count, 0);
  const apart = [
    ...fault(!PLACEHOLDER.test(`@${name}:0`), at, "cannot name a type", 'use up to 63 letters, digits, "_" and "-"'),
    ...fault(second, ["slurm_nodes", second?.[0] ?? ""], "is a second job", "keep one, or set count: 0 in the other"),
    ...fault(
      hasOthers,
      at,
      "stands beside other hosts, and a job's nodes run alone",
      "list both in each compatible_ips, with no head, and the run takes whichever is free first",
    ),
  ];
  if (apart.length > 0) return apart;
  return [
    ...fault(!keys.publish, at, "has nothing to run", "add a publish block"),
    ...fault(
      workers !== type.count || nodes.flat().length !== workers,
      [...at, "count"],
      `is ${type.count}, and the node types put ${plural(workers, "worker")} on ${plural(nodes.flat().length, "node")}`,
      "give each node one worker, by num_workers and compatible_ips",
    ),
    ...fault(
      keys.run.launcher !== "ranks",
      ["run", "launcher"],
      `is ${keys.run.launcher}, which does not run in a Slurm job`,
      "remove it",
    ),
    ...fault(
      checkpointOf(keys.run)?.shared === false,
      ["run", "checkpoint", "shared"],
      "is false, and a job's nodes all have one disk",
      "remove it",
    ),
    ...under([...at, "sbatch"], optionFaults(type)),
    ...used.flatMap((group) => workerFaults(keys, type, group)),
  ];
}

function optionFaults({ sbatch, gpus }: SlurmType): Fault[] {
  const options = optionsIn(sbatch);
  const asked = gpusAskedIn(options)?.count ?? gpus;
  return [
    ...options.flatMap((option) => {
      const why = option.name === "--nodes" ? "is what count says" : whyRefused(option);
      return fault(why, [], `has ${option.name}, which ${String(why)}`, "remove it");
    }),
    ...fault(
      asked !== gpus,
      [],
      `asks for ${plural(asked, "GPU")} on each node, and gpus is ${gpus}`,
      "make them equal",
    ),
  ];
}

function workerFaults(keys: FileKeys, type: SlurmType, group: WorkerGroup): Fault[] {
  const at = ["available_node_types", group.type];
  const docker: Path = keys.available_node_types?.get(group.type)?.docker ? [...at, "docker"] : ["docker"];
  const devices = devicesOn(type, group.devices);
  const wish = typeof devices === "object" && "gpu" in devices ? devices : undefined;
  const { options = [], setup = [] } = group.setup.container ?? {};
  return [
    ...fault(group.path !== "~", [...at, "path"], "is the same for all of a job's nodes", "move it into slurm_nodes"),
    ...fault(
      Array.isArray(devices) || (wish?.model ?? wish?.memory) !== undefined,
      [...at, "local_devices"],
      "chooses among GPUs, which Slurm does",
      "write all, and name the kind in sbatch, as in --gres=gpu:a100:4",
    ),
    ...fault(
      wish && (wish.gpu > type.gpus || wish.gpu === 0),
      [...at, "local_devices"],
      `needs more GPUs than the ${type.gpus} that each node is asked for`,
      "raise gpus in slurm_nodes",
    ),
    ...fault(
      options.length > 0,
      [...docker, "run_options"],
      "are Docker's, and on Slurm the image runs under Apptainer",
      "remove them; the GPUs, your home folder, path and data_path are there already",
    ),
    ...fault(
      setup.length > 0,
      [...docker, "run_setup_commands"],
      "cannot change an image under Apptainer",
      "build them into the image",
    ),
  ];
}

/** For a file that has no faults. */
export function onSlurm({ keys, root }: Keyed<FileKeys>, nodes: Nodes): Nodes & { slurm?: SlurmNodes } {
  const [[host, type] = []] = typesIn(keys);
  if (host === undefined || !type) return nodes;
  const { count, gpus, hold, modules, cpus, memory, partition, account, time } = type;
  const used = nodes.groups.filter((group) => group.count > 0);
  const names = nodesByGroup(used);
  const loading =
    modules.length > 0 ? hooksAt(["slurm_nodes", host, "modules"], [`module load ${modules.join(" ")}`]) : [];
  const groups = used.map(({ setup: { container, ...setup }, ...group }, position): WorkerGroup => ({
    ...group,
    pool: [host],
    nodes: names[position],
    devices: devicesOn(type, group.devices),
    path: type.path ?? "$SCRATCH",
    pathIfUnset: type.path === undefined ? "~" : undefined,
    setup: container
      ? { ...setup, apptainer: [container.image, ...modules] }
      : { ...setup, activate: [...loading, ...setup.activate] },
  }));
  const keyed = Object.entries({ partition, account, time, "cpus-per-task": cpus, mem: memory }).flatMap(
    ([name, value]) => (value === undefined ? [] : { name: `--${name}`, value: String(value) }),
  );
  const options = [...keyed, ...optionsIn(type.sbatch)];
  return { groups, slurm: { host, count, gpus, hold, options, place: placeOf(root, ["slurm_nodes", host]) } };
}
