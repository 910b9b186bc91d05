import * as fs from "node:fs";
import * as path from "node:path";
import { isDeepStrictEqual } from "node:util";
import { plural } from "../../config/amounts";
import { InputError } from "../../config/problems";
import { groupBy } from "../../plan/collections";
import { counted, listed } from "../../plan/host-list";
import type { RunEntry } from "../../store/history/history";
import { titleOf } from "../../store/history/naming";
import { commandOf, runIn } from "../../store/results/kept-runs";
import { resolutionsIn } from "../../store/results/resolutions";
import { readRunFile } from "../../store/run-json";
import { gitStateIn, repositoryOf } from "../../store/source/git-state";
import { checkedSource, keptListing, sourceFolder } from "../../store/source/kept-source";
import { isFileIn, pathIn, type Tree } from "../../store/source/linked-copy";
import { metadataIn } from "../../store/source/published";
import { contentOf } from "../../store/source/snapshot";

export interface Difference {
  readonly topic: "Command" | "Code" | "Variables" | "Packages" | "Inputs" | "GPUs";
  readonly lines: readonly string[];
}

const LARGEST_COMPARED = 1 << 20;
const MOST_EDITS = 5000;

type Pair<T> = readonly [T, T];

const both = <T, U>([a, b]: Pair<T>, read: (each: T) => U): Pair<U> => [read(a), read(b)];

function changed([a, b]: Pair<string | undefined>): string[] {
  return a === b ? [] : [...(a === undefined ? [] : [`- ${a}`]), ...(b === undefined ? [] : [`+ ${b}`])];
}

function keysOf<T>([a, b]: Pair<ReadonlyMap<string, T>>): string[] {
  return [...new Set([...a.keys(), ...b.keys()])].sort();
}

/** A secret is named, and no more. */
function variablesOf(folders: Pair<string>): string[] {
  const envs = both(folders, (folder) => new Map(Object.entries(readRunFile(folder).env ?? {})));
  return keysOf(envs).flatMap((name) => {
    const values = both(envs, (env) => env.get(name));
    if (isDeepStrictEqual(...values)) return [];
    if (values.every((value) => typeof value === "object")) return `~ ${name} is a secret, and has another value`;
    return changed(
      both(values, (value) => (typeof value === "string" ? `${name}=${value}` : value && `${name}, a secret`)),
    );
  });
}

function packagesOf(folders: Pair<string>): string[] {
  const packages = both(folders, (folder) => {
    const lines = new Set(
      resolutionsIn(folder).flatMap((each) => each.packages.filter((line) => !line.startsWith("#"))),
    );
    return groupBy(lines, (line) => line.replace(/[= ].*/, ""));
  });
  return keysOf(packages).flatMap((name) => changed(both(packages, (each) => each.get(name)?.sort().join(", "))));
}

/** Undefined for what is no text, is too large, or is no longer as it was published. */
function textIn(tree: Tree, entry: string): string | undefined {
  const content = tree.listing.get(entry);
  if (content === undefined || content === "/") return "";
  if (!isFileIn(content)) return `a link to ${content.slice(1)}\n`;
  const file = pathIn(tree, entry);
  const stats = fs.statSync(file, { throwIfNoEntry: false });
  const bytes =
    stats && stats.size <= LARGEST_COMPARED && contentOf(file, stats) === content ? fs.readFileSync(file) : undefined;
  return bytes?.includes(0) ? undefined : bytes?.toString();
}

async function codeOf(runs: Pair<RunEntry>, folders: Pair<string>): Promise<string[]> {
  const { structuredPatch } = await import("diff");
  const commits = both(folders, (folder) => {
    const { commit, edited } = gitStateIn(repositoryOf(sourceFolder(folder))) ?? readRunFile(folder);
    return commit ? `commit ${commit.slice(0, 12)}${edited ? ", with edits" : ""}` : undefined;
  });
  const trees = both(folders, (folder) => keptListing(folder) ?? checkedSource(folder));
  const files = both(trees, ({ listing }) => new Map([...listing].filter(([, content]) => content !== "/")));
  const patches = keysOf(files).flatMap((entry) => {
    const [was, is] = both(files, (each) => each.get(entry));
    if (was === is) return [];
    const head = [
      `--- ${was ? path.posix.join(String(runs[0].number), entry) : "/dev/null"}`,
      `+++ ${is ? path.posix.join(String(runs[1].number), entry) : "/dev/null"}`,
    ];
    const [before, after] = both(trees, (tree) => textIn(tree, entry));
    const options = { context: 3, maxEditLength: MOST_EDITS };
    const patch =
      before === undefined || after === undefined ? undefined : structuredPatch("", "", before, after, "", "", options);
    if (!patch?.hunks.length)
      return [
        ...head,
        patch ? "Only its mode differs, or it is empty." : "It differs, and is too large or is not text.",
      ];
    const hunks = patch.hunks.flatMap((hunk) => [
      `@@ -${hunk.oldStart},${hunk.oldLines} +${hunk.newStart},${hunk.newLines} @@`,
      ...hunk.lines,
    ]);
    return [...head, ...hunks];
  });
  return [...changed(commits), ...patches];
}

/** Every topic, with no lines where the two are alike. */
export async function differencesBetween(runs: Pair<RunEntry>): Promise<Difference[]> {
  const folders = both(runs, (entry) => {
    if (entry.folder && fs.existsSync(entry.folder)) return entry.folder;
    throw new InputError(`Run ${titleOf(entry)} has no results to compare.`);
  });
  const inputs = both(folders, (folder) =>
    metadataIn(folder)
      .inputs?.map((input) => `run ${titleOf(input)}`)
      .join(", "),
  );
  const gpus = both(folders, (folder) => {
    const { ranks, gpus: models = [] } = readRunFile(folder);
    const hosts = listed([...new Set(ranks.map(({ host }) => host))]);
    const count = ranks.filter(({ device }) => device !== "cpu").length;
    return hosts ? `${counted(models) || plural(count, "GPU")} on ${hosts}` : undefined;
  });
  return [
    { topic: "Command", lines: changed(both(folders, (folder) => commandOf(runIn(folder)))) },
    { topic: "Variables", lines: variablesOf(folders) },
    { topic: "Packages", lines: packagesOf(folders) },
    { topic: "Inputs", lines: changed(inputs) },
    { topic: "GPUs", lines: changed(gpus) },
    { topic: "Code", lines: await codeOf(runs, folders) },
  ];
}
