// A host's files as its listing gives them. A name need not be UTF-8, so each is a string of its bytes.

export interface Entry {
  readonly name: string;
  readonly parent?: Entry;
  /** f, d or l as find has them, x for a folder that cannot be read, and any other for what holds no data. */
  readonly kind: string;
  readonly size: number;
  /** Its size and its two times, which change with any write. */
  readonly stamp: string;
  readonly target?: string;
  readonly children?: Map<string, Entry>;
  /** It is as the build left it. */
  isPublished?: boolean;
  /** It is a folder with a valid CACHEDIR.TAG. */
  isCache?: boolean;
}

const MOST_LINKS = 40;

export function changedAt({ stamp }: Pick<Entry, "stamp">): number {
  return Number(stamp.slice(stamp.lastIndexOf(" ")));
}

export function newFolder(name = "", parent?: Entry): Entry {
  const folder = { name, parent, kind: "d", size: 0, stamp: "", children: new Map<string, Entry>() };
  parent?.children?.set(name, folder);
  return folder;
}

/** Whatever `prunes` accepts is left out, with all that is in it. */
export function everyEntry(top: Entry, prunes?: (entry: Entry) => boolean): Entry[] {
  const found = [top];
  for (const { children } of found)
    for (const child of children?.values() ?? []) if (!prunes?.(child)) found.push(child);
  return found;
}

export function pathFrom(top: Entry, entry: Entry): string {
  let names = "";
  for (let at = entry; at !== top && at.parent; at = at.parent) names = names ? `${at.name}/${names}` : at.name;
  return names;
}

/** Where a path leads from a folder. A link at its end is not followed. */
export function lookUpPath(from: Entry, path: string, links = { left: MOST_LINKS }): Entry | undefined {
  let at: Entry | undefined = from;
  while (path.startsWith("/") && at.parent) at = at.parent;
  for (const name of path.split("/")) {
    if (name === "" || name === ".") continue;
    at = at && followed(at, links);
    at = name === ".." ? at?.parent : at?.children?.get(name);
  }
  return at;
}

/** What a link names, if that is in the listing. */
export function targetOf({ parent, target }: Entry, links = { left: MOST_LINKS }): Entry | undefined {
  return parent && target !== undefined && links.left-- > 0 ? lookUpPath(parent, target, links) : undefined;
}

export function followed(entry: Entry, links = { left: MOST_LINKS }): Entry | undefined {
  if (entry.kind !== "l") return entry;
  const target = targetOf(entry, links);
  return target && followed(target, links);
}
