import type { StackIdentity } from "../../host/site";
import { endingOf, readNote } from "../daemon/notes";
import type { WatchJob } from "../jobs";
import type { RunRecord } from "../state/schema";
import type { RunStatus } from "./status";

// When a run under `on_lost_host: recover` counts as having lost a host.

export function recovers(stack: StackIdentity, run: RunRecord): boolean {
  const duties = readNote(stack, "duties");
  return duties?.run === run.id && duties.recovers && endingOf(stack, run) === undefined;
}

/** The run as a recovery has started it since this record was made, if one has. */
export function latestOf(stack: StackIdentity, { id, recoveries = 0 }: RunRecord): WatchJob | undefined {
  return [readNote(stack, "watch")].find((watch) => watch?.run.id === id && (watch.run.recoveries ?? 0) > recoveries);
}

/** Ranks fail when they lose a peer, so a failure beside a silent host is put down to that host. */
function hasLostHost({ state, lost, ranks }: RunStatus): boolean {
  const isAnySilent = ranks.some((rank) => rank.state === "unreachable");
  return lost !== undefined || ranks.some(({ vanished }) => vanished) || (state === "failed" && isAnySilent);
}

/** What the hosts say, in the light of what the daemon is doing about it. */
export function withRecovery(stack: StackIdentity, run: RunRecord, status: RunStatus): RunStatus {
  const ending = endingOf(stack, run);
  if (ending?.how === "given up")
    return { ...status, state: "failed", lost: status.lost ?? ending.host, givenUp: ending.why };
  // It was stopped while it was waiting to be recovered.
  if (ending?.how === "stopped" && hasLostHost(status)) return { ...status, state: "stopped" };
  // A recovery may have ended while the hosts were being asked. It writes its run before it removes its note.
  const isUnderWay =
    readNote(stack, "recovering")?.run === run.id || latestOf(stack, run) !== undefined || hasLostHost(status);
  return recovers(stack, run) && isUnderWay ? { ...status, state: "recovering" } : status;
}

/** The hosts that are to blame, and a clause that says so. */
export function lossOf({ ranks, lost }: RunStatus): { hosts: string[]; why: string } {
  const hostsOf = (some: typeof ranks): string[] => [...new Set(some.map(({ host }) => host))];
  const silent = hostsOf(ranks.filter(({ state }) => state === "unreachable"));
  const rebooted = hostsOf(ranks.filter(({ vanished }) => vanished));
  if (silent.length > 0) return { hosts: silent, why: `${silent.join(", ")} fell silent` };
  if (rebooted.length > 0)
    return { hosts: rebooted, why: `${rebooted.join(", ")} lost its ranks to a reboot or a kill` };
  return { hosts: lost ? [lost] : [], why: lost ? `${lost} was cut off` : "a host was lost" };
}

/**
 * How long after `unreachable_timeout` a worker that is cut off may still have ranks. It may have been heard a beat
 * before the cut, be waiting for rsync as the time runs out, and then give them 3 s. See confer and tell in keeper.sh.
 */
export function fenceSeconds({ members }: RunRecord): number {
  return members.length <= 8 ? 10 : 20;
}
