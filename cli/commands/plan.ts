import { timeText } from "../../config/amounts";
import { loadFile, withMoreArgs } from "../../config/load";
import { formatProblems } from "../../config/problems";
import type { LocalDevices } from "../../config/topology";
import { declaredCount } from "../../config/topology-rules";
import { range } from "../../plan/collections";
import { sizeOf } from "../../plan/machines";
import { containerName } from "../../plan/nodes";
import { nodeOf } from "../../plan/placement";
import { planCluster, type Plan } from "../../plan/plan";
import { describeJob } from "../../sources/slurm/request";
import { atFirstPoint } from "../../operations/stack/first-point";
import { describeDevices } from "../render/picture";
import { printJson, table, tables } from "../render/table";
import { valuesOf, type Variations } from "../../operations/stack/variations";

/** Prints a fresh placement. It opens no connection and needs no Pulumi. */
export function plan(file: string, options: Variations & { json?: boolean }): void {
  const values = valuesOf(file, atFirstPoint(file, options, process.env));
  const loaded = loadFile(file, { variables: { ...process.env, ...values } });
  const model = withMoreArgs(loaded, options.args);
  const planned = planCluster(model);
  const doubts = [...model.warnings, ...model.unsupported];
  if (doubts.length > 0) console.error(formatProblems(doubts));

  const workers = plannedRanks(planned);
  const worldSize = workers.every(({ ranks }) => ranks)
    ? workers.reduce((sum, { ranks }) => sum + (ranks?.length ?? 0), 0)
    : null;
  const placement = planned.workers.map((worker) => ({
    type: worker.type,
    index: worker.index,
    host: nodeOf(worker) ?? worker.host,
    container: containerName(worker),
  }));
  const { publish } = model;
  const command = publish ? [...model.run.interpreter, publish.command ?? publish.bin, ...publish.args] : null;
  const machines = [...model.machines.values()].map((vm) => ({ name: vm.name, cloud: vm.cloud, size: sizeOf(vm) }));
  const { hub, neighbours = [], spokes = [] } = planned.tunnels ?? {};
  const tunnels = [
    ...neighbours.map(({ host }) => ({ host, mode: "routed", hub })),
    ...spokes.map(({ host, mode }) => ({ host, mode, hub })),
  ];
  if (options.json) {
    const run = publish ? { source: publish.source.origin, command } : null;
    const head = model.head?.host ?? null;
    return printJson({ head, placement, world_size: worldSize, rank_workers: workers, run, machines, tunnels });
  }
  const byName = new Map(workers.map((worker) => [`${worker.index} ${worker.type}`, worker]));
  const rows = placement.map(({ type, index, host, container }) => {
    const worker = byName.get(`${index} ${type}`);
    return [
      type,
      index,
      host,
      container,
      worker && describeDevices(worker.local_devices),
      worker && describeRanks(worker.ranks),
    ];
  });
  if (model.head) console.log(`Head: ${model.head.host}\n`);
  console.log(table(["TYPE", "INDEX", "HOST", "CONTAINER", "DEVICES", "RANKS"], rows));
  const rented = tables({
    "VM CLOUD SIZE": machines.map((vm) => Object.values(vm)),
    "TUNNEL MODE HUB": tunnels.map((each) => Object.values(each)),
  });
  for (const each of rented) console.log(`\n${each}`);
  for (const line of describeJob(model)) console.log(`\n${line}`);
  if (model.after !== undefined) {
    const vms = [...model.hostsAt({ kind: "rented" }).machines.keys()];
    console.log(`\nOnce the run has waited ${timeText(model.after)}, this rents ${vms.join(", ")}.`);
  }
  if (workers.length > 0) console.log(`\nWorld size: ${worldSize ?? "known after the probe"}`);
  if (publish) console.log(`Run: ${JSON.stringify(command)} from ${publish.source.origin}`);
}

interface PlannedRanks {
  readonly type: string;
  readonly index: number;
  readonly host: string;
  readonly local_devices: LocalDevices;
  /** Null from the first worker on whose count only the probe can tell. */
  readonly ranks: number[] | null;
}

function plannedRanks({ rankWorkers }: Plan): PlannedRanks[] {
  let next: number | undefined = 0;
  return rankWorkers.map((worker) => {
    const { type, index, host, devices } = worker;
    const count = declaredCount(devices);
    const ranks = next === undefined || count === undefined ? null : range(count, next);
    next = ranks ? (next ?? 0) + ranks.length : undefined;
    return { type, index, host: nodeOf(worker) ?? host, local_devices: devices, ranks };
  });
}

function describeRanks(ranks: readonly number[] | null): string {
  if (!ranks) return "after the probe";
  return ranks.length === 1 ? ranks.join() : `${String(ranks[0])}-${String(ranks.at(-1))}`;
}
