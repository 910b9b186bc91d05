import type { Login } from "../config/model";
import { call, inParallel, type Reply } from "../host/call";
import type { Site } from "../host/site";
import { groupBy } from "../plan/collections";
import { DRIVER_SECONDS } from "../plan/devices";
import { describeOutsider, usesOf, type GpuUse } from "../plan/gpu-use";
import { driverFault } from "../plan/gpus";
import { inOrder, ticketsIn } from "../plan/tickets";
import { partitionsOn } from "../sources/slurm/partitions";
import { capabilitiesOf } from "../sources/table";
import { chooseStack } from "../store/stack-config";
import { hostsOf } from "./run-file";
import { atFirstPoint } from "./stack/first-point";
import { modelOf, variablesOf, type StackOptions } from "./stack/target";
import { valuesOf, type Variations } from "./stack/variations";

export function askForGpus(site: Site, patience = DRIVER_SECONDS): Promise<Reply<"probe_aside">> {
  return call(site, "probe_aside", { gpus: true, patience, share: false });
}

interface HostView {
  readonly host: string;
  readonly state: "up" | "unreachable" | "failed";
  readonly problem: string | null;
  readonly gpus: readonly GpuView[];
}

export interface GpuView {
  readonly index: number;
  readonly vendor: string;
  readonly model: string | null;
  readonly memory_bytes: number | null;
  readonly used_bytes: number | null;
  readonly busy_percent: number | null;
  readonly holders: readonly { user: string; stack: string; age_seconds: number }[];
  readonly outside: string | null;
  readonly processes: GpuUse["programs"];
}

interface Waiting {
  readonly stack: string;
  readonly user: string;
  readonly gpus: number;
  readonly hosts: readonly string[];
  readonly age_seconds: number;
}

export function gpuView(use: GpuUse): GpuView {
  const holders = [...groupBy(use.holds, ({ id }) => id).values()].flatMap((same) => {
    const [oldest] = same.toSorted((a, b) => b.ageSeconds - a.ageSeconds);
    return oldest ? { user: oldest.user, stack: oldest.stack, age_seconds: oldest.ageSeconds } : [];
  });
  return {
    index: use.index,
    vendor: use.vendor,
    model: use.model ?? null,
    memory_bytes: use.bytes ?? null,
    used_bytes: use.usedBytes ?? null,
    busy_percent: use.busyPercent ?? null,
    holders,
    outside: describeOutsider(use) ?? null,
    processes: use.programs,
  };
}

export async function viewGpus(sites: readonly Site[]): Promise<{ hosts: HostView[]; queue: Waiting[] }> {
  const replies = await inParallel(sites, async (site) => ({ host: site.name, ...(await askForGpus(site)) }));
  const hosts = replies.map(({ host, status, stderr, records }): HostView => {
    if (status !== 0) return { host, state: "unreachable", problem: stderr.split("\n")[0] ?? null, gpus: [] };
    const problem = driverFault(records) ?? null;
    return { host, state: problem ? "failed" : "up", problem, gpus: usesOf(records).map(gpuView) };
  });
  const tickets = replies.flatMap(({ host, records }) => ticketsIn(records).map((ticket) => ({ ...ticket, host })));
  const queue = [...groupBy(tickets.sort(inOrder), ({ id }) => id).values()].flatMap((own) => {
    const [first] = own;
    if (!first || own.some(({ isGranted }) => isGranted)) return [];
    const { stack, user, count, waitedSeconds } = first;
    return { stack, user, gpus: count, hosts: [...new Set(own.map(({ host }) => host))], age_seconds: waitedSeconds };
  });
  return { hosts, queue };
}

interface PartitionView {
  readonly partition: string;
  readonly is_default: boolean;
  readonly model: string | null;
  readonly nodes: number;
  readonly gpus_per_node: number;
  readonly gpus: number;
  readonly free_gpus: number;
  readonly time_limit_seconds: number | null;
}

/** A row for each model of GPU in each partition. */
export async function viewPartitions(site: Site): Promise<PartitionView[]> {
  const rows = (await partitionsOn(site)).flatMap((kind) =>
    (kind.gpus.length > 0 ? kind.gpus : [{ count: 0, used: 0, model: undefined }]).map((gpu) => ({ ...kind, ...gpu })),
  );
  return [
    ...groupBy(rows, ({ partition, model, count }) => JSON.stringify([partition, model, count])).values(),
  ].flatMap((same) => {
    const sum = (each: (row: (typeof rows)[number]) => number): number =>
      same.reduce((total, row) => total + row.nodes * each(row), 0);
    return same.slice(0, 1).map(({ partition, isDefault, model, count, limit }) => ({
      partition,
      is_default: isDefault,
      model: model ?? null,
      nodes: sum(() => 1),
      gpus_per_node: count,
      gpus: sum(() => count),
      free_gpus: sum(({ isUp, used }) => (isUp ? count - used : 0)),
      time_limit_seconds: limit ?? null,
    }));
  });
}

/** With `isCluster`, the one login is a Slurm cluster's. */
export function loginsToAsk(
  file: string | undefined,
  options: StackOptions & { hosts?: readonly string[]; slurm?: string },
): { logins: [string, Login][]; isCluster: boolean } {
  if (file === undefined)
    return {
      logins: hostsOf(options).map((target) => [target, { target, options: [] }]),
      isCluster: options.slurm !== undefined,
    };
  const stack = chooseStack(file, options.stack);
  const point = atFirstPoint<Variations>(file, {}, variablesOf(stack));
  const model = modelOf(file, stack, point.set && valuesOf(file, point));
  const logins = [...model.logins].filter(([host]) => capabilitiesOf(model, host).keepsFiles);
  return { logins, isCluster: model.slurm !== undefined };
}
