// A checkpoint folder as listings.sh describes it. Its paths are strings of bytes, from that folder.

export interface Item {
  readonly path: string;
  /** f, d or l. */
  readonly kind: string;
  readonly size: number;
  /** By its host's clock, in milliseconds. */
  readonly modified: number;
  readonly mode: number;
  readonly target?: string;
}

const ITEM = /^([fld]) (\d+) (-?[\d.]+) ([0-7]+) \.\/(.+)$/s;

/** Parents come ahead of their contents. The host chooses no path on this machine, directly or through a link. */
export function itemsIn(lines: readonly string[]): Item[] {
  const items = lines.flatMap((line): Item[] => {
    const [entry = "", target] = line.replaceAll("\x01", "\n").split("\x02");
    const [, kind = "", size, seconds, mode = "", path] = ITEM.exec(entry) ?? [];
    if (path === undefined || path.split("/").some((name) => /^\.{0,2}$/.test(name))) return [];
    return [{ path, kind, size: Number(size), modified: Number(seconds) * 1000, mode: parseInt(mode, 8), target }];
  });
  return withParents([...new Map(items.map((item) => [item.path, item])).values()]);
}

/** Sorted, and less those whose folder is not among them. */
export function withParents<Each extends Item>(items: readonly Each[]): Each[] {
  const folders = new Set([""]);
  return items
    .toSorted((a, b) => (a.path < b.path ? -1 : 1))
    .filter(({ path, kind }) => {
      const isKept = folders.has(path.slice(0, Math.max(0, path.lastIndexOf("/"))));
      if (isKept && kind === "d") folders.add(path);
      return isKept;
    });
}
