import * as fs from "node:fs";
import type { Listing } from "./snapshot";

export interface Tree {
  readonly folder: string;
  readonly listing: Listing;
}

/** Copies a tree whose files nobody writes to. Each becomes a hard link: to its twin in `earlier`, or to itself. */
export function copyByLinks({ folder, listing }: Tree, to: string, earlier?: Tree): void {
  fs.mkdirSync(to);
  for (const [entry, content] of listing) {
    const [source, copy] = [`${folder}/${entry}`, `${to}/${entry}`];
    const twin = earlier?.listing.get(entry) === content && `${earlier.folder}/${entry}`;
    if (content === "/") fs.mkdirSync(copy);
    else if (content.startsWith(">")) fs.symlinkSync(content.slice(1), copy);
    else if (!(twin && isUntouched(twin, source) && linked(twin, copy)) && !linked(source, copy)) {
      const { atimeMs, mtimeMs } = fs.statSync(source);
      fs.copyFileSync(source, copy, fs.constants.COPYFILE_FICLONE);
      fs.utimesSync(copy, atimeMs / 1000, mtimeMs / 1000);
    }
  }
}

/** The user may have edited a kept file. */
function isUntouched(twin: string, source: string): boolean {
  const [kept, fresh] = [fs.statSync(twin, { throwIfNoEntry: false }), fs.statSync(source)];
  return kept?.size === fresh.size && Math.abs(kept.mtimeMs - fresh.mtimeMs) < 1;
}

/** Not every disk has hard links, and none has them to another. */
function linked(file: string, link: string): boolean {
  try {
    fs.linkSync(file, link);
    return true;
  } catch {
    return false;
  }
}

/** The listing is kept beside its tree. */
export function writeListing({ folder, listing }: Tree): void {
  fs.writeFileSync(`${folder}.json`, JSON.stringify([...listing]));
}

/** Undefined for a tree of an earlier release, or of another machine. */
export function listedTree(folder: string): Tree | undefined {
  try {
    return { folder, listing: new Map(JSON.parse(fs.readFileSync(`${folder}.json`, "utf8")) as [string, string][]) };
  } catch {
    return undefined;
  }
}
