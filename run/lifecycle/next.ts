// The one function that moves a run's state. It reads no clock, file or host.
import { plural } from "../../config/amounts";
import type { Site } from "../../host/site";
import type { QueueTicket, RunState } from "../../store/run-state";
import { Draft, shortId } from "./draft";
import type { CommandEvent, Observation, OperationAction, OperationResult, RunEvent, Transition } from "./events";
import { afterCollecting, followRun, isSameAttempt } from "./following";
import { afterRecovery } from "./loss";
import { afterAsking } from "./machines";
import {
  afterEndingVms,
  afterMove,
  carryMoveOut,
  endVms,
  noteStanding,
  tryPlace,
  wasRefused,
  winnerOf,
} from "./places";
import { hasVmsToEnd, hostsToClean, isDueDown, isMoving, recoveryUnderWay, runToFollow } from "./queries";

const MOST_FAILED_STARTS = 3;
/** To lose this many races for GPUs that looked free counts as a failure. */
const MOST_RACES = 5;

export function next(state: RunState, event: RunEvent, now: number): Transition {
  const draft = new Draft(state, now);
  apply(draft, event);
  return { state: draft.state, actions: draft.actions };
}

function apply(draft: Draft, event: RunEvent): void {
  const { launched, ticket, operation } = draft.state;
  switch (event.kind) {
    case "user locked":
      if (!operation) return;
      draft.log("A command of the user's has taken over.");
      return void draft.actions.push({ kind: "cancel operation" });
    case "user stopped":
      return stop(draft, event.run);
    case "move asked":
      if (launched?.phase.name !== "running" || launched.move || !isSameAttempt(launched.run, event.run)) return;
      draft.remember({ retryAt: undefined });
      return draft.setLaunched({
        move: { to: event.to, from: launched.place ?? { kind: "own" }, why: "you have asked for that" },
      });
    case "move went on":
      return launched?.move && draft.setLaunched({ move: { ...launched.move, ...event.step } });
    case "place tried":
      return draft.setLaunched({ tried: event.sites });
    case "user collected":
      // With a policy, the daemon has more to see to.
      if (draft.state.policy || launched?.phase.name !== "running" || !isSameAttempt(launched.run, event.run)) return;
      draft.log(`Run ${shortId(event.run.id)} has succeeded.`);
      return draft.setLaunched({ phase: { name: "collected", how: "ended" } });
    case "user began down":
      // Or the daemon would go on with an on_end that the user has taken over.
      return draft.set({ teardown: undefined });
    case "up began":
      return beginUp(draft, event);
    case "ticket taken":
      return draft.set({ ticket: event.ticket });
    case "ticket withdrawn":
      return draft.withdrawTicket();
    case "race lost":
      return draft.set({ ticket: ticket && { ...ticket, hasLostRace: true } });
    case "renting":
      return draft.set({ launches: event.launches });
    case "cloud answered":
      return draft.remember({ machines: event.machines });
    case "launched":
      return launch(draft, event);
    case "instructed":
      return instruct(draft, event);
    case "launch removed":
      // In a recovery the run goes on, in the same folders.
      return launched?.phase.name === "recovering" ? undefined : draft.set({ launched: undefined });
    case "daemon dismissed":
      if (launched?.phase.name === "recovering") draft.setLaunched({ phase: { name: "running" } });
      draft.set({ policy: undefined });
      return draft.withdrawTicket();
    case "daemon started":
      // The clock may have begun anew with a reboot.
      if (launched?.onProbationSince)
        draft.setLaunched({ onProbationSince: Math.min(launched.onProbationSince, draft.now) });
      return draft.set({ daemon: { process: event.process } });
    case "daemon ready":
      forgetOperation(draft);
      // It may have left Pulumi's lock, which the muster command clears by itself.
      if (operation && operation !== "clean" && event.target?.project)
        draft.begin({ kind: "unlock", target: event.target }, event.locks);
      return;
    case "operation gone":
      return forgetOperation(draft);
    case "observed":
      return decide(draft, event);
    case "operation ended":
      return endOperation(draft, event.action, event.result);
    case "collected":
      return afterCollecting(draft, event);
    case "checkpoint":
      if (!isSameAttempt(launched?.run, event.run)) return;
      if (event.isNew && launched?.phase.name === "running")
        draft.setLaunched({ failures: undefined, onProbationSince: undefined });
      return draft.setLaunched({ checkpointTrouble: event.trouble });
  }
}

function forgetOperation(draft: Draft): void {
  if (draft.state.ticket?.leaves) tryPlace(draft, undefined);
  draft.set({ operation: undefined });
}

/** The daemon then neither starts it, nor recovers it, nor takes the stack down. */
function stop(draft: Draft, run: string): void {
  const { launched, ticket } = draft.state;
  if (ticket?.run === run) {
    draft.withdrawTicket();
    draft.set({ unstarted: { run, how: "stopped" } });
    draft.log(`Run ${shortId(run)} was taken out of the queue.`);
  }
  if (launched?.run.id === run) draft.endRun({ how: "stopped" });
}

function beginUp(draft: Draft, { retired, starting, leavesVms, launch }: CommandEvent & { kind: "up began" }): void {
  draft.set({ retired, starting, leavesVms, teardown: undefined });
  // A run that has ended meanwhile stays so.
  if (!launch || !draft.state.launched || "how" in draft.state.launched.phase) return;
  const why = launch.recovery;
  if (why === undefined) draft.setLaunched({ phase: { name: "running" }, move: undefined });
  else if (!recoveryUnderWay(draft.state)) draft.setLaunched({ phase: { name: "recovering", why } });
}

function launch(draft: Draft, event: CommandEvent & { kind: "launched" }): void {
  const { launched, ticket } = draft.state;
  const wait = event.launch.run.wasQueued ? "queued" : undefined;
  const goesOn = launched?.run.id === event.launch.run.id && launched.phase.name === "recovering";
  const kept = goesOn
    ? {
        phase: { ...launched.phase, timedOut: undefined },
        failures: launched.failures,
        move: launched.move && { ...launched.move, ranks: "started" as const },
        failedMoves: launched.move?.failure === undefined ? undefined : launched.failedMoves,
        number: launched.number,
      }
    : undefined;
  draft.set({
    launched: { ...event.launch, phase: { name: "running" }, number: ticket?.number, wait, ...kept },
    starting: undefined,
    unstarted: undefined,
  });
  draft.remember({
    due: undefined,
    lostAt: undefined,
    troubleSince: undefined,
    asked: undefined,
    machines: undefined,
  });
  // The host has taken the ticket over.
  if (wait) return draft.set({ ticket: undefined });
  draft.withdrawTicket();
  // If the up is cut short now, the daemon has to finish it.
  if (ticket && event.hasOrders) draft.set({ ticket: { ...ticket, isServed: true } });
}

/** Only now are the launch and the daemon's orders in Pulumi's state. */
function instruct(draft: Draft, { policy, queues, login }: CommandEvent & { kind: "instructed" }): void {
  const { launched, ticket } = draft.state;
  if (launched?.phase.name === "recovering") {
    const failures = { count: launched.failures?.count ?? 0, spares: [] };
    draft.setLaunched({ phase: { name: "running" }, failures, onProbationSince: draft.now, move: undefined });
  }
  const isQueued = ticket && queues && launched?.run.id !== policy.run;
  const sites = [...(ticket?.sites.filter(({ id }) => id !== login?.id) ?? []), ...(login ? [login] : [])];
  draft.set({ policy, ticket: isQueued ? { ...ticket, sites, run: policy.run } : undefined });
  if (isQueued) draft.set({ unstarted: undefined });
  else draft.forget();
}

function decide(draft: Draft, observation: Observation): void {
  const { ticket, retired, operation } = draft.state;
  if (operation) return;
  const followed = runToFollow(draft.state);
  if (ticket?.run !== undefined && ticket.run === observation.rules?.run) awaitTurn(draft, ticket, observation);
  else if (followed && isMoving(draft.state)) carryMoveOut(draft, followed, observation);
  else if (followed) followRun(draft, followed, observation);
  else if (isDueDown(draft.state)) takeDown(draft, observation);

  if (hasVmsToEnd(draft.state)) endVms(draft, observation);
  const site = hostsToClean(draft.state).find(({ id }) => observation.returned.some((each) => each.id === id));
  if (site && retired) draft.begin({ kind: "clean", site, results: retired.results }, observation.locks);
}

function awaitTurn(
  draft: Draft,
  { isServed, tries, mayHaveVms }: QueueTicket,
  { queue, rules, locks }: Observation,
): void {
  if (!queue || !rules) return;
  noteStanding(draft, queue, rules);
  // An up that did not finish may have started the ranks, so no other place is tried.
  const winner = tries ?? winnerOf(draft, queue, rules);
  if (!isServed && !winner && mayHaveVms) {
    // An up that names no place puts the run back in all of its queues, with no VM.
    if (draft.mayRetry) draft.begin({ kind: "start", target: rules.target, silent: queue.silent }, locks);
  } else if (!isServed && !winner) {
    draft.remember({ lockedOutSince: undefined });
    draft.log(`Run ${shortId(rules.run)} waits for its GPUs, behind ${plural(queue.ahead, "job")}.`);
  } else if (draft.mayRetry) {
    draft.log(`The turn of run ${shortId(rules.run)} has come.`);
    const place = rules.places && { kind: winner ?? "own" };
    const hasBegun = draft.begin(
      { kind: "start", target: rules.target, silent: queue.silent, ...(place && { place }) },
      locks,
    );
    if (hasBegun && place) tryPlace(draft, place.kind);
    if (!hasBegun) draft.remember({ lockedOutSince: draft.daemon.lockedOutSince ?? draft.now });
  }
}

/** What it has reserved stays its own for the next try. An up that has found the GPUs gone has left the run queued. */
function afterStart(draft: Draft, result: OperationResult): void {
  const { ticket } = draft.state;
  if (ticket?.run === undefined) return;
  const lockedOutSince = result.kind === "held" ? (draft.daemon.lockedOutSince ?? draft.now) : undefined;
  const lostRaces = (draft.daemon.lostRaces ?? 0) + Number(ticket.hasLostRace === true);
  const isRefused = wasRefused(draft, result);
  const mayHaveVms = isRefused || (result.kind === "done" ? undefined : ticket.mayHaveVms);
  const tries = result.kind === "done" || isRefused || ticket.hasLostRace ? undefined : ticket.tries;
  draft.set({ ticket: { ...ticket, hasLostRace: undefined, tries, mayHaveVms } });
  draft.remember({ lockedOutSince, lostRaces, retryAt: draft.now + 500 });
  if (result.kind !== "failed" || isRefused || (ticket.hasLostRace && lostRaces % MOST_RACES !== 0)) return;

  const failures = (draft.daemon.failures ?? 0) + 1;
  draft.remember({ failures, retryAt: draft.now + 3000 * failures });
  draft.log(`The up failed, which is failure ${failures} of ${MOST_FAILED_STARTS}:\n${result.said}`);
  if (failures < MOST_FAILED_STARTS) return;
  const why = `its turn came, but it could not be started:\n${result.said}`;
  draft.set({ unstarted: { run: ticket.run, how: "given up", why } });
  draft.withdrawTicket();
  draft.forget();
}

/** A destroy that succeeds stops the daemon with the rest. One that lacks a host is tried again until that is back. */
function takeDown(draft: Draft, { rules, locks }: Observation): void {
  const target = draft.state.teardown ?? rules?.target;
  if (!target) return draft.set({ policy: undefined });
  if (!draft.state.teardown) draft.log("The run is over, so the stack goes down, as run.on_end asks.");
  if (draft.mayRetry && draft.begin({ kind: "down", target }, locks)) draft.set({ teardown: target });
}

function afterDown(draft: Draft, result: OperationResult): void {
  if (result.kind === "done") return draft.set({ teardown: undefined });
  if (result.kind === "held") return;
  const failures = (draft.daemon.failures ?? 0) + 1;
  if (failures === 1) draft.log(`The down failed, and is tried again:\n${result.said}`);
  draft.remember({ failures, retryAt: draft.now + Math.min(1_800_000, 10_000 * 2 ** failures) });
}

function afterCleaning(draft: Draft, { id, name }: Site, result: OperationResult): void {
  const { retired } = draft.state;
  if (result.kind === "failed") draft.log(`${name} is back, but could not be cleaned: ${result.said}`);
  if (result.kind !== "done" || !retired) return;
  draft.set({ retired: { ...retired, sites: retired.sites.filter((site) => site.id !== id) } });
  draft.log(`${name} is back. It has been cleaned, and what it held is among the results.`);
}

function endOperation(draft: Draft, action: OperationAction, result: OperationResult): void {
  draft.set({ operation: undefined });
  if (result.kind === "done" && ["recover", "start", "end VMs"].includes(action.kind))
    draft.set({ leavesVms: undefined });
  if (action.kind === "end VMs") afterEndingVms(draft, result);
  else if (action.kind === "recover" && action.move) afterMove(draft, result);
  else if (action.kind === "recover") afterRecovery(draft, action.spares, result);
  else if (action.kind === "start") afterStart(draft, result);
  else if (action.kind === "down") afterDown(draft, result);
  else if (action.kind === "ask clouds") afterAsking(draft, result);
  else if (action.kind === "clean") afterCleaning(draft, action.site, result);
}
