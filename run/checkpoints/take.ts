import { randomBytes } from "node:crypto";
import * as path from "node:path";
import { LIMITS } from "../../config/limits";
import { messageOf } from "../../config/user-error";
import { exclusively } from "../../host/lock";
import { textOf } from "../../host/paths";
import type { Site } from "../../host/site";
import { range } from "../../plan/collections";
import { askForParts, type Part } from "../../store/results/checkpoint-parts";
import { unionOf } from "../../store/results/checkpoint-union";
import { CheckpointStore, type WholeSet } from "../../store/results/checkpoints";
import { printable } from "../../store/results/notes";
import { recoveriesIn } from "../../store/run-json";

// A set is whole if every worker's folder stayed as it was from before the first of them was copied until after the last.

export interface Subject {
  readonly work: string;
  /** The run's folder among the results. */
  readonly folder: string;
  readonly sites: readonly Site[];
}

export type Taking =
  | { readonly kind: "taken" | "unchanged" }
  /** `soon` is the number of milliseconds after which it may pass. */
  | { readonly kind: "refused"; readonly why: string; readonly soon?: number };

/** How long running ranks must have written nothing, in milliseconds. `isUneven` if a worker that wrote last time has not. */
export type Quiet = (looks: readonly Part[], isUneven: boolean) => number;

const refused = (why: string, soon?: number): Taking => ({ kind: "refused", why: printable(why), soon });
const named = (inside: string, { site }: Part): string => `${textOf(inside).replace(/^\.\//, "")} on ${site.name}`;

/** One try. It never throws. */
export function takeSet(subject: Subject, quiet: Quiet = () => 1000): Promise<Taking> {
  return betweenSets(subject.work, () => take(subject, quiet)).catch((error: unknown) => refused(messageOf(error)));
}

/** For whatever else changes the sets, here or on the hosts. */
export function betweenSets<T>(work: string, change: () => Promise<T>): Promise<T> {
  return exclusively(path.join(work, "checkpoint"), change);
}

async function take({ folder, sites }: Subject, quiet: Quiet): Promise<Taking> {
  const nonce = path.basename(folder);
  const generation = recoveriesIn(folder);
  const sets = new CheckpointStore(folder);
  const isPresent = (part: Part): boolean => part.generation === generation;
  const looks = (await askForParts(sites, "look_at_checkpoint", { nonce })).filter(isPresent);
  const last = [sets.latest].find((set) => set?.generation === generation);
  const hindrance = whoIsMissing(looks, sites, last) ?? whyUnfinished(looks);
  if (hindrance) return refused(hindrance);
  const moved = looks.filter(({ position, says }) => says.get("sum") !== last?.sums[position]);
  if (moved.length === 0) return { kind: "unchanged" };

  const movers = moved
    .filter(({ changed }) => changed.some(({ kind }) => kind !== "d"))
    .map(({ position }) => position);
  const needed = quiet(looks, last?.movers.some((position) => !movers.includes(position)) ?? false);
  const youngest = youngestIn(looks.filter(({ says }) => !says.has("ended")));
  if (youngest && youngest.age < needed) return refused(`${youngest.name} keeps changing`, needed - youngest.age);

  const label = randomBytes(3).toString("hex");
  const asked = [...new Set(looks.map(({ site }) => site))];
  const parts = (await askForParts(asked, "draft_checkpoint", { nonce, label })).filter(isPresent);
  const sumsOf = (some: readonly Part[]): (string | null)[] =>
    range(looks[0]?.workers ?? 0).map((at) => some.find(({ position }) => position === at)?.says.get("sum") ?? null);
  const unfinished = whyUnfinished(parts);
  if (unfinished) return refused(unfinished);
  if (sumsOf(parts).join() !== sumsOf(looks).join()) return refused("it keeps changing while it is copied", 0);
  const failed = parts.find(({ says }) => says.has("failed"));
  if (failed) return refused(`${failed.site.name} could not copy it: ${textOf(failed.says.get("failed") ?? "")}`);
  if (parts.some(({ entries }) => entries.length > LIMITS.checkpointFiles))
    return refused(`it has more than ${LIMITS.checkpointFiles.toLocaleString("en")} files`);

  await askForParts(asked, "commit_checkpoint", { nonce, label });
  const writers = [...new Set([...(last?.writers ?? []), ...movers])];
  const isNew = await sets.add(unionOf(parts), {
    generation,
    sums: sumsOf(parts),
    movers,
    writers,
    rounds: (last?.rounds ?? 0) + 1,
  });
  return { kind: isNew ? "taken" : "unchanged" };
}

/** Once the ranks have ended, the others' folders make a set without a worker that is known never to write. */
function whoIsMissing(looks: readonly Part[], sites: readonly Site[], last: WholeSet | undefined): string | undefined {
  const missing = range(looks[0]?.workers ?? 1).filter((at) => looks.every(({ position }) => position !== at));
  // The first set may be no more than the settings that rank 0 writes at its start.
  const { writers = [], rounds = 0 } = last ?? {};
  const isNeedless = rounds > 1 && !missing.some((at) => writers.includes(at));
  if (missing.length === 0 || (isNeedless && looks.length > 0 && looks.every(({ says }) => says.has("ended"))))
    return undefined;
  const silent = sites.filter((site) => looks.every((part) => part.site !== site)).map(({ name }) => name);
  return `${silent.join(", ") || "a worker"} does not answer`;
}

/** As restart_or_pool in board.sh, for ranks that have ended. */
function whyUnfinished(parts: readonly Part[]): string | undefined {
  const writers = parts.filter(({ changed }) => changed.some(({ kind }) => kind !== "d"));
  for (const part of parts) {
    const [open, cut, ended] = ["open", "cut", "ended"].map((tag) => part.says.get(tag));
    if (part.says.has("between")) return "the ranks are ending";
    if (open !== undefined) return `${named(open, part)} is open for writing`;
    if (cut !== undefined) return `${named(cut, part)} is cut short`;
    if (ended === "torn" || (ended === "drafting" && writers.length > 1))
      return `the ranks on ${part.site.name} ended while they were writing it`;
  }
  return undefined;
}

function youngestIn(parts: readonly Part[]): { name: string; age: number } | undefined {
  let youngest: { name: string; age: number } | undefined;
  for (const part of parts)
    for (const { path: inside, modified } of part.changed) {
      // A date far ahead was set by the program, and says nothing of when it wrote.
      const age = part.now - modified;
      if (age > -5000 && age < (youngest?.age ?? Infinity)) youngest = { name: named(inside, part), age };
    }
  return youngest;
}
