// RUN, as the user types it: a number, a name, the start of an id, or `latest`.
import { InputError } from "../../config/problems";
import { LATEST } from "../project/links-folder";
import type { RunEntry } from "./history";

const RANGE = /^([1-9]\d*)-([1-9]\d*)$/;

export function assertName(name: string): void {
  if (/^[A-Za-z_][\w.-]{0,62}$/.test(name) && name !== LATEST) return;
  throw new InputError(
    `--name cannot be ${JSON.stringify(name)}: begin with a letter, go on with up to 62 letters, digits, ".", "-" and "_", and do not use "${LATEST}".`,
  );
}

/** As in "5 (prep)". */
export function titleOf({ number, name }: Pick<RunEntry, "number" | "name">): string {
  return name === undefined ? String(number) : `${number} (${name})`;
}

/** All that the command which asked for this one has asked for. */
export function batchOf(runs: readonly RunEntry[], entry: RunEntry | undefined): RunEntry[] {
  return runs.filter(
    (run) => !run.isPruned && (run === entry || (run.batch !== undefined && run.batch === entry?.batch)),
  );
}

/** Empty if there is none. The name of a grid stands for all its points, and so may a range such as 2-7. */
export function runsMatching(runs: readonly RunEntry[], typed: string): RunEntry[] {
  const present = runs.filter(({ isPruned }) => !isPruned);
  if (typed === LATEST) return present.slice(-1);
  const [, first, last] = RANGE.exec(typed) ?? [];
  if (first) return present.filter(({ number }) => number >= Number(first) && number <= Number(last));
  // Some ids begin with digits alone, and are listed by their first eight.
  if (/^[1-9]\d{0,5}$/.test(typed)) {
    const numbered = runs.filter(({ number }) => number === Number(typed));
    if (numbered.length > 0 || typed.length < 4) return numbered;
  }
  const named = runs.findLast(({ name }) => name === typed);
  if (named) return named.isPruned ? [named] : batchOf(runs, named);
  const begun = runs.filter(({ id }) => typed !== "" && id.startsWith(typed));
  if (begun.length > 1)
    throw new InputError(`More than one run's id begins with ${JSON.stringify(typed)}. muster runs lists them.`);
  return begun;
}

export function runsNamed(runs: readonly RunEntry[], typed: string): RunEntry[] {
  const found = runsMatching(runs, typed);
  if (found.length === 0)
    throw new InputError(`This project has no run ${JSON.stringify(typed)}. muster runs lists them.`);
  const pruned = found.find(({ isPruned }) => isPruned);
  if (pruned) throw new InputError(`Run ${titleOf(pruned)} has been pruned.`);
  return found;
}

export function runNamed(runs: readonly RunEntry[], typed: string): RunEntry {
  const [found, ...others] = runsNamed(runs, typed) as [RunEntry, ...RunEntry[]];
  if (others.length === 0) return found;
  throw new InputError(
    `${JSON.stringify(typed)} stands for runs ${found.number} to ${String(others.at(-1)?.number)}. Name one by its number.`,
  );
}
