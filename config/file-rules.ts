import type { NodeTypeKeys } from "./chia";
import type { FileKeys } from "./file";
import { LIMITS } from "./limits";
import type { Salvaged } from "./reader";
import { deviceFaults, envFaults, fault, topologyFaults, under, type Fault } from "./topology-rules";

export function workerCount(type: Salvaged<NodeTypeKeys>): number {
  return type.num_workers ?? type.max_workers ?? type.min_workers ?? 1;
}

/** Rules across keys that hold whatever else is wrong with the file. */
export function keyFaults(file: Salvaged<FileKeys>): Fault[] {
  return [
    ...under(["cluster"], file.cluster ? topologyFaults(file.cluster) : []),
    ...under(["env"], envFaults(file.env)),
    ...[...(file.available_node_types ?? [])].flatMap(([name, type = {}]) =>
      under(["available_node_types", name], nodeTypeFaults(type)),
    ),
  ];
}

function nodeTypeFaults(type: Salvaged<NodeTypeKeys>): Fault[] {
  return [
    ...fault(
      workerCount(type) > 0 && type.compatible_ips?.length === 0,
      ["compatible_ips"],
      "names no host",
      "list the hosts that may run this type, or set num_workers: 0",
    ),
    ...under(["local_devices"], deviceFaults(type.local_devices)),
    ...under(["env"], envFaults(type.env)),
  ];
}

/** Rules about what is missing, which would only echo other errors if there were any. */
export function wholeFileFaults(file: FileKeys): Fault[] {
  const types = [...(file.available_node_types?.values() ?? [])];
  const workers = types.reduce((sum, type) => sum + workerCount(type), file.cluster?.workers.length ?? 0);
  const hasRanks = file.cluster !== undefined || types.some((type) => type.local_devices && workerCount(type) > 0);
  return [
    ...fault(workers === 0 && !file.cluster, [], "the file declares no machine", "add available_node_types or cluster"),
    ...fault(
      workers > LIMITS.workers,
      [],
      `the file declares ${workers} workers`,
      `stay within the limit of ${LIMITS.workers}`,
    ),
    ...fault(
      file.publish && workers > 0 && !hasRanks,
      ["publish"],
      "has no rank to run on",
      "give a node type local_devices",
    ),
  ];
}

/** Keys that are read and planned, and that `up` cannot honour. */
export function unsupportedFaults({ cluster, run }: FileKeys): Fault[] {
  const join = cluster?.controller.join;
  const joinAt = ["cluster", "controller", "join"];
  const NOT = "is not supported by this release";
  return [
    ...fault(join?.discovery, [...joinAt, "discovery"], NOT, "list every host under cluster.workers"),
    ...fault(join?.start === "manual", [...joinAt, "start"], `manual ${NOT}`, "remove it; up starts the run"),
    ...(cluster?.workers ?? []).flatMap(({ tunnel }, index) =>
      fault(tunnel, ["cluster", "workers", index, "tunnel"], NOT, "put the workers on one network, such as a VPN"),
    ),
    ...fault(run.launcher === "flodl", ["run", "launcher"], `flodl ${NOT}`, "start floDl programs with fdl"),
    ...fault(run.max_restarts > 0, ["run", "max_restarts"], NOT, "remove it, and restart with `muster up --rerun`"),
    ...fault(run.collect.length > 0, ["run", "collect"], NOT, "remove it, and write results outside muster's folder"),
  ];
}

/** Keys that are accepted and have no effect. */
export function idleKeyFaults({ cluster, sweep }: FileKeys): Fault[] {
  return [
    ...fault(sweep, ["sweep"], "is ignored", "make one stack for each point, with its own variables"),
    ...fault(
      cluster?.controller.docker,
      ["cluster", "controller", "docker"],
      "is ignored: the build gate runs in no container",
      "set publish.build_on: worker if this machine cannot build the code",
    ),
  ];
}
