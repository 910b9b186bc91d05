import * as fs from "node:fs";
import * as path from "node:path";
import type { Listing } from "./snapshot";

export interface Tree {
  readonly folder: string;
  readonly listing: Listing;
  /** Where the files are that the folder does not hold. */
  readonly elsewhere?: ReadonlyMap<string, string>;
}

export function pathIn({ folder, elsewhere }: Omit<Tree, "listing">, entry: string): string {
  return elsewhere?.get(entry) ?? path.join(folder, entry);
}

export function isFileIn(content: string): boolean {
  return !/^[/>]/.test(content);
}

/** Makes the tree's folders and links in `to`, and has `place` put each file there. */
export function layOut(tree: Tree, to: string, place: (from: string, to: string, entry: string) => void): void {
  fs.mkdirSync(to);
  for (const [entry, content] of tree.listing) {
    const copy = `${to}/${entry}`;
    if (isFileIn(content)) place(pathIn(tree, entry), copy, entry);
    else if (content === "/") fs.mkdirSync(copy);
    else fs.symlinkSync(content.slice(1), copy);
  }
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
