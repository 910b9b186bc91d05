import { plural, sizeText, timeText } from "../../config/amounts";
import type { PlaceKind } from "../../config/places";
import { describeTurn } from "../../run/lifecycle/turn";
import { billedText } from "../../sources/cloud/billed";
import { describeJob, type JobStatus } from "../../run/lifecycle/job";
import { summarise } from "../../run/lifecycle/status";
import {
  activityOf,
  checkpointStateOf,
  daemonStateOf,
  loadsOf,
  type GpuLoad,
  type Activity,
  type CheckpointState,
  type DaemonState,
} from "../../operations/run-details";
import { show } from "../terminal/watch";
import { observe, type StackView } from "../../operations/status";
import { tables } from "../render/table";
import { recallStack, type Recalled, type StackOptions } from "../../operations/stack/target";

interface Report extends StackView {
  /** By rank. */
  readonly gpus: ReadonlyMap<number, GpuLoad>;
  readonly activity: ReadonlyMap<number, Activity>;
  readonly checkpoint?: CheckpointState;
  readonly daemon?: DaemonState;
}

async function reportOn(recalled: Recalled): Promise<Report> {
  const seen = await observe(recalled);
  const { started } = seen;
  const answering = seen.hosts.flatMap(({ site, state }) =>
    state !== "unreachable" && started?.ranks.some(({ host }) => host === site.name) ? site : [],
  );
  const [activity, gpus] = await Promise.all([
    started ? activityOf(recalled, started, answering) : new Map<number, Activity>(),
    loadsOf(started?.ranks ?? [], answering),
  ]);
  return { ...seen, activity, gpus, checkpoint: checkpointStateOf(recalled, started), daemon: daemonStateOf(recalled) };
}

/** Asks the hosts, now. To a watch, ages and output are no change. */
export function status(file: string, options: StackOptions & { json?: boolean; watch?: boolean }): Promise<void> {
  return show(options, async () => {
    const recalled = await recallStack(file, options);
    const seen = await reportOn(recalled);
    const json = asJson(recalled, seen);
    const essence = JSON.stringify(json, (key, value: unknown) =>
      /(age|billed|left)_seconds|last_output|^gpu$/.test(key) ? null : value,
    );
    return { json, text: asText(recalled, seen), essence };
  });
}

function asJson({ stack, memory }: Recalled, seen: Report): unknown {
  const { nodes, machines, tunnels, started, checkpoint, daemon } = seen;
  return {
    stack,
    run: seen.run ?? null,
    ranks: (started?.ranks ?? []).map(({ rank, host, node, state, exitCode, worker, device }) => ({
      rank,
      host: node ?? host,
      state,
      exit_code: exitCode,
      worker,
      device,
      ...seen.activity.get(rank),
      gpu: seen.gpus.get(rank),
    })),
    places: seen.places,
    job: started?.job && jobAsJson(started.job),
    restarts: started?.restarts ?? 0,
    recoveries: memory.run && (memory.run.recoveries ?? 0),
    checkpoint,
    daemon,
    results: seen.results ?? null,
    listener: seen.listener ?? null,
    ray_address: seen.rayAddress ?? null,
    nodes,
    machines,
    tunnels,
    hosts: seen.hosts.map(({ site, state }) => ({
      host: site.name,
      reachable: state !== "unreachable" && state !== "needs a login",
      state,
      folder: site.folder,
    })),
  };
}

function jobAsJson({ id, state, nodes, reason, start, lasts, ending }: JobStatus): unknown {
  const known = { id, state, nodes, reason, start_epoch: start, left_seconds: lasts, ending };
  return Object.fromEntries(Object.entries(known).map(([name, value]) => [name, value ?? null]));
}

const PLACES: Record<PlaceKind, string> = { own: "Your hosts,", slurm: "Slurm:", rented: "The VMs" };

const SHOWN_OF_LINE = 60;

function activityCells(activity: Activity | undefined): (string | number | null | undefined)[] {
  const { pid, age_seconds: age, last_output: line, last_output_age_seconds: silence } = activity ?? {};
  const output =
    typeof silence === "number" ? `${timeText(silence)} ago: ${line?.slice(0, SHOWN_OF_LINE) ?? ""}` : null;
  return [pid, typeof age === "number" ? timeText(age) : null, output];
}

function checkpointText({ age_seconds: age, bytes, folder }: CheckpointState): string {
  return age === null
    ? "none has been taken yet"
    : `${timeText(age)} old, ${sizeText(bytes ?? 0)}, in ${String(folder)}`;
}

function asText({ stack, memory, hint }: Recalled, seen: Report): string {
  const { run, started, listener, rayAddress, results, checkpoint, daemon } = seen;
  const ranks = started?.ranks ?? [];
  const recoveries = memory.run?.recoveries;
  const lines = [
    memory.ledger ? `Stack: ${stack}` : `Stack ${stack} is not up.`,
    hint,
    rayAddress && `Ray:   ${rayAddress}`,
    run && `Run:   ${run.id}, ${run.state}${started ? ` (ranks: ${summarise(started)})` : ""}`,
    ...Object.entries(seen.places ?? {}).map(
      ([kind, standing]) => standing && `  ${PLACES[kind as PlaceKind]} ${standing}`,
    ),
    started?.turn && started.turn.state !== "served" && describeTurn(started.turn),
    started?.job && describeJob(started.job, Date.now() / 1000),
    started?.job?.ending && `The run has ended, as ${started.job.ending.replace(/[^?]$/, "$&.")}`,
    started && started.restarts > 0 && `It has been restarted ${plural(started.restarts, "time")}.`,
    recoveries && `It has been recovered ${plural(recoveries, "time")}.`,
    ranks.some(({ stalled }) => stalled) && "It has stalled. The ranks' logs have Python's stack traces.",
    started?.lost && !started.givenUp && `Its workers gave up on ${started.lost}, which had fallen silent.`,
    checkpoint && `Checkpoint: ${checkpointText(checkpoint)}`,
    checkpoint?.warning && `warning: ${checkpoint.warning}`,
    results && `Results: ${results}`,
    listener &&
      `Joiners: ${listener.up ? `dial ${listener.address}, with the token in ${listener.token_file}` : "the listener is not running here; up starts it"}`,
    daemon && `Daemon: ${daemon.pid === null ? "not running" : `process ${daemon.pid}`}`,
    ...(daemon?.events ?? []).map((line) => `  ${line}`),
  ];
  const listed = tables({
    "HOST STATE": seen.hosts.map(({ site, state }) => [site.name, state]),
    "VM CLOUD SIZE ID ADDRESS MARKET STATE BILLED": seen.machines.map((vm) => [
      vm.name,
      vm.cloud,
      vm.size,
      vm.id,
      vm.address || null,
      vm.spot ? "spot" : "on demand",
      vm.state,
      billedText(vm),
    ]),
    "TUNNEL HUB STATE": seen.tunnels.map(({ host, hub, state }) => [host, hub, state]),
    "NODE INDEX HOST CONTAINER STATE": seen.nodes.map((n) => [n.type, n.index, n.host, n.container, n.state]),
    "RANK GPU BUSY USED MEMORY": ranks.flatMap(({ rank }) => {
      const { model, busy_percent: busy, used_bytes: used, memory_bytes: bytes } = seen.gpus.get(rank) ?? {};
      const sizes = [used, bytes].map((each) => (typeof each === "number" ? sizeText(each) : null));
      return model === undefined ? [] : [[rank, model, typeof busy === "number" ? `${busy}%` : null, ...sizes]];
    }),
    "RANK HOST WORKER DEVICE STATE EXIT PID AGE OUTPUT": ranks.map((r) => [
      r.rank,
      r.node ?? r.host,
      r.worker,
      r.device,
      r.state,
      r.exitCode,
      ...activityCells(seen.activity.get(r.rank)),
    ]),
  });
  return [lines.filter(Boolean).join("\n"), ...listed].join("\n\n");
}
