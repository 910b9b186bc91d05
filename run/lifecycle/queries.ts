// What the run's state says. The daemon, the commands and the program all go by these.
import type { Site } from "../../host/site";
import type { Launched, RunEnding, RunState } from "../../store/run-state";
import type { RunRecord } from "../../store/schema";
import type { RunStatus } from "./status";

export function endingOf({ launched, unstarted }: RunState, id: string): RunEnding | undefined {
  if (launched?.run.id === id && "how" in launched.phase) return launched.phase;
  return unstarted?.run === id ? unstarted : undefined;
}

/** The daemon would recover it from the loss of a host, or is moving it. */
export function recovers(state: RunState, id: string): boolean {
  const { policy, launched } = state;
  return (
    launched?.run.id === id &&
    policy?.run === id &&
    (policy.recovers || launched.move !== undefined) &&
    endingOf(state, id) === undefined
  );
}

/** It was waiting on its host when it was last seen. */
export function waitsOnHost({ launched }: RunState): boolean {
  return launched?.run.wasQueued === true && launched.wait === "queued" && launched.phase.name === "running";
}

/** Why it is being recovered, if it is. */
export function recoveryUnderWay({ launched }: RunState): string | undefined {
  return launched?.phase.name === "recovering" ? launched.phase.why : undefined;
}

export function isMoving({ launched }: RunState): boolean {
  return launched?.move !== undefined && !("how" in launched.phase);
}

/** Its ranks are lost, or are being stopped. A move leaves them alone until their new place is ready. */
export function isBeingReplaced({ launched }: RunState): boolean {
  return launched?.phase.name === "recovering" && (!launched.move || launched.move.ranks !== undefined);
}

/** The run as a recovery has started it since this record was made, if one has. */
export function laterLaunchOf({ launched }: RunState, { id, recoveries = 0 }: RunRecord): Launched | undefined {
  return launched?.run.id === id && (launched.run.recoveries ?? 0) > recoveries ? launched : undefined;
}

/** Ranks fail when they lose a peer, so a failure beside a silent host is put down to that host. */
function hasLostHost({ state, lost, ranks }: RunStatus): boolean {
  const isAnySilent = ranks.some((rank) => rank.state === "unreachable");
  return lost !== undefined || ranks.some(({ vanished }) => vanished) || (state === "failed" && isAnySilent);
}

/** What the hosts say, in the light of what is being done about it. */
export function inLightOf(state: RunState, run: RunRecord, status: RunStatus): RunStatus {
  const ending = endingOf(state, run.id);
  if (ending?.how === "given up")
    return { ...status, state: "failed", lost: status.lost ?? ending.host, givenUp: ending.why };
  // It was stopped while it was waiting to be recovered.
  if (ending?.how === "stopped" && hasLostHost(status)) return { ...status, state: "stopped" };
  // A recovery may have ended while the hosts were being asked.
  const isLater = !ending && laterLaunchOf(state, run) !== undefined;
  const isUnderWay = isBeingReplaced(state) || hasLostHost(status);
  return isLater || (recovers(state, run.id) && isUnderWay) ? { ...status, state: "recovering" } : status;
}

/** The run whose results have yet to come home. */
export function runToFollow({ launched }: RunState): Launched | undefined {
  return launched?.phase.name === "collected" ? undefined : launched;
}

/** `muster stop` keeps the cluster. */
export function isDueDown({ policy, launched, unstarted, teardown }: RunState): boolean {
  const isCollected = launched?.phase.name === "collected" && launched.phase.how !== "stopped";
  // The tries to start it may have rented VMs.
  const over = isCollected ? launched.run.id : unstarted?.how === "given up" ? unstarted.run : undefined;
  return teardown !== undefined || (policy?.endsDown === true && policy.run === over);
}

/** A recovery or a move that is under way ends them itself, and so does a down. */
export function hasVmsToEnd(state: RunState): boolean {
  const { leavesVms, launched } = state;
  const isSettled = launched !== undefined && launched.phase.name !== "recovering" && !isMoving(state);
  return leavesVms === true && isSettled && !isDueDown(state);
}

/** A host that the run has yet to leave may hold its latest checkpoint, or its ranks. */
export function hostsToClean(state: RunState): Site[] {
  const inUse = runToFollow(state)?.sites ?? [];
  return state.retired?.sites.filter(({ id }) => inUse.every((site) => site.id !== id)) ?? [];
}

/** Beside listening for joiners. The daemon runs only while it has any. */
export function daemonHasWork(state: RunState): boolean {
  const hasChores = isDueDown(state) || hasVmsToEnd(state) || hostsToClean(state).length > 0;
  return (runToFollow(state) ?? state.ticket?.run) !== undefined || hasChores;
}

/** `recovered-N` stands for the Nth recovery. */
export type Happening = "started" | `recovered-${number}` | "ended";

/** What `run.notify` is due to have been told of by now. */
export function happeningsOf({ launched, unstarted }: RunState, id: string, hasWaited: boolean): Happening[] {
  if (launched?.run.id !== id) return unstarted?.run === id ? ["ended"] : [];
  const { recoveries } = launched.run;
  return [
    ...(hasWaited || launched.wait === "over" ? (["started"] as const) : []),
    ...(recoveries ? ([`recovered-${recoveries}`] as const) : []),
    ...(launched.phase.name === "collected" ? (["ended"] as const) : []),
  ];
}
