import * as path from "node:path";
import { LIMITS } from "../../config/limits";
import { messageOf, UserError } from "../../config/user-error";
import { inParallel } from "../../host/call";
import { exclusively } from "../../host/lock";
import { textOf } from "../../host/paths";
import type { Site } from "../../host/site";
import { CheckpointStore } from "../../store/results/checkpoints";
import { printable } from "../../store/results/notes";
import { itemsIn } from "../../store/results/set-listing";
import { recoveriesIn } from "../../store/run-json";
import { askForSets, valueIn, type Section } from "../../store/results/set-offer";
import { takeParts } from "./migrations/parts";

// The first worker decides what is whole, and keeps the sets: see sets.sh. This brings them to the controller.

export interface Subject {
  readonly work: string;
  /** The run's folder among the results. */
  readonly folder: string;
  readonly sites: readonly Site[];
}

export interface Taking {
  readonly isNew: boolean;
  /** Why the ranks' folder may hold more than the latest set, and for how many seconds it has. */
  readonly trouble?: { readonly why: string; readonly seconds?: number };
  /** The first worker has a set that could not be fetched. */
  readonly hasFailed?: boolean;
  /** No earlier save shows the shape of the newest, which may therefore only have paused between its files. */
  readonly isUnproven?: boolean;
}

// Of a folder whose every file has a name of another kind. A run that resumes then learns its saves anew.
const LONGEST_MEMORY = 256 << 10;

/** One try. It never throws. */
export function takeSet(subject: Subject): Promise<Taking> {
  return betweenSets(subject.work, () => take(subject)).catch((error: unknown) => ({
    ...refusal(error),
    hasFailed: true,
  }));
}

function refusal(error: unknown): Taking {
  return { isNew: false, trouble: { why: printable(messageOf(error)) } };
}

/** For whatever else changes the sets, here or on the hosts. */
export function betweenSets<T>(work: string, change: () => Promise<T>): Promise<T> {
  return exclusively(path.join(work, "checkpoint"), change);
}

async function take({ folder, sites }: Subject): Promise<Taking> {
  const store = new CheckpointStore(folder);
  const generation = String(recoveriesIn(folder));

  const question = { nonce: path.basename(folder), known: store.labels, wants_earlier: store.latest === undefined };
  const ask = async (): Promise<Section[]> => (await inParallel(sites, (site) => askForSets(site, question))).flat();
  const sections = await ask();
  const holder = sections.find(({ heading }) => heading[0] === "holder" && heading[1] === generation);
  if (!holder && sections.some(({ heading }) => heading[0] === "part"))
    return takeParts(store, generation, sections, ask).then((isNew) => ({ isNew }), refusal);
  if (!holder) return { isNew: false, trouble: { why: "the first worker does not answer" } };
  const failure = valueIn(holder, "failed");
  if (failure) throw new UserError(textOf(failure));

  const [, , token, failures] = holder.heading;
  let isNew = false;
  // A worker that was the first before a recovery may offer its own after these.
  for (const set of sections.slice(sections.indexOf(holder) + 1)) {
    if (set.heading[0] !== "set") break;
    const [, label, save] = set.heading;
    const from = { site: set.site, folder: valueIn(set, "folder") ?? "" };
    const items = itemsIn(set.lines).map((item) => ({ ...item, from }));
    if (items.length > LIMITS.checkpointFiles)
      throw new UserError(`it has more than ${LIMITS.checkpointFiles.toLocaleString("en")} files`);
    const memory = valueIn(set, "memory") ?? "";
    if (await store.add(items, { label, save, token, memory: memory.length > LONGEST_MEMORY ? "" : memory }))
      isNew = true;
  }
  store.noteFailures(Number(failures));
  const [, seconds, why] = /^(\d+) (.*)$/s.exec(valueIn(holder, "unfinished") ?? "") ?? [];
  const trouble = why === undefined ? undefined : { why: printable(textOf(why)), seconds: Number(seconds) };
  return { isNew, trouble, isUnproven: holder.lines.includes("unproven") };
}
