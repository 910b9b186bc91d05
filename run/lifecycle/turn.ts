import { plural } from "../../config/amounts";
import type { Look } from "../../host/look";

/** A run that has been left to wait on its host, as report_turn in turn.sh tells of it. */
export type Turn =
  /** For the run that it starts from, or else for its GPUs. */
  | { readonly state: "waiting"; readonly run?: string; readonly ahead: number; readonly isBlocked?: boolean }
  | { readonly state: "served"; readonly devices: readonly string[] }
  | { readonly state: "missed"; readonly why: string };

export function turnIn(records: Look["records"] | undefined): Turn | undefined {
  const why = records?.one("unstarted");
  if (why !== undefined) return { state: "missed", why };
  const [what, ...rest] = records?.words("waits")[0] ?? [];
  if (what === "run") return { state: "waiting", run: rest.join(" "), ahead: 0 };
  if (what) return { state: "waiting", ahead: Number(rest[0]), isBlocked: rest[1] === "blocked" };
  const devices = records?.words("served")[0];
  return devices && { state: "served", devices: devices.filter(Boolean) };
}

export function describeTurn(turn: Turn): string {
  if (turn.state === "missed") return `It never started: ${turn.why.replace(/[^?]$/, "$&.")}`;
  if (turn.state === "served") return "Its turn has come.";
  if (turn.isBlocked) return "It waits on its host for GPUs that a program outside muster is using.";
  return turn.run === undefined
    ? `It waits on its host for free GPUs, behind ${plural(turn.ahead, "job")}.`
    : `It waits on its host for run ${turn.run}.`;
}
