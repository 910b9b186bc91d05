import { stripVTControlCharacters } from "node:util";
import { mask } from "../config/variables";
import { call, inParallel } from "../host/call";
import { workFolder, type Site } from "../host/site";
import { usesOf } from "../plan/gpu-use";
import { daemonPid } from "../run/hosts/advance";
import { isOver, type RankStatus, type RunStatus } from "../run/lifecycle/status";
import { CheckpointStore } from "../store/results/checkpoints";
import { listRuns, type KeptRun } from "../store/results/kept-runs";
import { printable } from "../store/results/notes";
import { runFolder } from "../store/results/results";
import { linesOfLog, readRunState } from "../store/state-file";
import { askForGpus, gpuView, type GpuView } from "./gpus";
import { resultsOfStack, type Recalled } from "./stack/target";

// What `status` says of a run beyond its state: its processes, its checkpoint and its daemon. The names are those of its JSON.

export interface Activity {
  readonly pid: number | null;
  readonly age_seconds: number | null;
  readonly last_output: string | null;
  readonly last_output_age_seconds: number | null;
}

const LONGEST_LINE = 200;

/** By rank. A process that stands for all of a worker's ranks is listed with the first. */
export async function activityOf(
  { workspace }: Recalled,
  status: RunStatus,
  sites: readonly Site[],
): Promise<Map<number, Activity>> {
  const replies = await inParallel(
    sites,
    async (site) => [site.name, (await call(site, "describe_ranks", { nonce: status.id })).records] as const,
  );
  const byHost = new Map(replies);
  const secrets = replies.some(([, records]) => records.one("printed")) ? workspace.secretsOfRun() : [];
  return new Map(
    status.ranks.map(({ rank, host, state }) => {
      const records = byHost.get(host);
      const own = (tag: "pid" | "printed"): string[] | undefined =>
        records
          ?.all(tag)
          .find((line) => line.startsWith(`${rank} `))
          ?.split(" ")
          .slice(1);
      const since = (seconds: string | undefined): number | null =>
        seconds === undefined ? null : Math.max(0, Number(records?.one("now")) - Number(seconds));
      const [pid, began] = (state === "running" ? own("pid") : undefined) ?? [];
      const [printedAt, ...words] = own("printed") ?? [];
      const line = printable(stripVTControlCharacters(mask(words.join(" "), secrets))).slice(-LONGEST_LINE);
      const activity = { pid: pid ? Number(pid) : null, age_seconds: since(began) };
      return [rank, { ...activity, last_output: line || null, last_output_age_seconds: since(printedAt) }];
    }),
  );
}

export type GpuLoad = Pick<GpuView, "model" | "memory_bytes" | "used_bytes" | "busy_percent">;

// A driver that hangs is not to hold up the rest of the status for long.
const DRIVER_PATIENCE = 5;

/** By rank, for those that are running on a GPU. */
export async function loadsOf(ranks: readonly RankStatus[], sites: readonly Site[]): Promise<Map<number, GpuLoad>> {
  const onGpus = ranks.filter(({ state, device, node }) => state === "running" && !node && device !== "cpu");
  const asked = sites.filter(({ name }) => onGpus.some(({ host }) => host === name));
  const loads = await inParallel(asked, async (site) =>
    usesOf((await askForGpus(site, DRIVER_PATIENCE)).records).flatMap((use) => {
      const { model, memory_bytes, used_bytes, busy_percent } = gpuView(use);
      const own = onGpus.filter(({ host, device }) => host === site.name && device === `${use.vendor}:${use.index}`);
      return own.map(({ rank }) => [rank, { model, memory_bytes, used_bytes, busy_percent }] as const);
    }),
  );
  return new Map(loads.flat());
}

export interface CheckpointState {
  readonly path: string;
  /** The rest is of the last whole set, and null before there is one. */
  readonly age_seconds: number | null;
  readonly bytes: number | null;
  readonly folder: string | null;
  readonly warning: string | null;
}

export function checkpointStateOf(
  { memory: { ledger } }: Recalled,
  status: RunStatus | undefined,
): CheckpointState | undefined {
  const { policy, launched } = readRunState(ledger?.stack);
  if (!ledger?.results || !status || policy?.run !== status.id || policy.checkpoint === undefined) return undefined;
  const set = new CheckpointStore(runFolder(ledger.results, status.id)).latest;
  const trouble = launched?.run.id === status.id ? launched.checkpointTrouble : undefined;
  return {
    path: policy.checkpoint,
    age_seconds: set ? Math.round(Date.now() / 1000 - set.taken_epoch) : null,
    bytes: set?.bytes ?? null,
    folder: set?.folder ?? null,
    warning: trouble && !isOver(status) ? `No whole checkpoint can be taken, as ${trouble}.` : null,
  };
}

/** For a stack that is down: its last run, if the daemon has looked after that. */
export function lastTendedRun(recalled: Recalled): KeptRun | undefined {
  const [last] = listRuns(resultsOfStack(recalled));
  return last && linesOfLog(last.folder).length > 0 ? last : undefined;
}

export function daemonLogOf(recalled: Recalled): string[] {
  const { ledger } = recalled.memory;
  const folder = ledger ? workFolder(ledger.stack) : lastTendedRun(recalled)?.folder;
  return folder === undefined ? [] : linesOfLog(folder);
}

const EVENTS_SHOWN = 5;

export interface DaemonState {
  readonly pid: number | null;
  /** The first lines of its last entries, each with its time. */
  readonly events: readonly string[];
}

export function daemonStateOf(recalled: Recalled): DaemonState | undefined {
  const { ledger } = recalled.memory;
  const pid = ledger && daemonPid(ledger.stack);
  const events = daemonLogOf(recalled).filter((line) => !line.startsWith(" "));
  return pid || events.length > 0 ? { pid: pid ?? null, events: events.slice(-EVENTS_SHOWN) } : undefined;
}
