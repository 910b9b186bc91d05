// `pull --to`: a run's outputs, at the paths that they had in its working folder.
import * as fs from "node:fs";
import * as path from "node:path";
import { minimatch } from "minimatch";
import { messageOf, UserError } from "../../config/user-error";
import { normalised } from "../../plan/collect-rules";
import { workingFilesOf } from "../../store/results/layers";
import { copyWithDate } from "../../store/source/linked-copy";
import { contentOf } from "../../store/source/snapshot";

export interface Export {
  /** By their paths there, the outputs that the folder lacks or has other versions of. */
  readonly copies: ReadonlyMap<string, string>;
  /** Those of them that would take the place of a file. */
  readonly clashes: readonly string[];
  readonly alike: number;
}

function isAlike(file: string, other: string): boolean {
  const one = fs.lstatSync(file);
  const two = fs.lstatSync(other);
  if (one.isSymbolicLink() || two.isSymbolicLink())
    return one.isSymbolicLink() && two.isSymbolicLink() && fs.readlinkSync(file) === fs.readlinkSync(other);
  return two.isFile() && one.size === two.size && contentOf(file, one) === contentOf(other, one);
}

/** It changes nothing. `patterns` are as `run.collect` has them. */
export function planExport(runFolder: string, to: string, patterns: readonly string[]): Export {
  const isNamed = (name: string, pattern: string): boolean =>
    `${name}/`.startsWith(`${pattern}/`) ||
    [pattern, `${pattern}/**`].some((each) => minimatch(name, each, { dot: true }));
  const outputs = [...workingFilesOf(runFolder)].filter(
    ([name]) => patterns.length === 0 || patterns.some((each) => isNamed(name, normalised(each).replace(/\/$/, ""))),
  );
  const copies = new Map<string, string>();
  const clashes: string[] = [];
  for (const [name, file] of outputs) {
    const target = path.join(to, name);
    const there = statsOf(target);
    if (there?.isDirectory())
      throw new UserError(`${target} is a folder, and the run has a file of that name. Nothing was copied.`);
    if (there && isAlike(file, target)) continue;
    copies.set(name, file);
    if (there) clashes.push(target);
  }
  return { copies, clashes, alike: outputs.length - copies.size };
}

function statsOf(target: string): fs.Stats | undefined {
  try {
    return fs.lstatSync(target);
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === "ENOENT") return undefined;
    throw new UserError(`${target} cannot be written, so nothing was copied: ${messageOf(error)}`);
  }
}

/** Each file appears whole, and shares nothing with the results. */
export function carryOutExport({ copies }: Export, to: string): void {
  for (const [name, file] of copies) {
    const target = path.join(to, name);
    const draft = path.join(path.dirname(target), `.muster-${process.pid}`);
    try {
      fs.mkdirSync(path.dirname(target), { recursive: true });
      if (fs.lstatSync(file).isSymbolicLink()) fs.symlinkSync(fs.readlinkSync(file), draft);
      else copyWithDate(file, draft);
      fs.renameSync(draft, target);
    } catch (error) {
      fs.rmSync(draft, { force: true });
      throw new UserError(`${target} could not be written: ${messageOf(error)}`);
    }
  }
}
