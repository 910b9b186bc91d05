import type { Look } from "../../host/look";
import type { Site } from "../../host/site";
import { rankTable, type RankRow } from "../../plan/layout";
import { blamedHost, endOf, exitsIn, outcomeOf, type RankState } from "../../plan/outcome";
import type { RunRecord } from "../../store/schema";
import { jobIn, type JobStatus } from "./job";
import { turnIn, type Turn } from "./turn";

export interface RankStatus extends RankRow {
  readonly state: RankState;
  /** Null while the rank runs, and where its end went unrecorded. 128 + N stands for signal N. */
  readonly exitCode: number | null;
  /** On this machine's clock, in milliseconds. */
  readonly endedAt?: number;
  /** It was stopped by the workers, and not by the controller. */
  readonly halted?: boolean;
  /** Its host answers, but has lost it or its keeper, as after a reboot. */
  readonly vanished?: boolean;
  /** It was ended for `run.stall_timeout`. */
  readonly stalled?: boolean;
}

export interface RunStatus {
  readonly id: string;
  readonly state: RankState;
  readonly ranks: readonly RankStatus[];
  /** How often the ranks have been started again. */
  readonly restarts: number;
  /** The host whose silence made the workers give up. */
  readonly lost?: string;
  /** Why the daemon no longer tries to recover it. */
  readonly givenUp?: string;
  /** The run that a host has started in its place. */
  readonly replacedBy?: string;
  readonly job?: JobStatus;
  readonly turn?: Turn;
}

export function runStatus(run: RunRecord, looks: ReadonlyMap<Site, Look>): RunStatus {
  const byHost = new Map<string, Look>();
  for (const [site, look] of looks) {
    // A host that has moved is looked at in both places.
    if (!byHost.has(site.name) || look.records.one("run") === run.id) byHost.set(site.name, look);
  }
  const reports = [...byHost.values()].map(({ records }) => records).filter((records) => records.one("run") === run.id);
  const restarts = Math.max(
    run.earlierRestarts ?? 0,
    ...reports.flatMap((records) => records.words("attempt").map(([, number]) => Number(number))),
  );
  const named = new Map(
    [...byHost].flatMap(([host, { records }]) => {
      const missed = records.one("run") === run.id ? run.members[Number(records.one("lost"))]?.host : undefined;
      return missed === undefined ? [] : [[host, missed] as const];
    }),
  );
  const turn = turnIn(reports[0]);
  const ranks = rankTable(run.members).map((row) => ({
    ...row,
    device: (turn?.state === "served" ? turn.devices[row.rank] : undefined) ?? row.device,
    ...rankState(run, restarts, row, byHost.get(row.host)),
  }));
  const state = outcomeOf(ranks, named.size > 0);
  const lost = state === "failed" ? blamedHost(named, run.members[0]?.host) : undefined;
  const replacedBy = [...byHost.values()]
    .map(({ records }) => records.one("run"))
    .find((id) => id !== undefined && id !== run.id);
  return { id: run.id, state, ranks, restarts, lost, replacedBy, job: jobIn(reports[0]), turn };
}

function rankState(
  run: RunRecord,
  restarts: number,
  row: RankRow,
  look: Look | undefined,
): Omit<RankStatus, keyof RankRow> {
  if (!look) return { state: "unreachable", exitCode: null };
  const { records, clockAhead } = look;
  if (records.one("run") !== run.id)
    return { state: "failed", exitCode: null, vanished: records.one("run") === undefined };
  const supervised = records.all("supervised").includes(row.worker);
  const attempt = Number(records.words("attempt").find(([key]) => key === row.worker)?.[1] ?? 0);
  const exit = exitsIn(records.all("exit")).find(({ rank }) => rank === row.rank);
  const isQueued = jobIn(records)?.state === "queued" || turnIn(records)?.state === "waiting";
  if (!exit && supervised && isQueued) return { state: "queued", exitCode: null };
  if (!exit) return { state: supervised ? "running" : "failed", exitCode: null, vanished: !supervised };
  const end = endOf(exit);
  // A host that shuts down sends TERM to the ranks and to their keeper alike.
  if (end.state !== "succeeded" && records.all("abandoned").includes(row.worker))
    return { state: "failed", exitCode: exit.code, vanished: true };
  const goesAgain =
    supervised &&
    exit.how !== "stopped" &&
    attempt < (run.maxRestarts ?? 0) &&
    (end.state !== "succeeded" || attempt < restarts);
  return { ...(goesAgain ? { state: "restarting" } : end), exitCode: exit.code, endedAt: exit.at - clockAhead };
}

/** The rank whose failure the others most likely followed. One that vanished unrecorded comes before all. */
export function firstFailure({ ranks }: RunStatus): RankStatus | undefined {
  // In a stall, a rank on another host may see its peers go before it is asked for its stacks.
  return (
    ranks.find(({ stalled }) => stalled) ??
    ranks.filter((rank) => rank.state === "failed").sort((a, b) => (a.endedAt ?? 0) - (b.endedAt ?? 0))[0]
  );
}

/** It was ended from outside: by muster, by Slurm, by a reboot or by an outage. How its program would have done is not known. */
export function wasCutShort({ state, ranks, lost, job, turn }: RunStatus): boolean {
  const isEnded = state === "stopped" || turn?.state === "missed" || (lost ?? job?.ending) !== undefined;
  return isEnded || ranks.some(({ vanished }) => vanished);
}

const isGoing = ({ state }: RankStatus): boolean => ["queued", "running", "restarting"].includes(state);

export function mayBeRunning({ ranks }: RunStatus): boolean {
  return ranks.some((rank) => isGoing(rank) || rank.state === "unreachable");
}

/** `run.on_change: keep` leaves such a run alone. */
export function mayHaveWork(status: RunStatus): boolean {
  return mayBeRunning(status) && status.turn?.state !== "waiting";
}

/** Its outcome is settled, and every rank that can be seen has ended. */
export function isOver({ state, ranks }: RunStatus): boolean {
  return state !== "unreachable" && state !== "recovering" && !ranks.some(isGoing);
}

/** Such as "4 running, 2 succeeded". */
export function summarise({ ranks }: RunStatus): string {
  const states = [...new Set(ranks.map((rank) => rank.state))].sort();
  return states.map((state) => `${ranks.filter((rank) => rank.state === state).length} ${state}`).join(", ");
}

/**
 * The rank to blame, given a `later` look, in which a host may know of an earlier failure. By then another command may
 * have replaced the run or cleaned the hosts, so only an exit that is on record counts there.
 */
export function rankToBlame(seen: RunStatus, later: RunStatus): RankStatus | undefined {
  const ranks = seen.ranks.map((rank, index) => {
    const now = later.ranks[index];
    return rank.state !== "failed" && now && now.exitCode !== null ? now : rank;
  });
  return firstFailure({ ...seen, ranks });
}
