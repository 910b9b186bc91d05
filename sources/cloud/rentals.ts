import { SHORTEST_LIFETIME } from "../../config/cloud-keys";
import type { Machine } from "../../config/machines";
import type { ClusterModel } from "../../config/model";
import { choiceBehind, choicesOf, launchKey, lifetimeOf, type Choice } from "../../plan/machines";
import { digest } from "../../plan/names";
import type { Plan } from "../../plan/plan";
import type { StackRecord } from "../../store/record";
import type { Ledger } from "../../store/schema";

// Which VMs stay, and what the stack remembers of renting the others.

const now = (): number => Math.floor(Date.now() / 1000);

/** How the VM that stays was rented. Undefined if one has to be launched. */
export function keptChoice(machine: Machine, memory: StackRecord): Choice | undefined {
  const stored = memory.machines.get(machine.name);
  // Only EC2 itself can start a spot instance that it has stopped.
  const isLost = stored?.state === "ended" || (stored?.state === "stopped" && stored.cloud === "aws" && stored.isSpot);
  return stored && !isLost ? choiceBehind(machine, stored.launchKey) : undefined;
}

/** The cloud has said that it does not run, or it has yet to be rented. */
export function isDown({ name }: Machine, memory: StackRecord): boolean {
  return memory.machines.get(name)?.state !== "running";
}

/** Up to when, in seconds, a recovery may replace it. A lifetime whose end an earlier release has not stored counts as over. */
export function renewableUntil(machine: Machine, rentals: Ledger["rentals"]): number | undefined {
  return lifetimeOf(machine) && (rentals?.[machine.name]?.until ?? 0) - SHORTEST_LIFETIME;
}

export function isPast(seconds: number | undefined): boolean {
  return seconds !== undefined && seconds < now();
}

/** A recovery's VM inherits the lifetime of the one that it replaces. */
export function rentalsOf(
  model: ClusterModel,
  plan: Plan,
  memory: StackRecord,
  isRecovery: boolean,
): Ledger["rentals"] {
  // Otherwise the last operation has failed before it came to any VM.
  const cameToLaunch = plan.hosts.every(({ name }) => model.machines.has(name) || memory.onHost("claim", name));
  const rentals = [...model.machines.values()].flatMap((machine) => {
    const last = memory.ledger?.rentals?.[machine.name];
    if (keptChoice(machine, memory)) return last ? [[machine.name, last] as const] : [];
    const launches = choicesOf(machine).map((choice) => launchKey(machine, choice));
    const before = memory.onHost("setup", machine.host)?.site?.epoch;
    const key = digest([launches, before], 8);
    const isSuccessor = before === undefined ? last?.isSuccessor : (true as const);
    const tries = last?.key === key ? last.tries + Number(cameToLaunch) : 0;
    const lifetime = lifetimeOf(machine);
    const until = lifetime && (isRecovery ? last?.until : now() + lifetime);
    return [[machine.name, { key, tries, until, isSuccessor }] as const];
  });
  // A VM that a recovery goes on without may yet be replaced.
  const forgone = Object.entries((isRecovery && memory.ledger?.rentals) || {})
    .filter(([name]) => [...model.machines.values()].every((machine) => machine.name !== name))
    .map(([name, rental]) => [name, { ...rental, isSuccessor: true as const }] as const);
  const all = Object.fromEntries([...forgone, ...rentals]);
  return Object.keys(all).length > 0 ? all : undefined;
}

/** The lifetime that a VM is launched with, in seconds. */
export function lifetimeLeft(machine: Machine, rentals: Ledger["rentals"], isRecovery: boolean): number | undefined {
  const until = isRecovery ? rentals?.[machine.name]?.until : undefined;
  return until === undefined ? lifetimeOf(machine) : Math.max(60, until - now());
}
