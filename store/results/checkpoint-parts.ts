import { PassThrough } from "node:stream";
import { buffer } from "node:stream/consumers";
import { call, inParallel } from "../../host/call";
import type { SettingsOf } from "../../host/protocol";
import type { Site } from "../../host/site";
import { toMilliseconds } from "../../plan/outcome";

// One worker's part of a set, as sets.sh describes it. Its paths are strings of bytes, from the checkpoint's folder.

export interface Item {
  readonly path: string;
  /** f, d or l. */
  readonly kind: string;
  readonly size: number;
  /** By its host's clock, in milliseconds. */
  readonly modified: number;
}

/** All that the union of a set is made from. */
export interface Contents {
  readonly entries: readonly Item[];
  /** What its ranks have written since they started, and what they have removed. */
  readonly changed: readonly Item[];
  readonly goneFiles: readonly string[];
  readonly goneFolders: readonly string[];
}

export interface Part extends Contents {
  readonly site: Site;
  readonly position: number;
  /** Of the run. */
  readonly workers: number;
  /** The number of recoveries that came before its ranks. */
  readonly generation: number;
  /** `sum`, `open`, `cut`, `between`, `ended`, `failed`, `copy` and `committed`: the first value of each. */
  readonly says: ReadonlyMap<string, string>;
  readonly targets: ReadonlyMap<string, string>;
  /** The host's clock as it answered a look. */
  readonly now: number;
}

const ITEM = /^(?:([fl]) (\d+) ([\d.]+) )?\.\/(.+)$/s;
const SECTIONS = ["entries", "changed", "gone-files", "gone-folders"];

// The host chooses no path on this machine.
const isInside = (path: string): boolean => path.split("/").every((name) => !/^\.{0,2}$/.test(name));

export function partsIn(site: Site, reply: string): Part[] {
  const now = toMilliseconds(/^now (.*)\n$/m.exec(reply)?.[1] ?? "");
  return reply
    .split(/^(?=worker \d+ \d+ \d+ )/m)
    .filter((text) => text.startsWith("worker "))
    .map((text) => {
      const [head = "", ...lines] = text.split("\n");
      const [, position = 0, workers = 0, generation = 0] = head.split(" ").map(Number);
      const lists = new Map(SECTIONS.map((name) => [name, [] as Item[]]));
      const says = new Map<string, string>();
      const targets = new Map<string, string>();
      let section = "changed";
      let link = "";
      for (const line of lines) {
        const [, kind = "d", size = 0, seconds = 0, path] = ITEM.exec(line) ?? [];
        const [, tag = "", value = ""] = /^(\S*) ?(.*)$/s.exec(line) ?? [];
        if (path === undefined) {
          if (lists.has(tag)) section = tag;
          else if (tag === "link") link = value.slice("./".length);
          else if (tag === "target") targets.set(link, value);
          else if (!says.has(tag)) says.set(tag, value);
        } else if (isInside(path))
          lists.get(section)?.push({ path, kind, size: Number(size), modified: Math.floor(Number(seconds) * 1000) });
      }
      const [entries = [], changed = [], ...gone] = lists.values();
      const [goneFiles = [], goneFolders = []] = gone.map((items) => items.map(({ path }) => path));
      return { site, position, workers, generation, says, targets, now, entries, changed, goneFiles, goneFolders };
    });
}

type Question = "look_at_checkpoint" | "draft_checkpoint" | "commit_checkpoint";

/** In the workers' order. A host that does not answer has none. */
export async function askForParts<V extends Question>(
  sites: readonly Site[],
  verb: V,
  settings: SettingsOf<V>,
): Promise<Part[]> {
  const parts = await inParallel(sites, async (site) => {
    const sink = new PassThrough();
    const [{ status }, reply] = await Promise.all([call(site, verb, settings, { sink }), buffer(sink)]);
    return status === 0 ? partsIn(site, reply.toString("latin1")) : [];
  });
  return parts.flat().sort((a, b) => a.position - b.position);
}
