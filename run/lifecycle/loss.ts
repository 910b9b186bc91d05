// When the loss of hosts calls for an `up`, and with which hosts.
import { plural } from "../../config/amounts";
import type { Site } from "../../host/site";
import type { Launched, RunState, Target } from "../../store/run-state";
import type { RunRecord } from "../../store/schema";
import { Draft, shortId } from "./draft";
import type { Contact, Observation, OperationResult, Rules, RunObservation } from "./events";
import { describeFate, fatesOf } from "./machines";
import { seekElsewhere, tryPlace, wasRefused } from "./places";
import { recoveryUnderWay } from "./queries";
import type { RunStatus } from "./status";

const MOST_FAILURES = 6;
const FIRST_PAUSE = 5000;
/** Ranks that are lost again this soon, with no new checkpoint, count as a recovery that has failed. */
const PROBATION = 60_000;
/** How long an answer may take: from a host that the workers have given up on, and from any other. */
const PATIENCE = { blamed: 2000, other: 12_000 };

type RecoveryRules = NonNullable<Rules["recovery"]>;

/** A run that is recovering, or that no host is seen to be running. */
export interface Loss {
  readonly launched: Launched;
  readonly status: RunStatus;
  readonly seen: RunObservation;
  readonly observation: Observation;
  readonly target: Target;
  readonly recovery: RecoveryRules;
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

export function unreachableIn({ ranks }: RunStatus): string[] {
  return [...new Set(ranks.flatMap(({ state, host }) => (state === "unreachable" ? host : [])))];
}

/**
 * By when a worker that is cut off has stopped its ranks, if its time ran out at `dueAt`. It may have been heard a beat
 * before the cut, be waiting for rsync as the time runs out, and then give them 3 s. See confer and tell in keeper.sh.
 */
export function fenceUntil({ members }: RunRecord, dueAt: number): number {
  return dueAt + (members.length <= 8 ? 10_000 : 20_000);
}

/**
 * By when the `silent` hosts have been out of touch for the whole `timeout`, and so stop their ranks. The workers' own word
 * counts first. Otherwise the time runs from when the loss was certain, since they may have heard each other until then.
 */
export function dueTimeFor(
  { launched, daemon }: RunState,
  { lost }: RunStatus,
  silent: readonly string[],
  { timeout, now }: { timeout: number; now: number },
): number {
  if (lost !== undefined) return daemon?.lostAt ?? now;
  const timedOut = launched?.phase.name === "recovering" ? launched.phase.timedOut : undefined;
  const open = silent.filter((host) => !timedOut?.includes(host));
  if (open.length === 0) return daemon?.due?.at ?? now;
  return daemon?.due && open.every((host) => daemon.due?.hosts.includes(host)) ? daemon.due.at : now + timeout;
}

export function considerRecovery(draft: Draft, loss: Loss): void {
  const { launched, status, seen, recovery } = loss;
  // A spare that has not been asked would count as one that answers.
  if (!recovery.hosts.every((host) => seen.contacts.has(host))) return;
  const dueAt = dueTimeOf(draft, loss);
  if (dueAt === undefined) return;
  const why = recoveryUnderWay(draft.state) ?? lossOf(status).why;
  if (dueAt > draft.now) {
    if (status.state === "recovering") draft.log(`${why}, and has run.unreachable_timeout to come back.`);
    return;
  }

  const silent = [...seen.contacts].filter(([host, { heardFor }]) => heardFor === 0 && recovery.hosts.includes(host));
  const isDecided = ([host, { hasFailed, silentFor }]: [string, Contact]): boolean =>
    hasFailed || silentFor >= PATIENCE[host === status.lost ? "blamed" : "other"];
  if (!silent.every(isDecided)) return;

  if (launched.onProbationSince !== undefined) {
    const hasHeld = dueAt - launched.onProbationSince > PROBATION + recovery.timeout;
    countFailure(draft, hasHeld ? 0 : (launched.failures?.count ?? 0) + 1, []);
  }
  if ((draft.state.launched?.failures?.count ?? 0) >= MOST_FAILURES) {
    const attempts = plural(MOST_FAILURES, "attempt");
    giveUp(draft, loss, lossOf(status).hosts[0], `${why}, and ${attempts} in a row to recover have failed`);
  } else if (draft.mayRetry) {
    const hosts = silent.map(([host]) => host);
    recover(draft, loss, { silent: hosts, why, dueAt });
  }
}

/** Undefined unless the loss is certain. With no worker left to tell of it, this machine may be the one that is cut off. */
function dueTimeOf(draft: Draft, { status, seen, observation, recovery }: Loss): number | undefined {
  const silent = unreachableIn(status);
  const hasWitness = [...seen.contacts.values()].some(({ heardFor }) => heardFor > 0);
  // Workers that hear each other go on, so where only this machine has lost them, a recovery would be a second run.
  if (status.state !== "recovering" && !(hasWitness && seen.isHeardElsewhere === false)) {
    draft.remember({ due: undefined });
    if (seen.isHeardElsewhere)
      draft.log(`${lossOf(status).why}, but other hosts still hear the run, so it is left to go on.`);
    else if (!hasWitness && observation.rules?.places && observation.rules.machines.length === 0)
      draft.log(`${lossOf(status).why}, and no spare can say whether its ranks have ended, so it starts nowhere else.`);
    // The cloud is a witness too, and the only one of a run on VMs alone. It is asked just what recover will ask.
    const fates = hasWitness ? undefined : fatesOf(draft, observation, recovery.hosts);
    return fates && silent.every((host) => fates.has(host)) ? draft.now : undefined;
  }
  const at = dueTimeFor(draft.state, status, silent, { timeout: recovery.timeout, now: draft.now });
  if (status.lost !== undefined) draft.remember({ lostAt: at });
  else if (at !== draft.daemon.due?.at) draft.remember({ due: { hosts: silent, at } });
  return at;
}

function recover(
  draft: Draft,
  loss: Loss,
  { silent, why, dueAt }: { silent: string[]; why: string; dueAt: number },
): void {
  const { launched, status, observation, recovery, target } = loss;
  // The up replaces or starts a VM that the cloud has taken, unless its lifetime is over.
  const fates = fatesOf(draft, observation, silent);
  if (!fates) return;
  const expired = silent.filter((host) => fates.get(host)?.isExpired);
  const absent = silent.filter((host) => !fates.has(host) || expired.includes(host));
  // To go on without a stopped one would delete its disk.
  const stopped = expired.find((host) => !fates.get(host)?.isEnded);
  if (stopped) return giveUp(draft, loss, stopped, `the lifetime of ${stopped} is over, and the cloud has stopped it`);
  if (expired.length > 0 && "waitsFor" in recovery.reseat(launched, expired)) {
    const reason = `the max_lifetime of ${expired.join(", ")} is over, and the run cannot do without it`;
    return giveUp(draft, loss, expired[0], reason);
  }

  // A spare that has failed twice is passed over, if the run can do without it.
  const tried = launched.failures?.spares ?? [];
  const shunning = [...new Set([...absent, ...tried.filter((host, index) => tried.indexOf(host) < index)])];
  const avoided = "seats" in recovery.reseat(launched, shunning) ? shunning : absent;
  const choice = recovery.reseat(launched, avoided);
  const elsewhere = "waitsFor" in choice ? seekElsewhere(draft, launched, observation) : undefined;
  if ("waitsFor" in choice && !elsewhere) return draft.log(`${why}. The run waits for ${choice.waitsFor}.`);

  const hosts = "seats" in choice ? [...new Set(choice.seats.flatMap(({ host, isLost }) => (isLost ? [] : host)))] : [];
  const ended = silent.filter((host) => fates.get(host)?.isEnded);
  const spares = hosts.filter((host) => ended.includes(host) || launched.sites.every(({ name }) => name !== host));
  const taken = [...fates].map(([host, fate]) => ` ${describeFate(host, fate, hosts.includes(host))}`).join("");
  draft.log(
    `${why}, so run ${shortId(launched.run.id)} starts again ${elsewhere ? "in another of its places" : `on ${hosts.join(", ")}`}.${taken}`,
  );
  const timedOut = status.lost === undefined ? unreachableIn(status) : launched.sites.map(({ name }) => name);
  if (
    !draft.begin(
      { kind: "recover", target, silent: avoided, ended, spares, ...(elsewhere && { place: { kind: elsewhere } }) },
      observation.locks,
    )
  )
    return;
  tryPlace(draft, elsewhere);
  draft.setLaunched({ phase: { name: "recovering", why, timedOut } });
  draft.remember({ due: { hosts: timedOut, at: dueAt } });
}

export function afterRecovery(draft: Draft, spares: readonly string[], result: OperationResult): void {
  // The up may have brought some VMs back.
  draft.remember({ asked: undefined, machines: undefined });
  const isRefused = wasRefused(draft, result);
  tryPlace(draft, undefined);
  const { launched, launches } = draft.state;
  if (result.kind === "held" || isRefused || launched?.phase.name !== "recovering") return;
  // Under plain pulumi each up tries one choice of VM, so a refusal is a failure only once they come round again.
  const { refused = [] } = draft.daemon;
  const choices = JSON.stringify(launches ?? {});
  if (result.kind === "failed" && result.isRefusal && !refused.includes(choices))
    return draft.remember({ refused: [...refused, choices] });
  const count = (launched.failures?.count ?? 0) + 1;
  countFailure(draft, count, [...(launched.failures?.spares ?? []), ...spares]);
  if (result.kind === "failed")
    draft.log(`The up failed, which is failure ${count} of ${MOST_FAILURES} in a row:\n${result.said}`);
}

function countFailure(draft: Draft, count: number, spares: readonly string[]): void {
  draft.setLaunched({ failures: { count, spares }, onProbationSince: undefined });
  draft.remember({ retryAt: count > 0 ? draft.now + FIRST_PAUSE * 2 ** (count - 1) : undefined });
}

function giveUp(draft: Draft, { launched, seen }: Loss, host: string | undefined, why: string): void {
  draft.actions.push({
    kind: "stop ranks",
    run: launched.run.id,
    sites: [...answering(launched, seen), ...(launched.tried ?? [])],
  });
  draft.endRun({ how: "given up", host: host ?? "a host", why });
  draft.log(`${why}. The daemon gives up, and the next up starts the run again.`);
}

export function answering({ sites }: Launched, { contacts }: RunObservation): Site[] {
  return sites.filter(({ name }) => contacts.get(name)?.heardFor);
}
