import type { ClusterModel } from "../../config/model";
import { choiceBehind, sizeOf } from "../../plan/machines";
import type { Plan } from "../../plan/plan";
import { StackRecord } from "../../store/record";
import { keptChoice } from "./rentals";

export const REFRESH_HINT = "If the cloud has ended or stopped a VM, up --refresh replaces or starts it.";

/** The VMs that the file no longer has. They are ended last, once everything else has been done. */
export function leavingMachines({ machines }: ClusterModel, memory: StackRecord): string[] {
  const staying = new Set([...machines.values()].map(({ name }) => name));
  return [...memory.machines.keys()].filter((name) => !staying.has(name));
}

export function relaunchedMachines({ machines }: ClusterModel, memory: StackRecord): string[] {
  return [...machines.values()].flatMap((machine) => {
    const stored = memory.machines.get(machine.name);
    return stored && !choiceBehind(machine, stored.launchKey) ? [machine.name] : [];
  });
}

export function machineNews(model: ClusterModel, memory: StackRecord, plan: Plan): string[] {
  const machines = [...model.machines.values()];
  const idle = new Set(
    plan.hosts.filter(({ isHead, groups }) => !isHead && groups.length === 0).map(({ name }) => name),
  );
  const say = (names: readonly string[], sentence: (list: string) => string): string[] =>
    names.length > 0 ? [sentence(names.join(", "))] : [];
  const down = (isKept: boolean): string[] =>
    machines
      .filter(({ name }) => (memory.machines.get(name)?.state ?? "running") !== "running")
      .flatMap((machine) => ((keptChoice(machine, memory) !== undefined) === isKept ? machine.name : []));
  return [
    ...say(
      machines
        .filter(({ name }) => !memory.machines.has(name))
        .map((machine) => `${machine.name} (${sizeOf(machine)})`),
      (list) => `This rents ${list}.`,
    ),
    ...say(
      relaunchedMachines(model, memory),
      (list) => `This ends ${list} and rents anew, as their launch settings have changed.`,
    ),
    ...say(down(true), (list) => `This starts ${list} again, which the cloud had stopped.`),
    ...say(down(false), (list) => `This ends ${list} and rents anew, as the cloud has taken them back.`),
    ...say(leavingMachines(model, memory), (list) => `This ends ${list}.`),
    ...say([...idle], (list) => `No worker is placed on ${list}, which is billed all the same.`),
  ];
}
