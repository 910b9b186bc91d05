// In a run that format 2 has started, each worker has a checkpoint folder of its own, and none keeps whole sets. For as long
// as such a run lasts, a set is their union, if none of them changes from before it is copied until after.
import { setTimeout as sleep } from "node:timers/promises";
import { UserError } from "../../../config/user-error";
import { textOf } from "../../../host/paths";
import type { CheckpointStore, Offered } from "../../../store/results/checkpoints";
import { itemsIn, withParents } from "../../../store/results/set-listing";
import { valueIn, type Section } from "../../../store/results/set-offer";

const PAUSE = 2000;

/** The result is true if there is a new set. */
export async function takeParts(
  store: CheckpointStore,
  generation: string,
  sections: readonly Section[],
  askAgain: () => Promise<Section[]>,
): Promise<boolean> {
  const partsIn = (all: readonly Section[]): Section[] =>
    all.filter(({ heading }) => heading[0] === "part" && heading[3] === generation);
  const parts = partsIn(sections);
  if (String(parts.length) !== parts[0]?.heading[2]) throw new UserError("a worker does not answer");
  const [open] = parts.flatMap((part) => valueIn(part, "open") ?? []);
  if (open !== undefined) throw new UserError(`${textOf(open)} is being written`);
  const sightOf = (some: readonly Section[]): string =>
    some.flatMap(({ lines }) => lines.filter((line) => !line.includes("tfevents"))).join();
  const assertUnchanged = async (): Promise<void> => {
    if (sightOf(partsIn(await askAgain())) !== sightOf(parts)) throw new UserError("it keeps changing");
  };
  await sleep(PAUSE);
  await assertUnchanged();
  return store.add(unionOf(parts), {}, assertUnchanged);
}

/** A write wins over what was inherited, and the later of two writes. What any worker has removed is gone. */
export function unionOf(parts: readonly Section[]): Offered[] {
  const inherited = new Map<string, Offered>();
  const written = new Map<string, Offered>();
  const gone = new Set<string>();
  for (const part of parts) {
    const from = { site: part.site, folder: valueIn(part, "folder") ?? "" };
    const items = new Map(itemsIn(part.lines).map((item) => [item.path, { ...item, from }]));
    const earlier = part.lines.map((line) => /^had (?:[fl] (\d+) (\S+) )?\.\/(.+)$/s.exec(line) ?? []);
    const had = new Map(earlier.map(([, size, seconds, path = ""]) => [path, `${size} ${Number(seconds) * 1000}`]));
    for (const path of had.keys()) if (!items.has(path)) gone.add(path);
    for (const [path, item] of items)
      if (item.kind === "d" || had.get(path) === `${item.size} ${item.modified}`) inherited.set(path, item);
      else if (item.modified > (written.get(path)?.modified ?? -Infinity)) written.set(path, item);
  }
  for (const path of gone) inherited.delete(path);
  return withParents([...new Map([...inherited, ...written]).values()]);
}
