import { readFileSync } from "node:fs";
import * as path from "node:path";
import { plural } from "../../config/amounts";
import { declaredCount } from "../../config/topology-rules";
import { windowOf } from "../../plan/plan";
import { describeCall, launcherIn } from "../publish/launchers";
import type { Reading } from "../publish/source";
import { keptTree } from "../run/kept-runs";
import type { Intent, Situation } from "./run-changes";

// What an operation that starts a run tells the user of its source.

const MOST_NAMED = 8;

function someOf(names: readonly string[]): string {
  const more = names.length - MOST_NAMED;
  return `${names.slice(0, MOST_NAMED).join(", ")}${more > 0 ? ` and ${more} more` : ""}`;
}

export function sourceNews(situation: Situation & { readonly intent: Intent }): string[] {
  const { source, intent } = situation;
  if (!intent.pending || !source?.tree) return [];
  const reading = { ...source, tree: source.tree };
  return [
    ...(intent.endsRun || intent.held ? changedFiles(situation, reading) : []),
    ...describeLinks(source.strayLinks ?? []),
    ...launcherNews(situation, reading),
    ...lostVariables(situation),
  ];
}

/** The host's shell would take such a one for empty. */
function lostVariables({ model: { publish, variables }, memory }: Situation): string[] {
  const lost = variables.expand(publish?.command ?? "").unset.filter((name) => memory.ledger?.variables.includes(name));
  return [...new Set(lost)].map(
    (name) =>
      `publish.command uses \${${name}}, which the last up had a value for and this one has not. Pass --set ${name}=VALUE.`,
  );
}

function changedFiles({ memory: { ledger, run } }: Situation, { tree }: Pick<Reading, "tree">): string[] {
  const before = ledger?.results && run && keptTree(ledger.results, run.id)?.listing;
  if (!before) return [];
  const changes = [...new Set([...before.keys(), ...tree.listing.keys()])].sort().flatMap((entry) => {
    const [old, now] = [before.get(entry), tree.listing.get(entry)];
    return old === now ? [] : [`${entry}${old === undefined ? " (new)" : now === undefined ? " (gone)" : ""}`];
  });
  return changes.length > 0 ? [`Changed in the source since that run began: ${someOf(changes)}.`] : [];
}

function describeLinks(links: readonly string[]): string[] {
  const [first] = links;
  if (first === undefined) return [];
  return [
    `The source has ${plural(links.length, "link")} to what is not published, so a host may find nothing there: ${someOf(links)}.`,
    `To send a link's target in its place, name the link in .musterignore, as in: !/${first}`,
  ];
}

function launcherNews({ model, plan }: Situation, { tree }: Pick<Reading, "tree">): string[] {
  const { publish, run } = model;
  if (!publish || run.launcher !== "ranks") return [];
  const folder = path.join(tree.folder, publish.cwd ?? ".");
  const manifest = path.posix.join(publish.cwd ?? ".", "Cargo.toml");
  if (
    tree.listing.has(manifest) &&
    /^\s*flodl\b|dependencies\.flodl\]/m.test(readFileSync(path.join(tree.folder, manifest), "utf8"))
  )
    return ["This is a floDl program, whose trainer needs floDl's own launcher to reach. Set run.launcher: flodl."];
  const call = launcherIn([...run.interpreter, publish.command ?? publish.bin, ...publish.args].join(" "), folder);
  const [first] = plan.rankWorkers;
  const hasSeveral = plan.rankWorkers.length > 1 || windowOf(model) !== undefined;
  if (call && run.per === undefined && (hasSeveral || declaredCount(first?.devices) !== 1))
    return [`${describeCall(call)}, so each rank would run its own copy of the job. Under run, set per: worker.`];
  if (!call?.staysAlone || run.per !== "worker" || !hasSeveral) return [];
  const fix = call.launcher.startsWith("accelerate")
    ? "Give it --machine_rank and the other options that docs/frameworks.md shows, or run the script with python itself"
    : "Leave out its options for the number of hosts and their address, such as --standalone";
  return [`${describeCall(call)} on one host alone, so each worker would run its own job. ${fix}.`];
}
