import { createHash } from "node:crypto";
import * as fs from "node:fs";
import * as path from "node:path";
import writeFileAtomic from "write-file-atomic";
import { feed, unlessGone } from "../../host/paths";
import type { Selection } from "./select-files";

// A copy of the source that is brought up to date, so that a file is read only once it has changed.

/** By path: `/` for a folder, `>` and the target for a link, and for a file its hash, with `x` if it is executable. */
export type Listing = ReadonlyMap<string, string>;

interface Known {
  /** Any write changes it. Empty if the file was read too soon after one for that to hold. */
  readonly stamp: string;
  readonly content: string;
  /** Of the copy, in milliseconds. */
  readonly date: number;
}

/** It is only a cache. A path stays in it once it is gone, so that its date goes on rising if it comes back. */
type Index = Map<string, Known>;

function readIndex(file: string | undefined): Index {
  try {
    return new Map(file ? (JSON.parse(fs.readFileSync(file, "utf8")) as [string, Known][]) : []);
  } catch {
    return new Map();
  }
}

function stampOf({ size, mtimeMs, ctimeMs, ino, mode }: fs.Stats): string {
  return `${size} ${mtimeMs} ${ctimeMs} ${ino} ${mode}`;
}

export function contentOf(file: string, { mode }: fs.Stats): string {
  return `${feed(createHash("sha256"), file).digest("base64url")}${mode & 0o100 ? "x" : ""}`;
}

/** What has vanished since it was selected is left out. */
function listWith(
  root: string,
  { entries, elsewhere }: Selection,
  ofFile: (entry: string, stats: fs.Stats, file: string) => string,
): Listing {
  const listing = new Map<string, string>();
  for (const [entry, stats] of entries) {
    const file = elsewhere?.get(entry) ?? `${root}/${entry}`;
    const content = unlessGone(() =>
      stats.isFile() ? ofFile(entry, stats, file) : stats.isDirectory() ? "/" : `>${fs.readlinkSync(file)}`,
    );
    if (content !== undefined) listing.set(entry, content);
  }
  // A folder that has gone takes along what was read of it before.
  for (const [entry, content] of listing) {
    const parent = path.dirname(entry);
    const isOrphan = parent !== "." && !listing.has(parent);
    if (isOrphan || (content === "/" && !fs.existsSync(path.join(root, entry)))) listing.delete(entry);
  }
  return listing;
}

/** It writes nothing. */
export function listSource(root: string, selection: Selection, indexFile?: string): Listing {
  const index = readIndex(indexFile);
  return listWith(root, selection, (entry, stats, file) => {
    const known = index.get(entry);
    return known?.stamp === stampOf(stats) ? known.content : contentOf(file, stats);
  });
}

/**
 * Makes `copy` hold the selection, and lists what it then holds. A file there is replaced and never written to, so others
 * may link to it. Each version has a later second than the last, so rsync can tell them apart without reading them.
 */
export function takeSnapshot(root: string, selection: Selection, indexFile: string, copy: string): Listing {
  const index = readIndex(indexFile);
  const incoming = path.join(copy, ".muster");
  layOutFolders(selection, copy);
  const listing = listWith(root, selection, (entry, stats, file) => {
    const known = index.get(entry);
    const target = `${copy}/${entry}`;
    const there = fs.lstatSync(target, { throwIfNoEntry: false });
    const isWhole = there && there.mtimeMs === known?.date && there.size === stats.size && there.mode === stats.mode;
    if (isWhole && known.stamp === stampOf(stats)) return known.content;

    // A second write within one tick of the disk's clock would leave the same stamp.
    const tick = stats.ctimeMs % 1000 === 0 ? 2000 : 20;
    const stamp = Math.abs(Date.now() - stats.ctimeMs) > tick ? stampOf(stats) : "";
    fs.rmSync(incoming, { force: true });
    fs.copyFileSync(file, incoming, fs.constants.COPYFILE_FICLONE);
    const content = contentOf(incoming, stats);
    if (!isWhole || content !== known.content) {
      const earliest = known ? Math.floor(known.date / 1000) + 1 : 0;
      fs.utimesSync(incoming, stats.atime, Math.max(stats.mtimeMs / 1000, earliest));
      fs.renameSync(incoming, target);
    }
    index.set(entry, { stamp, content, date: fs.lstatSync(target).mtimeMs });
    return content;
  });
  fs.rmSync(incoming, { force: true });
  for (const entry of selection.entries.keys()) {
    const content = listing.get(entry);
    if (content === undefined) fs.rmSync(`${copy}/${entry}`, { recursive: true, force: true });
    else if (content.startsWith(">")) fs.symlinkSync(content.slice(1), `${copy}/${entry}`);
  }
  fs.mkdirSync(path.dirname(indexFile), { recursive: true });
  writeFileAtomic.sync(indexFile, JSON.stringify([...index]), { fsync: false });
  return listing;
}

/** Leaves in `copy` the selection's folders, and no file but the selection's. */
function layOutFolders({ entries }: Selection, copy: string): void {
  const sweep = (folder: string): void => {
    fs.mkdirSync(path.join(copy, folder), { recursive: true });
    for (const there of fs.readdirSync(path.join(copy, folder), { withFileTypes: true })) {
      const entry = folder ? `${folder}/${there.name}` : there.name;
      const wanted = entries.get(entry);
      const stays = there.isFile() ? wanted?.isFile() : there.isDirectory() && wanted?.isDirectory();
      if (!stays) fs.rmSync(path.join(copy, entry), { recursive: true });
    }
  };
  sweep("");
  for (const [entry, stats] of entries) if (stats.isDirectory()) sweep(entry);
}

/** Covers names, contents, link targets and the executable bit, and no dates. */
export function digestOf(listing: Listing): string {
  return `2:${createHash("sha256")
    .update(JSON.stringify([...listing]))
    .digest("hex")}`;
}
