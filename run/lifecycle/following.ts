// From the start of a run's ranks until its results are home.
import { PLACEHOLDER } from "../../config/host-names";
import type { Site } from "../../host/site";
import type { Launched, RunState } from "../../store/run-state";
import type { RunRecord } from "../../store/schema";
import { Draft, shortId } from "./draft";
import type { DaemonEvent, Observation, RunObservation } from "./events";
import { answering, considerRecovery, unreachableIn } from "./loss";
import { fatesOf } from "./machines";
import { leaveQueue } from "./places";
import { inLightOf, isBeingReplaced } from "./queries";
import { isOver } from "./status";

const COPY_ATTEMPTS = 10;

export function isSameAttempt(one: RunRecord | undefined, other: RunRecord): boolean {
  return one?.id === other.id && one.recoveries === other.recoveries;
}

export function followRun(draft: Draft, launched: Launched, observation: Observation): void {
  const { run: seen, rules } = observation;
  if (!seen || !isSameAttempt(seen.run, launched.run)) return;
  const { id } = launched.run;
  const policy = rules?.run === id && draft.state.policy?.run === id ? draft.state.policy : undefined;
  const status = inLightOf(draft.state, launched.run, seen.status);
  const { phase } = launched;
  const { job } = status;
  if (job?.state === "queued" && !launched.wait) draft.setLaunched({ wait: "queued" });
  else if ((job?.state === "running" || status.turn?.state === "served") && launched.wait)
    draft.setLaunched({ wait: "over" });
  // Once it is being collected, a host that falls silent does not take its end back.
  const hadEnded = phase.name === "ended" && (phase.how === "ended" || phase.failedCopies > 0);
  if (hadEnded || (isOver(status) && !seen.isAnySupervised)) {
    if (phase.name !== "ended") {
      draft.endRun({ how: status.state === "stopped" ? "stopped" : "ended" });
      draft.log(`Run ${shortId(id)} ${status.state === "stopped" ? "was" : "has"} ${status.state}.`);
    }
    return bringResultsHome(draft, observation, seen, policy);
  }
  // The stop did not reach every host.
  if (phase.name === "ended") {
    if (seen.isAnySupervised) draft.actions.push({ kind: "stop ranks", run: id, sites: answering(launched, seen) });
    return;
  }

  if (job?.state === "queued") return leaveQueue(draft, launched, observation);
  if (status.state === "running") draft.stopSeeking();

  const isUnseen = status.state === "unreachable" && status.ranks.every(({ state }) => state !== "running");
  const recovery = policy?.recovers ? rules?.recovery : undefined;
  if (!rules || !recovery) {
    if (isUnseen && policy?.endsDown) endIfTaken(draft, observation, id, unreachableIn(status));
    return;
  }
  const isLoss = status.state === "recovering" || isUnseen;
  const isTrouble = isLoss || status.state === "failed";
  draft.remember({ troubleSince: isTrouble ? (draft.daemon.troubleSince ?? draft.now) : undefined });
  if (!isLoss) draft.remember({ due: undefined, lostAt: undefined });
  if (isLoss) considerRecovery(draft, { launched, status, seen, observation, recovery, target: rules.target });
}

/** With its VMs gone, nobody is left to say that the run has ended, and the stack's others would go on being billed. */
function endIfTaken(draft: Draft, observation: Observation, id: string, silent: readonly string[]): void {
  if (fatesOf(draft, observation, silent)?.size !== silent.length) return;
  const why = `the cloud has taken ${silent.join(", ")}`;
  draft.endRun({ how: "given up", host: silent[0], why });
  draft.log(`Run ${shortId(id)} has failed, as ${why}.`);
}

/** The run does not need this: without it, the next command does it. With no VM, `on_end` waits for as long as it takes. */
function bringResultsHome(
  draft: Draft,
  observation: Observation,
  seen: RunObservation,
  policy: RunState["policy"],
): void {
  const { launched } = draft.state;
  if (!launched || !draft.mayRetry) return;
  if (policy?.recovers) draft.actions.push({ kind: "free GPUs", sites: answering(launched, seen) });
  if (!policy?.endsDown) {
    draft.actions.push({ kind: "collect", launched, sites: launched.sites, mayGiveUp: true });
    return;
  }
  // A host of the user's that has fallen silent keeps what it has. A VM is waited for, unless the cloud has ended it.
  const silent = launched.sites.flatMap(({ name }) => (seen.contacts.get(name)?.hasFailed ? name : []));
  const fates = fatesOf(draft, observation, silent);
  if (!fates) return;
  const isRented = ({ name }: Site): boolean => observation.rules?.machines.some(({ host }) => host === name) === true;
  const sites = launched.sites.filter((site) =>
    isRented(site) || PLACEHOLDER.test(site.name) ? !fates.get(site.name)?.isEnded : !silent.includes(site.name),
  );
  // A down stops a VM that it cannot copy from, which would otherwise be billed in full for as long as this goes on.
  draft.actions.push({ kind: "collect", launched, sites, mayGiveUp: launched.sites.some(isRented) });
}

export function afterCollecting(draft: Draft, { action, failures }: DaemonEvent & { kind: "collected" }): void {
  const { launched } = draft.state;
  if (launched?.phase.name !== "ended" || !isSameAttempt(launched.run, action.launched.run)) return;
  const { failedCopies, ...ending } = launched.phase;
  const tries = failedCopies + 1;
  if (failures.length > 0 && tries === 1) draft.log(failures.join("\n"));
  if (failures.length === 0 || (tries >= COPY_ATTEMPTS && action.mayGiveUp)) {
    draft.setLaunched({ phase: { ...ending, name: "collected" } });
    draft.remember({ retryAt: undefined });
  } else {
    draft.setLaunched({ phase: { ...ending, failedCopies: tries } });
    draft.remember({ retryAt: draft.now + Math.min(60_000, 5000 * tries) });
  }
}

/** These ranks are the run's latest, and no recovery is taking their place. */
export function isUndisturbed(state: RunState, run: RunRecord): boolean {
  return isSameAttempt(state.launched?.run, run) && !isBeingReplaced(state);
}
