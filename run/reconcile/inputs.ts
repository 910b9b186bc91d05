// `run.from`: which runs' outputs a run starts with.
import * as fs from "node:fs";
import * as path from "node:path";
import type { ClusterModel } from "../../config/model";
import { InputError } from "../../config/problems";
import { slug } from "../../plan/names";
import { History, type RunEntry } from "../../store/history/history";
import { runNamed, titleOf } from "../../store/history/naming";
import { currentRequest } from "../../store/request";
import { workingFilesOf } from "../../store/results/layers";
import { notesIn } from "../../store/results/notes";
import { readRunFile } from "../../store/run-json";
import { keptListing } from "../../store/source/kept-source";
import { isFileIn, type Tree } from "../../store/source/linked-copy";
import { metadataIn, type Input } from "../../store/source/published";
import { contentOf } from "../../store/source/snapshot";
import { isOpen, standingOfRun } from "../hosts/standing";
import { awaitSuccess } from "../launch/await-run";
import type { StackSource } from "../publish/stack-source";
import { awaitedBy, type Waiter } from "./awaited";

/**
 * Waits for those that are going, except in a preview or where the host can. A run's own inputs come ahead of it, as they
 * would be in one folder.
 */
export async function inputsFor(
  { run, publish }: ClusterModel,
  source: StackSource,
  history: History,
  { isPreview, waiter }: { readonly isPreview: boolean; readonly waiter?: Waiter },
  tell: (news: string) => unknown,
): Promise<Input[] | undefined> {
  if (!run.from?.length) return undefined;
  const others = history.runs().filter(({ id }) => id !== currentRequest().up?.submission?.id);
  const named = run.from.map((typed) => runNamed(others, typed));
  const going = named.filter((entry) => isOpen(standingOfRun(entry)));
  const awaited = waiter && going.length > 0 ? awaitedBy(waiter, withForebears(others, named), others) : undefined;
  const how = awaited
    ? `${String(waiter?.site.name)} is set up now, and starts it then.`
    : "This up has to go on until then, so this machine must stay on.";
  if (going.length > 0 && !(awaited && currentRequest().up?.submission))
    await tell(`This run waits for run ${going.map(titleOf).join(", and for run ")}. ${how}`);
  if (!awaited) await awaitSuccess(history, isPreview ? named.filter((entry) => !going.includes(entry)) : named);
  const all = awaited ?? withForebears(history.runs(), named);
  const inputs = all.filter((input) => !input.going);
  inputs.forEach(assertHome);
  for (const input of inputs.filter(({ folder }) => folder && notesIn(folder, /^UNCHANGED-ON-/).length > 0))
    await tell(
      `Run ${titleOf(input)} has left large files of earlier runs unchanged in MUSTER_OUTPUT_DIR. To have those, name those runs too.`,
    );
  if (source.tree) for (const input of inputs) assertNoRival(input, inputs, source.tree, publish?.cwd);
  return all;
}

export function withForebears(runs: readonly RunEntry[], named: readonly RunEntry[]): Input[] {
  const byId = new Map(runs.map((entry) => [entry.id, entry]));
  const inputs = new Map<string, Input>();
  for (const asNamed of named) {
    // One that has lost a race for its GPUs has another id since.
    const heir = runs.find(({ number }) => number === asNamed.number) ?? asNamed;
    const { folder: own } = heir;
    inputs.delete(heir.id);
    for (const id of [...(own ? (metadataIn(own).inputs ?? []) : []).map((input) => input.id), heir.id]) {
      const { number, name, folder = "", isPruned } = byId.get(id) ?? { ...heir, isPruned: true };
      if (isPruned || (folder && !fs.existsSync(folder)))
        throw new InputError(
          `The results of run ${titleOf({ number, name })} are gone${id === heir.id ? "" : `, and run ${heir.number} started from them`}.`,
        );
      if (!inputs.has(id)) inputs.set(id, { id, number, name, folder });
    }
  }
  return [...inputs.values()];
}

function assertHome(input: Input): void {
  if (!input.folder) return;
  const { ranks } = readRunFile(input.folder);
  const lacking = ranks.find(({ host }) => fs.existsSync(path.join(input.folder, `NOT-COPIED-${slug(host)}`)));
  if (lacking)
    throw new InputError(
      `The outputs of run ${titleOf(input)} have not all come home from ${lacking.host}. First run: muster pull --run ${input.number}`,
    );
}

/** An output takes the place of the source's file only where that file is as its run found it. */
function assertNoRival(input: Input, inputs: readonly Input[], tree: Tree, cwd = "."): void {
  const outputs = [...workingFilesOf(input.folder)].filter(([name]) =>
    isFileIn(tree.listing.get(path.posix.join(cwd, name)) ?? "/"),
  );
  if (outputs.length === 0) return;
  const before = keptListing(input.folder)?.listing;
  const later = inputs.slice(inputs.indexOf(input) + 1).map(({ folder }) => workingFilesOf(folder));
  for (const [name, file] of outputs) {
    const entry = path.posix.join(cwd, name);
    const now = tree.listing.get(entry);
    const stats = fs.lstatSync(file);
    if (
      before?.get(entry) === now ||
      later.some((files) => files.has(name)) ||
      (stats.isFile() && contentOf(file, stats) === now)
    )
      continue;
    throw new InputError(
      `Run ${titleOf(input)} wrote ${name}, and the source has since been given another version of it. To use that run's, remove the file or name it in .musterignore. To use yours, remove ${file}.`,
    );
  }
}
