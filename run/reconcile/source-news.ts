import { readFileSync } from "node:fs";
import * as path from "node:path";
import { audience } from "../../config/advice";
import { plural } from "../../config/amounts";
import { InputError, problemAt } from "../../config/problems";
import { declaredCount } from "../../config/topology-rules";
import { windowOf } from "../../plan/plan";
import { keptTree } from "../../store/results/kept-runs";
import { pathIn, type Tree } from "../../store/source/linked-copy";
import { commandLineOf, describeCall, launcherIn, type LauncherCall } from "../publish/launchers";
import type { Reading } from "../publish/source";
import type { Intent, Situation } from "./run-changes";

// What an operation that starts a run tells the user of its source.

const MOST_NAMED = 8;

function someOf(names: readonly string[], most = MOST_NAMED): string {
  const more = names.length - most;
  return `${names.slice(0, most).join(", ")}${more > 0 ? ` and ${more} more` : ""}`;
}

export function sourceNews(situation: Situation & { readonly intent: Intent }): string[] {
  const { source, intent } = situation;
  if (!intent.pending || !source?.tree) return [];
  const reading = { ...source, tree: source.tree };
  return [
    ...((intent.endsRun || intent.held) && !situation.model.isFromOptions ? changedFiles(situation, reading) : []),
    ...describeLinks(source.strayLinks ?? []),
    ...launcherNews(situation, reading),
  ];
}

function changedFiles({ memory: { ledger, run } }: Situation, { tree }: Pick<Reading, "tree">): string[] {
  const before = ledger?.results && run && keptTree(ledger.results, run.id)?.listing;
  if (!before) return [];
  const changes = [...new Set([...before.keys(), ...tree.listing.keys()])].sort().flatMap((entry) => {
    const old = before.get(entry);
    const now = tree.listing.get(entry);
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

/** Which file the environment is made from, and what is left out. */
export function pythonNews({ source, intent, recovery }: Situation & { readonly intent: Intent }): string | undefined {
  if (!source?.python || !intent.pending || recovery) return undefined;
  const { kind, file, without } = source.python;
  const isRun = audience().optionsFile !== undefined;
  const left = (
    [
      ["", without?.files, isRun ? "--requirements" : "python.requirements"],
      ["extra", without?.extras, isRun ? "--extra" : "python.extras"],
      ["group", without?.groups, isRun ? "--group" : "python.groups"],
    ] as const
  ).flatMap(([noun, names = [], how]) =>
    names.length > 0 ? `${noun && `the ${noun}${names.length > 1 ? "s" : ""} `}${someOf(names, 3)} (see ${how})` : [],
  );
  const tool = { poetry: "Poetry", conda: "conda" }[kind as string] ?? "uv";
  return `The packages come from ${file}, through ${tool}.${left.length > 0 ? ` That leaves out ${left.join(", and ")}.` : ""}`;
}

function launcherOf(model: Situation["model"], tree: Tree): LauncherCall | undefined {
  if (!model.publish || model.run.launcher !== "ranks") return undefined;
  return launcherIn(commandLineOf(model), path.join(tree.folder, model.publish.cwd ?? "."));
}

function hasSeveralWorkers({ model, plan }: Situation): boolean {
  return plan.rankWorkers.length > 1 || windowOf(model) !== undefined;
}

/** A launcher is found by its name alone, so the file has to say which is meant. A run that is going is left to go on. */
export function assertRunsOnce(situation: Situation & { readonly intent: Intent }): void {
  const { model, plan, source, intent, recovery } = situation;
  if (!intent.pending || recovery || !model.publish || !source?.tree) return;
  const call = launcherOf(model, source.tree);
  const place = model.publish.places?.command ?? model.publish.place;
  if (call?.waitsInVain && model.run.per === "worker" && hasSeveralWorkers(situation)) {
    const fix = "leave out --standalone and --master_addr for one job, or add --nnodes=1 for a job on each host";
    throw new InputError([
      problemAt(place, `${describeCall(call)} on one host alone, where it would wait for the others for ever`, fix),
    ]);
  }
  if (model.run.per !== undefined) return;
  if (!call || (!hasSeveralWorkers(situation) && declaredCount(plan.rankWorkers[0]?.devices) === 1)) return;
  const message = `${describeCall(call)}, so each rank would run its own copy of the job`;
  const fix = "under run, set per: worker, or per: rank if each rank is to run it";
  throw new InputError([problemAt(place, message, fix)]);
}

function launcherNews(situation: Situation, { tree }: Pick<Reading, "tree">): string[] {
  const { publish, run } = situation.model;
  if (!publish || run.launcher !== "ranks") return [];
  const manifest = path.posix.join(publish.cwd ?? ".", "Cargo.toml");
  if (
    tree.listing.has(manifest) &&
    /^\s*flodl\b|dependencies\.flodl\]/m.test(readFileSync(pathIn(tree, manifest), "utf8"))
  )
    return ["This is a floDl program, whose trainer needs floDl's own launcher to reach. Set run.launcher: flodl."];
  const call = launcherOf(situation.model, tree);
  if (!call?.staysAlone || run.per !== "worker" || !hasSeveralWorkers(situation)) return [];
  const fix = call.launcher.startsWith("accelerate")
    ? "Give it --machine_rank and the other options that docs/frameworks.md shows, or run the script with python itself"
    : "Leave out its options for the number of hosts and their address, such as --standalone";
  return [`${describeCall(call)} on one host alone, so each worker would run its own job. ${fix}.`];
}
