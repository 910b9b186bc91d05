import type { Contents, Item } from "./checkpoint-parts";

export interface Chosen<From> extends Item {
  readonly from: From;
}

/**
 * The folder that a shared file system would hold, with parents ahead of their contents. Of two files of one name it
 * has the later write, and a folder that any worker has pruned is gone with every worker's files. pool.sh does the same.
 */
export function unionOf<From extends Contents>(parts: readonly From[]): Chosen<From>[] {
  const goneFiles = new Set(parts.flatMap((part) => part.goneFiles));
  const goneFolders = new Set(parts.flatMap((part) => part.goneFolders));
  const inherited = new Map<string, Chosen<From>>();
  const written = new Map<string, Chosen<From>>();
  for (const from of parts) {
    for (const item of from.entries)
      if (!inherited.has(item.path) && !goneFiles.has(item.path)) inherited.set(item.path, { ...item, from });
    for (const item of from.changed)
      if (item.modified > (written.get(item.path)?.modified ?? -1)) written.set(item.path, { ...item, from });
  }
  const folders = new Set([""]);
  return [...new Map([...inherited, ...written]).values()]
    .sort((a, b) => (a.path < b.path ? -1 : 1))
    .filter(({ path, kind }) => {
      const isKept = !goneFolders.has(path) && folders.has(path.slice(0, Math.max(0, path.lastIndexOf("/"))));
      if (isKept && kind === "d") folders.add(path);
      return isKept;
    });
}
