// Which of its places a run starts in, and how it goes from one to another.
import { timeText } from "../../config/amounts";
import type { PlaceKind } from "../../config/places";
import { reasonIn } from "../../plan/refusals";
import type { Launched, QueueTicket } from "../../store/run-state";
import { Draft, shortId } from "./draft";
import type { Observation, OperationResult, QueueObservation, Rules } from "./events";

/** After so many, a run that Slurm has put back in its queue is left to wait there. */
const MOST_FAILED_MOVES = 3;
const MOST_FAILED_RETURNS = 6;
const MOST_FAILED_ENDINGS = 8;
const RENT_AGAIN = 300_000;

/** The first that can take all of the run now. */
export function winnerOf(
  draft: Draft,
  { hasTurn, hasNodes, waited = 0 }: QueueObservation,
  rules: Rules,
): PlaceKind | undefined {
  const { after = Infinity } = rules.places ?? {};
  const mayRent = waited >= after && draft.now >= (draft.daemon.rentAt ?? -Infinity);
  return hasTurn ? "own" : hasNodes ? "slurm" : mayRent ? "rented" : undefined;
}

export function noteStanding(draft: Draft, { standing }: QueueObservation, { places }: Rules): void {
  const { ticket } = draft.state;
  if (!ticket || !places) return;
  const rented = places.after === undefined ? undefined : `are rented once it has waited ${timeText(places.after)}`;
  draft.set({ ticket: { ...ticket, standing: { ...standing, rented } } });
}

/** For a run that has started, and cannot go on where it is for now. The result is another place that can take it. */
export function seekElsewhere(
  draft: Draft,
  launched: Launched,
  { queue, rules, date }: Observation,
): PlaceKind | undefined {
  if (!rules?.places) return undefined;
  const leaves = launched.place?.kind ?? rules.places.first;
  if (!draft.state.ticket) {
    const { own, cluster } = rules.places;
    const sites = [...(leaves === "own" ? [] : own), ...(leaves === "slurm" || !cluster ? [] : [cluster])];
    // It has waited its turn once, and keeps its number.
    draft.set({ ticket: { number: launched.number ?? 0, since: date ?? 0, sites, leaves } });
    return undefined;
  }
  if (queue) noteStanding(draft, queue, rules);
  const winner = queue && winnerOf(draft, queue, rules);
  return winner === leaves ? undefined : winner;
}

/** Slurm would start it again by itself, and another place may be sooner. */
export function leaveQueue(draft: Draft, launched: Launched, observation: Observation): void {
  if ((launched.failedMoves ?? 0) >= MOST_FAILED_MOVES) return;
  const kind = seekElsewhere(draft, launched, observation);
  const from = launched.place ?? { kind: "slurm" };
  if (kind) draft.setLaunched({ move: { to: { kind }, from, why: "its job is back in Slurm's queue" } });
}

/** A cloud without capacity is no failure of a run that has other places to wait in. */
export function wasRefused(draft: Draft, result: OperationResult): boolean {
  if (draft.state.ticket?.tries !== "rented" || result.kind !== "failed" || !reasonIn(result.said)) return false;
  draft.remember({ rentAt: draft.now + RENT_AGAIN });
  draft.log(`The cloud has refused, so the run goes on waiting:\n${result.said}`);
  return true;
}

/** The other places are given up while it is tried. */
export function tryPlace(draft: Draft, place: QueueTicket["tries"]): void {
  const { ticket } = draft.state;
  if (ticket) draft.set({ ticket: { ...ticket, tries: place } });
}

/** A move that has failed is followed by one back, which leaves ranks that are still running as they are. */
export function carryMoveOut(draft: Draft, { run, move }: Launched, { rules, locks }: Observation): void {
  if (!move || rules?.run !== run.id || !draft.mayRetry) return;
  const way = move.failure === undefined ? "on" : "back";
  const action = {
    kind: "recover",
    target: rules.target,
    silent: [],
    ended: [],
    spares: [],
    place: move.to,
    move: way,
  } as const;
  if (!draft.begin(action, locks)) return;
  if (way === "on") draft.log(`Run ${shortId(run.id)} moves, as ${move.why}.`);
  draft.setLaunched({ phase: { name: "recovering", why: move.why } });
  tryPlace(draft, move.to.kind);
}

export function afterMove(draft: Draft, result: OperationResult): void {
  const { launched } = draft.state;
  if (!launched?.move || launched.phase.name !== "recovering" || result.kind !== "failed") return;
  const { move, run, failedMoves = 0 } = launched;
  const counts = draft.state.ticket?.leaves !== undefined;
  draft.stopSeeking();
  if (move.failure === undefined && move.ranks !== "started") {
    draft.log(`The move has failed, so run ${shortId(run.id)} goes on where it was:\n${result.said}`);
    const back = { ...move, to: move.from, failure: result.said, bidsAt: undefined };
    draft.setLaunched({ move: back, failedMoves: failedMoves + Number(counts) });
    return;
  }
  const failures = (draft.daemon.failures ?? 0) + 1;
  draft.remember({ failures, retryAt: draft.now + 5000 * 2 ** failures });
  draft.log(`The up failed, which is failure ${failures} of ${MOST_FAILED_RETURNS}:\n${result.said}`);
  // Its ranks may well be running, so it is followed as it is.
  if (failures >= MOST_FAILED_RETURNS) draft.setLaunched({ phase: { name: "running" }, move: undefined });
}

/** The up that moves a run gives the daemon new orders before it ends the old VMs, so no daemon learns how that has gone. */
export function endVms(draft: Draft, { rules, locks }: Observation): void {
  if (!rules) draft.set({ leavesVms: undefined });
  else if (draft.now >= (draft.daemon.ending?.retryAt ?? -Infinity))
    draft.begin({ kind: "end VMs", target: rules.target }, locks);
}

export function afterEndingVms(draft: Draft, result: OperationResult): void {
  const failures = (draft.daemon.ending?.failures ?? 0) + Number(result.kind === "failed");
  const ending = { failures, retryAt: draft.now + 5000 * 2 ** failures };
  draft.remember({ ending: result.kind === "done" ? undefined : ending });
  if (result.kind !== "failed") return;
  const next = failures < MOST_FAILED_ENDINGS ? "The daemon tries again" : "The daemon gives up, so run up or down";
  draft.log(`The VMs that the run has left could not be ended, and are billed. ${next}:\n${result.said}`);
  if (failures >= MOST_FAILED_ENDINGS) draft.set({ leavesVms: undefined });
}
