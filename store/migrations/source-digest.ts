import { createHash } from "node:crypto";
import * as fs from "node:fs";
import * as path from "node:path";
import { feed } from "../../host/paths";

/** True if `digest` is the one that an earlier release made of these files. It reads them all. */
export function hadDigest(
  root: string,
  { entries }: { entries: ReadonlyMap<string, fs.Stats> },
  digest: string,
): boolean {
  if (!/^[\da-f]{64}$/.test(digest)) return false;
  const hash = createHash("sha256");
  for (const [entry, stats] of entries) {
    // It left these out, and they are no reason to end a run.
    if (/(^|\/)\.env\.\w+$/.test(entry)) continue;
    const full = path.join(root, entry);
    const kind = stats.isFile() ? [stats.size, stats.mode & 0o100] : stats.isDirectory() ? null : fs.readlinkSync(full);
    hash.update(JSON.stringify([entry, kind]));
    if (stats.isFile()) feed(hash, full);
  }
  return hash.digest("hex") === digest;
}
