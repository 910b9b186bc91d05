import { call, inParallel } from "../host/call";
import type { Site } from "../host/site";
import { rankTable, type RankRow } from "../plan/layout";
import { Records } from "../plan/records";
import type { RunRecord } from "./jobs";

export type RunState = "running" | "restarting" | "succeeded" | "failed" | "stopped" | "unreachable";

export interface RankStatus extends RankRow {
  readonly state: RunState;
  /** Null while the rank runs, and where its end went unrecorded. 128 + N stands for signal N. */
  readonly exitCode: number | null;
  /** On this machine's clock, in milliseconds. */
  readonly endedAt?: number;
  /** It was stopped by the workers, and not by the controller. */
  readonly halted?: boolean;
  /** Its host still holds the run, but neither the rank nor a record of its end, as after a reboot. */
  readonly vanished?: boolean;
}

export interface RunStatus {
  readonly id: string;
  readonly state: RunState;
  readonly ranks: readonly RankStatus[];
  /** How often the ranks have been started again. */
  readonly restarts: number;
  /** The host whose silence made the workers give up. */
  readonly lost?: string;
}

/** What a host said of itself, and how far its clock is ahead of ours. */
export interface Look {
  readonly records: Records;
  readonly clockAhead: number;
}

/** Takes one read-only look at each site, or asks only for its run's report. One that does not answer has no entry. */
export async function lookAt(sites: readonly Site[], question: "look" | "report" = "look"): Promise<Map<Site, Look>> {
  const looks = new Map<Site, Look>();
  await inParallel(sites, async (site) => {
    const asked = Date.now();
    const reply = await call(site, question, 60);
    if (reply.status !== 0) return;
    const records = new Records(reply.stdout);
    const now = toMilliseconds(records.one("now") ?? "");
    // The host read its clock somewhere between the two moments, so only what lies outside them is skew.
    looks.set(site, { records, clockAhead: now - Math.min(Math.max(now, asked), Date.now()) });
  });
  return looks;
}

/** `date +%s%N`, where an older Mac leaves the N as it is. */
function toMilliseconds(stamp: string): number {
  return Number(stamp.replace(/\D/g, "").padEnd(13, "0").slice(0, 13));
}

export function runStatus(run: RunRecord, looks: ReadonlyMap<Site, Look>): RunStatus {
  const byHost = new Map<string, Look>();
  for (const [site, look] of looks) {
    // A host that has moved is looked at in both places.
    if (!byHost.has(site.name) || look.records.one("run") === run.id) byHost.set(site.name, look);
  }
  const reports = [...byHost.values()].map(({ records }) => records).filter((records) => records.one("run") === run.id);
  const restarts = Math.max(
    0,
    ...reports.flatMap((records) => records.words("attempt").map(([, number]) => Number(number))),
  );
  const lost = reports.flatMap((records) => records.all("lost")).map((position) => run.members[Number(position)]?.host);
  const ranks = rankTable(run.members).map((row) => ({
    ...row,
    ...rankState(run, restarts, row, byHost.get(row.host)),
  }));
  const some = (state: RunState): boolean => ranks.some((rank) => rank.state === state);
  const worst = (["failed", "restarting", "unreachable", "running", "stopped"] as const).find(some);
  // Ranks are halted only when one has failed or a host is lost, perhaps where we cannot see.
  const hasFailed = lost.length > 0 || ranks.some(({ halted }) => halted);
  // Where one worker has seen its host lost and all ranks have succeeded, only the board was out of reach.
  const state = worst === undefined ? "succeeded" : hasFailed ? "failed" : worst;
  return {
    id: run.id,
    state,
    ranks,
    restarts,
    lost: state === "failed" ? (lost.find((host) => host !== run.members[0]?.host) ?? lost[0]) : undefined,
  };
}

function rankState(
  run: RunRecord,
  restarts: number,
  row: RankRow,
  look: Look | undefined,
): Omit<RankStatus, keyof RankRow> {
  if (!look) return { state: "unreachable", exitCode: null };
  const { records, clockAhead } = look;
  if (records.one("run") !== run.id) return { state: "failed", exitCode: null };
  const supervised = records.all("supervised").includes(row.worker);
  const attempt = Number(records.words("attempt").find(([key]) => key === row.worker)?.[1] ?? 0);
  const [, code, how, stamp] = records.words("exit").find(([rank]) => rank === String(row.rank)) ?? [];
  if (stamp === undefined) return { state: supervised ? "running" : "failed", exitCode: null, vanished: !supervised };
  const ended = how !== "exited" ? "stopped" : code === "0" ? "succeeded" : "failed";
  const goesAgain =
    supervised &&
    how !== "stopped" &&
    attempt < (run.maxRestarts ?? 0) &&
    (ended !== "succeeded" || attempt < restarts);
  const end = { exitCode: Number(code), endedAt: toMilliseconds(stamp) - clockAhead };
  return goesAgain ? { state: "restarting", ...end } : { state: ended, halted: how === "halted", ...end };
}

/** The rank whose failure the others most likely followed. One that vanished unrecorded comes before all. */
export function firstFailure({ ranks }: RunStatus): RankStatus | undefined {
  return ranks.filter((rank) => rank.state === "failed").sort((a, b) => (a.endedAt ?? 0) - (b.endedAt ?? 0))[0];
}

/** It was ended from outside: by muster, by a reboot, or by an outage. How its program would have done is not known. */
export function wasCutShort({ state, ranks, lost }: RunStatus): boolean {
  return state === "stopped" || lost !== undefined || ranks.some(({ vanished }) => vanished);
}

export function mayBeRunning({ ranks }: RunStatus): boolean {
  return ranks.some(({ state }) => state === "running" || state === "restarting" || state === "unreachable");
}

/** Its outcome is settled, and every rank that can be seen has ended. */
export function isOver({ state, ranks }: RunStatus): boolean {
  return state !== "unreachable" && ranks.every((rank) => rank.state !== "running" && rank.state !== "restarting");
}

/** Such as "4 running, 2 succeeded". */
export function summarise({ ranks }: RunStatus): string {
  const states = [...new Set(ranks.map((rank) => rank.state))].sort();
  return states.map((state) => `${ranks.filter((rank) => rank.state === state).length} ${state}`).join(", ");
}
