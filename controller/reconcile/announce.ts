import type { ClusterModel } from "../../config/model";
import { InputError } from "../../config/problems";
import { UserError } from "../../config/user-error";
import type { Site } from "../../host/site";
import { choiceBehind, sizeOf } from "../../plan/machines";
import { keptChoice } from "../cloud/rentals";
import type { StackRecord } from "../state/record";
import { whyRestarts } from "./restarts";
import type { Intent, Situation } from "./run-changes";
import { isKnownClean } from "./survey";

// What an operation tells the user beforehand of its hosts.

export const REFRESH_HINT = "If the cloud has ended or stopped a VM, up --refresh replaces or starts it.";

export function hostNews(
  { memory, model, survey: { ledger, silent, leaving, looks } }: Situation,
  usedHereBefore: boolean,
): string[] {
  const unclean = usedHereBefore
    ? (memory.ledger?.retired ?? []).filter((site) => !isKnownClean(ledger.stack, site))
    : [];
  const isThere = ({ id, name }: Site): boolean =>
    !model.machines.has(name) || [...looks.keys()].some((site) => site.id === id);
  const hadRanks = leaving.filter(
    (site) => isThere(site) && memory.run?.members.some(({ host }) => host === site.name),
  );
  return [
    ...(silent.length > 0 ? [`No answer from ${silent.join(", ")}, so what runs there is taken to be as it was.`] : []),
    ...(silent.some((host) => model.machines.has(host)) ? [REFRESH_HINT] : []),
    ...hadRanks.map(
      (site) =>
        `This deletes ${site.folder} on ${site.name}. Its results, with those in MUSTER_OUTPUT_DIR, are copied back first.`,
    ),
    ...unclean.map(
      (site) => `${site.name} has left the file and may still hold ${site.folder}. Destroy tries it again.`,
    ),
  ];
}

/** The VMs that the file no longer has. They are ended last, once everything else has been done. */
export function leavingMachines({ machines }: ClusterModel, memory: StackRecord): string[] {
  const staying = new Set([...machines.values()].map(({ name }) => name));
  return [...memory.machines.keys()].filter((name) => !staying.has(name));
}

function relaunchedMachines({ machines }: ClusterModel, memory: StackRecord): string[] {
  return [...machines.values()].flatMap((machine) => {
    const stored = memory.machines.get(machine.name);
    return stored && !choiceBehind(machine, stored.launchKey) ? [machine.name] : [];
  });
}

export function machineNews({ model, memory, plan }: Situation): string[] {
  const machines = [...model.machines.values()];
  const idle = new Set(
    plan.hosts.filter(({ isHead, workers }) => !isHead && workers.length === 0).map(({ name }) => name),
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

/** For `up --add`. What is dead may be started again. */
export function assertOnlyAdds(situation: Situation & { readonly intent: Intent }): void {
  const { model, memory, plan, nodeIntents, intent } = situation;
  const staying = new Set([...plan.workers, ...plan.nodes].map(({ key, host }) => `${key} ${host}`));
  const leaving = (memory.ledger?.seats ?? []).filter(({ node, host }) => node && !staying.has(`${node} ${host}`));
  const harms = [
    ...describeRestarts({ memory, nodeIntents: new Map([...nodeIntents].filter(([, { dead }]) => !dead)) }),
    ...leaving.map(({ node, host }) => `This removes ${String(node)} from ${host}.`),
    ...[...leavingMachines(model, memory), ...relaunchedMachines(model, memory)].map((name) => `This ends ${name}.`),
    ...(intent.endsRun ? intent.warnings : []),
  ];
  if (harms.length > 0)
    throw new UserError(
      `${harms.join("\n")}\nThat is more than adding, so nothing was done. Leave out --add to go ahead.`,
    );
}

/** Hooks run again for a new run and for a node that starts, and would then take a lacking variable for empty. */
export function assertHooksHaveValues(situation: Situation & { readonly intent: Intent }): void {
  const { memory, nodeIntents, intent, chosen } = situation;
  const startsNode = [...nodeIntents].some(([node, { restarts }]) => restarts || !memory.node(node));
  const [name] = chosen.lacking;
  if (name === undefined || !(intent.pending || startsNode)) return;
  throw new InputError(
    `The hooks were last given a value for \${${name}}, which is not set now, so nothing was done. Pass --set ${name}=VALUE or export it, or write \${${name}-} if it may be missing.`,
  );
}

export function describeRestarts({ memory, nodeIntents }: Pick<Situation, "memory" | "nodeIntents">): string[] {
  const restarting = [...nodeIntents].filter(([, { restarts }]) => restarts);
  const headRestarts = restarting.some(([node]) => !node.worker);
  return restarting.map(([node, { dead, madeOf: after }]) => {
    const followsHead = headRestarts && node.worker !== undefined && node.setup.start.length > 0;
    const before = memory.node(node)?.made_of;
    return `This restarts ${node.title}: ${whyRestarts({ dead, followsHead, before, after })}.`;
  });
}
