import { call, inParallel } from "../host/call";
import type { Site } from "../host/site";
import { rankTable, type RankRow } from "../plan/layout";
import { Records } from "../plan/records";
import type { RunRecord } from "./jobs";

export type RunState = "running" | "succeeded" | "failed" | "stopped" | "unreachable";

export interface RankStatus extends RankRow {
  readonly state: RunState;
  /** Null while the rank runs, and where its end went unrecorded. 128 + N stands for signal N. */
  readonly exitCode: number | null;
  /** On this machine's clock, in milliseconds. */
  readonly endedAt?: number;
}

export interface RunStatus {
  readonly id: string;
  readonly state: RunState;
  readonly ranks: readonly RankStatus[];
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
  const ranks = rankTable(run.members).map((row) => ({ ...row, ...rankState(run.id, row, byHost.get(row.host)) }));
  const worstFirst = ["failed", "unreachable", "running", "stopped"] as const;
  return {
    id: run.id,
    state: worstFirst.find((state) => ranks.some((rank) => rank.state === state)) ?? "succeeded",
    ranks,
  };
}

function rankState(runId: string, row: RankRow, look: Look | undefined): Omit<RankStatus, keyof RankRow> {
  if (!look) return { state: "unreachable", exitCode: null };
  const { records, clockAhead } = look;
  if (records.one("run") !== runId) return { state: "failed", exitCode: null };
  const [, code, how, stamp] = records.words("exit").find(([rank]) => rank === String(row.rank)) ?? [];
  if (stamp === undefined)
    return { state: records.all("supervised").includes(row.worker) ? "running" : "failed", exitCode: null };
  const state = how === "stopped" ? "stopped" : code === "0" ? "succeeded" : "failed";
  return { state, exitCode: Number(code), endedAt: toMilliseconds(stamp) - clockAhead };
}

/** The rank whose failure the others most likely followed. One that vanished unrecorded comes before all. */
export function firstFailure({ ranks }: RunStatus): RankStatus | undefined {
  return ranks.filter((rank) => rank.state === "failed").sort((a, b) => (a.endedAt ?? 0) - (b.endedAt ?? 0))[0];
}

export function mayBeRunning({ ranks }: RunStatus): boolean {
  return ranks.some((rank) => rank.state === "running" || rank.state === "unreachable");
}

/** Such as "4 running, 2 succeeded". */
export function summarise({ ranks }: RunStatus): string {
  const states = [...new Set(ranks.map((rank) => rank.state))].sort();
  return states.map((state) => `${ranks.filter((rank) => rank.state === state).length} ${state}`).join(", ");
}
