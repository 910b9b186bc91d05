import * as fs from "node:fs";
import * as path from "node:path";
import { InputError } from "../../config/problems";
import { unlessGone } from "../../host/paths";
import { hadDigest } from "../migrations/source-digest";
import { readRunFile } from "../run-json";
import {
  copyWithDate,
  isFileIn,
  layOut,
  linkOrCopy,
  listedTree,
  listingFile,
  pathIn,
  writeListing,
  type Tree,
} from "./linked-copy";
import { metadataIn } from "./published";
import { selectFiles, type Selection } from "./select-files";
import { contentOf, digestOf, listSource } from "./snapshot";

// The source that is kept among a run's results. The user may edit anything there, so no run's folder shares a file
// with anything else, and nothing is run from one unchecked. Data is too large to copy for every run: each version of it
// is kept once, beside the runs' folders.

// No host's folder starts with a dot, and no run's.
const KEPT_SOURCE = ".source";
const KEPT_DATA = ".data";

/** A run gets its own copy of its smallest files, up to this many bytes in all. */
export const MOST_COPIED = 32 << 20;

export function sourceFolder(runFolder: string): string {
  return path.join(runFolder, KEPT_SOURCE);
}

function dataFile(runFolder: string, entry: string, content: string): string {
  return `${path.dirname(runFolder)}/${KEPT_DATA}/${content}/${entry}`;
}

function statsOf(file: string): fs.Stats | undefined {
  return unlessGone(() => fs.statSync(file));
}

export function keepSource(runFolder: string, tree: Tree): void {
  const files = [...tree.listing]
    .filter(([, content]) => isFileIn(content))
    .map(([entry, content]) => ({ entry, content, stats: fs.statSync(pathIn(tree, entry)) }))
    .sort((a, b) => a.stats.size - b.stats.size);
  let bytes = 0;
  const data = files.filter(({ stats }) => (bytes += stats.size) > MOST_COPIED);
  for (const { entry, content, stats } of data) {
    const file = dataFile(runFolder, entry, content);
    const there = statsOf(file);
    if (there?.size === stats.size && there.mode === stats.mode && Math.abs(there.mtimeMs - stats.mtimeMs) < 1)
      continue;
    // An earlier run may count on the one that is there, so it is replaced in one step.
    const incoming = path.join(runFolder, ".incoming");
    fs.mkdirSync(path.dirname(file), { recursive: true, mode: 0o700 });
    linkOrCopy(pathIn(tree, entry), incoming);
    fs.renameSync(incoming, file);
  }
  const apart = new Set(data.map(({ entry }) => entry));
  const folder = sourceFolder(runFolder);
  layOut(tree, folder, (file, copy, entry) => apart.has(entry) || copyWithDate(file, copy));
  writeListing({ folder, listing: tree.listing });
}

/** Undefined unless the run has a listing, and that is the one which was published. */
export function keptListing(runFolder: string): Tree | undefined {
  const tree = listedTree(sourceFolder(runFolder));
  const { digest } = metadataIn(runFolder);
  return tree && digest?.startsWith("2:") && digest !== digestOf(tree.listing) ? undefined : tree;
}

export function hasDamagedListing(runFolder: string): boolean {
  return fs.existsSync(listingFile(sourceFolder(runFolder))) && !keptListing(runFolder);
}

/** True unless a file of this copy of the tree has been given other contents since `time`. It reads no older file. */
export function isUnchangedSince(tree: Tree, time: number): boolean {
  return [...tree.listing].every(([entry, content]) => {
    const file = pathIn(tree, entry);
    return !isFileIn(content) || (statsOf(file)?.mtimeMs ?? Infinity) < time || holds(file, content);
  });
}

function holds(file: string, content: string): boolean {
  const stats = statsOf(file);
  return stats?.isFile() === true && contentOf(file, stats) === content;
}

function refusal(runFolder: string, what: string): InputError {
  const folder = sourceFolder(runFolder);
  return new InputError(
    `The source that is kept of run ${path.basename(runFolder).slice(0, 8)} is no longer what was published: ${what} in ${folder}. Undo that, or to run it as it is, make a copy of that folder your publish.source.`,
  );
}

/**
 * Reads every file of a run's source. One that has been changed is taken from the folder `spare`, if that has it whole.
 * @throws InputError unless it is all as it was published.
 */
export function checkedSource(runFolder: string, spare?: string): Tree {
  const tree = keptListing(runFolder) ?? listedAnew(runFolder);
  const elsewhere = new Map<string, string>();
  const changed: string[] = [];
  for (const [entry, content] of tree.listing) {
    if (!isFileIn(content) || holds(pathIn(tree, entry), content)) continue;
    const places = [dataFile(runFolder, entry, content), ...(spare ? [path.join(spare, entry)] : [])];
    const found = places.find((file) => holds(file, content));
    if (found) elsewhere.set(entry, found);
    else changed.push(entry);
  }
  const [first, ...others] = changed;
  if (first === undefined) return { ...tree, elsewhere };
  const which = others.length > 0 ? `${first} and ${others.length} more have` : `${first} has`;
  throw refusal(runFolder, `${which} been changed or removed`);
}

/** Without a listing, only the digest of the whole can tell. An earlier release kept none of a run that never started. */
function listedAnew(runFolder: string): Tree {
  const folder = sourceFolder(runFolder);
  const digest = metadataIn(runFolder).digest ?? readRunFile(runFolder).source_digest;
  if (!statsOf(folder)?.isDirectory()) throw refusal(runFolder, "nothing is left");
  const selection = selectFiles(folder, { except: [], kind: "kept" });
  const listing = listSource(folder, selection);
  const isWhole =
    digest === undefined
      ? !fs.existsSync(path.join(runFolder, "run.json")) && !fs.existsSync(listingFile(folder))
      : digest === digestOf(listing) || hadDigest(folder, selection, digest);
  if (!isWhole) throw refusal(runFolder, "the files do not have the digest that was recorded of those");
  return { folder, listing };
}

/** As `selectFiles`, for a tree that has been checked: its own files, whatever else has been put among them. */
export function selectionOf(tree: Tree): Selection {
  const entries = new Map<string, fs.Stats>();
  for (const [entry, content] of tree.listing) {
    const file = pathIn(tree, entry);
    const stats = isFileIn(content) ? fs.statSync(file) : unlessGone(() => fs.lstatSync(file));
    const isSame =
      content === "/" ? stats?.isDirectory() : stats?.isSymbolicLink() && `>${fs.readlinkSync(file)}` === content;
    if (!stats || !(isFileIn(content) || isSame))
      throw refusal(path.dirname(tree.folder), `${entry} has been changed or removed`);
    entries.set(entry, stats);
  }
  return { entries, skippedFolders: [], elsewhere: tree.elsewhere };
}

/** Removes the data beside these runs that none of them has in its source. It keeps all if it cannot tell. */
export function dropUnusedData(results: string, runFolders: readonly string[]): void {
  const data = path.join(results, KEPT_DATA);
  const trees = fs.existsSync(data) ? runFolders.map(keptListing) : [undefined];
  if (trees.includes(undefined)) return;
  const used = new Set(trees.flatMap((tree) => [...(tree?.listing.values() ?? [])]));
  for (const content of fs.readdirSync(data))
    if (!used.has(content)) fs.rmSync(path.join(data, content), { recursive: true });
}
