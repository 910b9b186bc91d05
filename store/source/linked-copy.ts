import * as fs from "node:fs";

import { unlessGone } from "../../host/paths";
import type { Listing } from "./snapshot";

export interface Tree {
  readonly folder: string;
  readonly listing: Listing;
  /** Where the files are that the folder does not hold. */
  readonly elsewhere?: ReadonlyMap<string, string>;
}

export function pathIn({ folder, elsewhere }: Omit<Tree, "listing">, entry: string): string {
  return elsewhere?.get(entry) ?? `${folder}/${entry}`;
}

export function isFileIn(content: string): boolean {
  return !/^[/>]/.test(content);
}

type Place = (from: string, to: string, entry: string) => void;

/** Makes the tree's folders and links in `to`, and has `place` put each file there. */
export function layOut(tree: Tree, to: string, place: Place): void {
  fs.mkdirSync(to);
  fill(tree, to, place, new Set());
}

function fill(tree: Tree, to: string, place: Place, present: ReadonlySet<string>): void {
  for (const [entry, content] of tree.listing) {
    if (present.has(entry)) continue;
    const copy = `${to}/${entry}`;
    if (isFileIn(content)) place(pathIn(tree, entry), copy, entry);
    else if (content === "/") fs.mkdirSync(copy);
    else fs.symlinkSync(content.slice(1), copy);
  }
}

/**
 * Makes `to` a copy of the tree in hard links. It takes over the subfolders of an `earlier` one, whose links mostly
 * still fit. Whoever is reading that one then finds its files gone, and never a mixture of the two.
 */
export function linkTree(tree: Tree, to: string, earlier: string): void {
  const present = new Set<string>();
  const fits = (entry: string, there: fs.Dirent): boolean => {
    const content = tree.listing.get(entry);
    if (content === undefined || !there.isFile()) return content === "/" && there.isDirectory();
    const file = fs.lstatSync(`${tree.folder}/${entry}`);
    const link = fs.lstatSync(`${to}/${entry}`);
    return file.ino === link.ino && file.dev === link.dev && file.mtimeMs === link.mtimeMs;
  };
  const sweep = (folder: string): void => {
    for (const there of fs.readdirSync(`${to}/${folder}`, { withFileTypes: true })) {
      const entry = folder + there.name;
      if (!fits(entry, there)) {
        fs.rmSync(`${to}/${entry}`, { recursive: true });
        continue;
      }
      present.add(entry);
      if (there.isDirectory()) sweep(`${entry}/`);
    }
  };
  fs.mkdirSync(to);
  for (const there of unlessGone(() => fs.readdirSync(earlier, { withFileTypes: true })) ?? [])
    if (there.isDirectory()) fs.renameSync(`${earlier}/${there.name}`, `${to}/${there.name}`);
  sweep("");
  fill(tree, to, linkOrCopy, present);
}

export function copyWithDate(file: string, copy: string): void {
  const { atimeMs, mtimeMs } = fs.statSync(file);
  fs.copyFileSync(file, copy, fs.constants.COPYFILE_FICLONE);
  fs.utimesSync(copy, atimeMs / 1000, mtimeMs / 1000);
}

/** For a file that nobody writes to. Not every disk has hard links, and none has them to another. */
export function linkOrCopy(file: string, link: string): void {
  try {
    fs.linkSync(file, link);
  } catch {
    copyWithDate(file, link);
  }
}

/** The listing is kept beside its tree. */
export function listingFile(folder: string): string {
  return `${folder}.json`;
}

export function writeListing({ folder, listing }: Tree): void {
  fs.writeFileSync(listingFile(folder), JSON.stringify([...listing]));
}

function isPairOfTexts(value: unknown): value is [string, string] {
  return Array.isArray(value) && typeof value[0] === "string" && typeof value[1] === "string";
}

/** Undefined where the listing is damaged, and for a tree of an earlier release or of another machine. */
export function listedTree(folder: string): Tree | undefined {
  try {
    const pairs: unknown = JSON.parse(fs.readFileSync(listingFile(folder), "utf8"));
    return Array.isArray(pairs) && pairs.every(isPairOfTexts) ? { folder, listing: new Map(pairs) } : undefined;
  } catch {
    return undefined;
  }
}
