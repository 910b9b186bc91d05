import { InputError } from "../../config/problems";
import { UserError } from "../../config/user-error";
import type { Site } from "../../host/site";
import { leavingMachines, REFRESH_HINT, relaunchedMachines } from "../../sources/cloud/news";
import { capabilitiesOf } from "../../sources/table";
import { isKnownClean } from "../../store/work-folder";
import { whyRestarts } from "./restarts";
import type { Intent, Situation } from "./run-changes";

// What an operation tells the user beforehand of its hosts.

export function hostNews(
  { memory, model, survey: { ledger, silent, leaving, looks } }: Situation,
  usedHereBefore: boolean,
): string[] {
  const unclean = usedHereBefore
    ? (memory.ledger?.retired ?? []).filter((site) => !isKnownClean(ledger.stack, site))
    : [];
  const isThere = ({ id, name }: Site): boolean =>
    capabilitiesOf(model, name).keepsFiles || [...looks.keys()].some((site) => site.id === id);
  const hadRanks = leaving.filter(
    (site) => !model.isFromOptions && isThere(site) && memory.run?.members.some(({ host }) => host === site.name),
  );
  return [
    ...(silent.length > 0 ? [`No answer from ${silent.join(", ")}, so what runs there is taken to be as it was.`] : []),
    ...(silent.some((host) => !capabilitiesOf(model, host).keepsFiles) ? [REFRESH_HINT] : []),
    ...hadRanks.map(
      (site) =>
        `This deletes ${site.folder} on ${site.name}. Its results, with those in MUSTER_OUTPUT_DIR, are copied back first.`,
    ),
    ...unclean.map(
      (site) => `${site.name} has left the file and may still hold ${site.folder}. Destroy tries it again.`,
    ),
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
