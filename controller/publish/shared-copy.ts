import * as fs from "node:fs";
import * as path from "node:path";

/** Copies a tree. A file that the `earlier` copy has too becomes a hard link to that. */
export function copySharing(from: string, to: string, earlier: string | undefined): void {
  fs.mkdirSync(to);
  for (const entry of fs.readdirSync(from, { withFileTypes: true })) {
    const [source, copy] = [path.join(from, entry.name), path.join(to, entry.name)];
    const twin = earlier && path.join(earlier, entry.name);
    const stats = twin ? fs.lstatSync(twin, { throwIfNoEntry: false }) : undefined;
    if (entry.isDirectory()) copySharing(source, copy, stats?.isDirectory() ? twin : undefined);
    else if (entry.isSymbolicLink()) fs.symlinkSync(fs.readlinkSync(source), copy);
    else if (!(twin && stats?.isFile() && isAlike(source, twin) && linked(twin, copy)))
      fs.copyFileSync(source, copy, fs.constants.COPYFILE_FICLONE);
  }
}

/** Not every disk has hard links. */
function linked(file: string, link: string): boolean {
  try {
    fs.linkSync(file, link);
    return true;
  } catch {
    return false;
  }
}

const CHUNK = 1 << 20;

function isAlike(one: string, other: string): boolean {
  const [a, b] = [fs.statSync(one), fs.statSync(other)];
  if (a.size !== b.size || a.mode !== b.mode) return false;
  const files = [fs.openSync(one, "r"), fs.openSync(other, "r")] as const;
  const chunkOf = (file: number): Buffer => {
    const buffer = Buffer.allocUnsafe(Math.min(CHUNK, a.size));
    return buffer.subarray(0, fs.readSync(file, buffer));
  };
  try {
    for (let at = 0; at < a.size; at += CHUNK) if (!chunkOf(files[0]).equals(chunkOf(files[1]))) return false;
    return true;
  } finally {
    for (const file of files) fs.closeSync(file);
  }
}
