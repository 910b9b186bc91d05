import type { ClusterModel } from "../config/model";
import { launchKey, sizeOf } from "../plan/machines";
import type { Situation } from "./intent";
import type { Memory } from "./memory";
import { isKnownClean } from "./survey";

// What an operation tells the user beforehand of its hosts.

export function hostNews(
  { memory, model, survey: { ledger, silent, leaving } }: Situation,
  usedHereBefore: boolean,
): string[] {
  const unclean = usedHereBefore
    ? (memory.ledger?.retired ?? []).filter((site) => !isKnownClean(ledger.stack, site))
    : [];
  const hadRanks = leaving.filter((site) => memory.run?.members.some(({ host }) => host === site.name));
  return [
    ...(silent.length > 0 ? [`No answer from ${silent.join(", ")}, so what runs there is taken to be as it was.`] : []),
    ...(silent.some((host) => model.machines.has(host))
      ? ["If the cloud has ended a VM, up --refresh replaces it."]
      : []),
    ...hadRanks.map(
      (site) =>
        `This deletes ${site.folder} on ${site.name}. Of MUSTER_OUTPUT_DIR, only what run.collect names is kept.`,
    ),
    ...unclean.map(
      (site) => `${site.name} has left the file and may still hold ${site.folder}. Destroy tries it again.`,
    ),
  ];
}

/** The VMs that the file no longer has. They are ended last, once everything else has been done. */
export function leavingMachines({ machines }: ClusterModel, memory: Memory): string[] {
  const staying = new Set([...machines.values()].map(({ name }) => name));
  return [...memory.machines.keys()].filter((name) => !staying.has(name));
}

export function machineNews({ model, memory, plan }: Situation): string[] {
  const machines = [...model.machines.values()];
  const idle = new Set(
    plan.hosts.filter(({ isHead, workers }) => !isHead && workers.length === 0).map(({ name }) => name),
  );
  const say = (names: readonly string[], sentence: (list: string) => string): string[] =>
    names.length > 0 ? [sentence(names.join(", "))] : [];
  const changed = machines.filter((machine) => {
    const stored = memory.machines.get(machine.name);
    return stored && stored.launchKey !== launchKey(machine);
  });
  return [
    ...say(
      machines
        .filter(({ name }) => !memory.machines.has(name))
        .map((machine) => `${machine.name} (${sizeOf(machine)})`),
      (list) => `This rents ${list}.`,
    ),
    ...say(
      changed.map(({ name }) => name),
      (list) => `This ends ${list} and rents anew, as their launch settings have changed.`,
    ),
    ...say(leavingMachines(model, memory), (list) => `This ends ${list}.`),
    ...say([...idle], (list) => `No worker is placed on ${list}, which is billed all the same.`),
  ];
}
