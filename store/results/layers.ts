// A run's outputs, by the places that they had while it ran.
import * as fs from "node:fs";
import * as path from "node:path";
import { unlessGone } from "../../host/paths";
import { digest, slug } from "../../plan/names";
import { readRunFile } from "../run-json";
import type { Input } from "../source/published";

/** One folder of a run's results. */
export interface Layer {
  /** Its name on a host. */
  readonly key: string;
  readonly folder: string;
  readonly host: string;
  readonly worker: string;
  /** A number is so many levels above the top of the source. */
  readonly place: "working folder" | "output" | number;
  /** The host has kept files that are not here. */
  readonly isPartial: boolean;
}

function placeOf(name: string, worker: string): Layer["place"] | undefined {
  if (name === worker) return "working folder";
  if (name === "output") return "output";
  if (name === `${worker}.outside`) return 0;
  const above = name.startsWith(`${worker}.`) ? /^\.above(?:-(\d))?$/.exec(name.slice(worker.length)) : null;
  return above ? Number(above[1] ?? 1) : undefined;
}

/** The first worker's come first. A worker that has shared another's tree has only a link, and so none. */
export function layersOf(runFolder: string): Layer[] {
  const layers = new Map<string, Layer>();
  for (const { host, worker } of readRunFile(runFolder).ranks) {
    const top = path.join(runFolder, slug(host));
    const kept = unlessGone(() => fs.readFileSync(path.join(runFolder, `KEPT-ON-${slug(host)}`), "utf8")) ?? "";
    const partial = [
      ...(kept.includes(`the folder of ${worker},`) ? [worker] : []),
      ...(kept.includes("keeps MUSTER_OUTPUT_DIR") ? ["output"] : []),
    ];
    const folders = (unlessGone(() => fs.readdirSync(top, { withFileTypes: true })) ?? []).filter((each) =>
      each.isDirectory(),
    );
    for (const name of new Set([...folders.map((each) => each.name), ...partial])) {
      const place = placeOf(name, worker);
      const folder = path.join(top, name);
      const key = digest([path.basename(runFolder), host, name]);
      const isPartial = partial.includes(place === "output" ? name : worker);
      if (place !== undefined) layers.set(key, { key, folder, host, worker, place, isPartial });
    }
  }
  return [...layers.values()];
}

/** By their paths in the working folder, the files and links there. Where workers have one name, it is the first one's. */
export function workingFilesOf(runFolder: string): Map<string, string> {
  const files = new Map<string, string>();
  const folders = new Set<string>();
  const visit = (folder: string, inside: string): void => {
    for (const each of unlessGone(() => fs.readdirSync(folder, { withFileTypes: true })) ?? []) {
      const entry = inside + each.name;
      if (files.has(entry)) continue;
      if (each.isDirectory()) {
        folders.add(entry);
        visit(path.join(folder, each.name), `${entry}/`);
      } else if (!folders.has(entry)) files.set(entry, path.join(folder, each.name));
    }
  };
  for (const { folder, place } of layersOf(runFolder)) if (place === "working folder") visit(folder, "");
  return files;
}

/** The hosts on which the inputs were written come first, and of those, the latest input's. */
export function holdersFirst(hosts: readonly string[], inputs: readonly Pick<Input, "folder">[] = []): string[] {
  const holders = inputs.toReversed().flatMap(({ folder }) => readRunFile(folder).ranks.map(({ host }) => host));
  return [...new Set([...holders.filter((host) => hosts.includes(host)), ...hosts])];
}
