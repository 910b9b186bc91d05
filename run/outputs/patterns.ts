import { braceExpand, makeRe } from "minimatch";
import { bytesOf, textOf } from "../../host/paths";
import { everyEntry, followed, targetOf, type Entry } from "../../store/results/file-tree";
import type { Store } from "./inventory";

const IN_OUTPUT = /^\$MUSTER_OUTPUT_DIR(\/|$)/;
const WILD = /[*?[\\(]/;

/** The entries of a store that a pattern names, and the links that lead to them. Each part of it may also be a plain name. */
export function matchesOf(pattern: string, { cwd, worker }: Store): { found: Entry[]; links: Entry[] } {
  const links: Entry[] = [];
  const found = [...new Set([pattern, ...braceExpand(pattern)])].flatMap((form) => {
    if (!cwd || (worker !== undefined && IN_OUTPUT.test(form))) return [];
    const parts = form.replace(IN_OUTPUT, "").split("/");
    let reached: Iterable<Entry> = [cwd];
    for (const part of parts.filter((each) => each !== "" && each !== ".")) reached = step(reached, part, links);
    return [...reached];
  });
  return { found, links: found.length > 0 ? links : [] };
}

/** A folder that cannot be read may hold a match, so it counts as one. */
function step(reached: Iterable<Entry>, part: string, links: Entry[]): Set<Entry> {
  const next = new Set<Entry>();
  const readings = WILD.test(part) && part !== "**" ? readingsOf(part) : [];
  const name = bytesOf(part);
  for (const entry of reached) {
    const folder = followed(entry);
    if (folder?.kind === "x") next.add(folder);
    if (!folder?.children) continue;
    const before = next.size;
    if (part === "**") {
      for (const each of everyEntry(folder, (below) => !"dx".includes(below.kind) || next.has(below))) next.add(each);
    } else if (readings.length === 0) {
      const child = folder.children.get(name);
      if (child) next.add(child);
    } else {
      for (const child of folder.children.values())
        if (child.name === name || readings.some((reading) => reading.test(textOf(child.name)))) next.add(child);
    }
    for (let link: Entry | undefined = entry; next.size > before && link?.kind === "l"; link = targetOf(link))
      links.push(link);
  }
  return next;
}

/** In `*(1).png`, the brackets may be the name's own. */
function readingsOf(part: string): RegExp[] {
  const options = { dot: true, nobrace: true, nonegate: true, nocomment: true };
  return [true, ...(part.includes("(") ? [false] : [])].flatMap((noext) => makeRe(part, { ...options, noext }) || []);
}
