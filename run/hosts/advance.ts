// How a command, a step or the daemon moves the run's state.
import * as fs from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { commandFor } from "../../config/advice";
import { messageOf, UserError } from "../../config/user-error";
import { call, inParallel } from "../../host/call";
import { monotonic } from "../../host/clock";
import { onMarked } from "../../host/kit";
import { hold, type Release } from "../../host/lock";
import type { Look } from "../../host/look";
import { isAlive, pidIn } from "../../host/process-identity";
import { workFolder, type Site, type StackIdentity } from "../../host/site";
import { CANNOT_STORE } from "../../host/transport";
import { StackRecord } from "../../store/record";
import type { RunRecord } from "../../store/schema";
import { logEvent, readRunState, updateRunState, userLocksOn, usersLock, type UserLock } from "../../store/state-file";
import type { Action, CommandEvent, RunEvent } from "../lifecycle/events";
import { next } from "../lifecycle/next";
import { inLightOf, isMoving } from "../lifecycle/queries";
import { runStatus, type RunStatus } from "../lifecycle/status";

/** The variable that marks an operation of the daemon's, and all that it starts on this machine but the ranks. */
export const DAEMON_MARKER = "muster_errand";
export const markOfOperation = (stack: StackIdentity): string => `errand/${stack.id}`;
export const isDaemonsOperation = (): boolean => process.env[DAEMON_MARKER] !== undefined;

/** Stores the next state and writes its lines to the log. The result is the other actions. `event` is made under the lock. */
export function transition(stack: StackIdentity, event: () => RunEvent): Action[] {
  const { state, actions } = updateRunState(stack, (before) => next(before, event(), monotonic()));
  for (const action of actions) if (action.kind === "log") logEvent(stack, action.text, state);
  return actions.filter(({ kind }) => kind !== "log");
}

/** For an event of a command or a step, with whatever follows from it. */
export async function advance(stack: StackIdentity, event: CommandEvent): Promise<void> {
  for (const action of transition(stack, () => event)) {
    if (action.kind === "withdraw tickets") await withdrawFrom(action.sites);
    if (action.kind === "cancel operation") await cancelOperation(stack);
  }
}

/** What the stack has reserved goes with its tickets. One on a silent host lapses. */
export async function withdrawFrom(sites: readonly Site[]): Promise<void> {
  await inParallel(sites, (site) => call(site, "withdraw_ticket", {}));
}

async function cancelOperation(stack: StackIdentity): Promise<void> {
  // The daemon may be about to start it.
  while (readRunState(stack).operation) {
    onMarked(DAEMON_MARKER, markOfOperation(stack), "stop_owned '' 2");
    if (daemonPid(stack)) await sleep(100);
    else await advance(stack, { kind: "operation gone" });
  }
}

export function daemonPid(stack: StackIdentity): number | undefined {
  const identity = readRunState(stack).daemon?.process;
  return identity !== undefined && isAlive(identity) ? pidIn(identity) : undefined;
}

/**
 * Keeps the daemon from beginning an operation until `release`, or this process's end. A `change` also ends the one that it
 * has begun, and `hasCutPulumi` then says whether that may have left Pulumi's lock.
 */
export async function lockOutDaemon(
  stack: StackIdentity | undefined,
  purpose: UserLock,
): Promise<{ release: Release; hasCutPulumi: boolean }> {
  const lock = { release: (): void => undefined, hasCutPulumi: false };
  if (!stack || isDaemonsOperation() || !fs.existsSync(workFolder(stack))) return lock;
  try {
    lock.release = hold(usersLock(stack), purpose);
    // Under the state's lock, so that the daemon has either seen ours or has stored its operation.
    const { operation } = updateRunState(stack, (state) => ({ state })).state;
    if (purpose === "watch" || !operation) return lock;
    lock.hasCutPulumi = operation !== "clean";
    await advance(stack, { kind: "user locked" });
  } catch (error) {
    // On a full disk, the daemon cannot begin an operation either.
    if (!CANNOT_STORE.test(messageOf(error))) throw error;
  }
  return lock;
}

export function isBeingChanged(stack: StackIdentity): boolean {
  return userLocksOn(stack).includes("change");
}

/** The run that waits for its turn. */
export function queuedRun(stack: StackIdentity | undefined): string | undefined {
  return readRunState(stack).ticket?.run;
}

export function assertNotMoving(stack: StackIdentity | undefined): void {
  if (isMoving(readRunState(stack)))
    throw new UserError(`The stack's run is moving. Wait until it has, or end it with ${commandFor("stop")}.`);
}

/** What the hosts have said of a run, in the light of its state. */
export function statusOf(stack: StackIdentity, run: RunRecord, looks: ReadonlyMap<Site, Look>): RunStatus {
  return inLightOf(readRunState(stack), run, runStatus(run, looks));
}

/** Tells the daemon how the VMs stand, once Pulumi's state has been refreshed. */
export async function noteMachines({ ledger, machines }: StackRecord): Promise<void> {
  const states = Object.fromEntries([...machines].map(([name, { state }]) => [name, state]));
  if (ledger) await advance(ledger.stack, { kind: "cloud answered", machines: states });
}
