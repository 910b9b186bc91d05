import * as fs from "node:fs";
import * as path from "node:path";
import type { ClusterModel } from "../../config/model";
import { InputError, problemAt } from "../../config/problems";
import { messageOf, UserError } from "../../config/user-error";
import { unlessGone } from "../../host/paths";
import { workFolder, type StackIdentity } from "../../host/site";

import type { StackRecord } from "../../store/record";
import { keptTree } from "../../store/results/kept-runs";
import { runFolder } from "../../store/results/results";
import { checkedSource } from "../../store/source/kept-source";
import { layOut, linkOrCopy, listedTree, writeListing } from "../../store/source/linked-copy";
import { metadataIn, publishedTree, snapshotFolder, type SourceState } from "../../store/source/published";
import { planPython, type PythonPlan } from "../../store/source/python";
import { stacksWithWork } from "../../store/work-folder";
import { commandLineOf } from "./launchers";
import { indexIn, readSource, type Reading } from "./source";

/** A preview that cannot fetch the source knows only its state, and says why. */
export interface StackSource extends SourceState, Partial<Reading> {
  readonly digest: string;
  readonly python?: PythonPlan;
  readonly doubt?: string;
  readonly project?: string;
}

/** Reads the source for one operation. An `up` also brings the stack's snapshot up to date. */
export function sourceOf(
  model: ClusterModel,
  memory: StackRecord,
  stack: StackIdentity,
  preview: boolean,
  project?: string,
): StackSource | undefined {
  const { publish } = model;
  if (!publish) return undefined;
  const cache = cacheOf(stack);
  const last = memory.step("publish");
  const isRemote = publish.source.kind !== "local";
  // Whatever a first preview fetched would be left behind, and all is new anyway.
  if (preview && isRemote && !memory.ledger) return { digest: "not fetched" };
  if (!preview) forgetCopiesOfOthers(stack, memory, cache);
  if (!preview && project) seedSnapshot(project, snapshotFolder(stack), indexIn(cache));
  let reading: Reading;
  try {
    reading = readSource(model, publish, cache, preview ? undefined : snapshotFolder(stack), last?.source);
  } catch (error) {
    if (!preview || !isRemote) throw error;
    const doubt = `${messageOf(error)}\nThis preview takes the source to be unchanged.`;
    return { digest: last?.source ?? "not fetched", commit: last?.commit || undefined, doubt };
  }
  if (!preview) writeListing(reading.tree);
  try {
    return {
      ...reading,
      project,
      python: publish.python && planPython(reading.tree, publish.python, publish.cwd, commandLineOf(model)),
    };
  } catch (error) {
    if (!(error instanceof UserError) || error instanceof InputError) throw error;
    const fix = error.message.startsWith("asks")
      ? "leave that out, or name the file that has it"
      : "write the packages in a requirements.txt that git does not ignore, or remove publish.python";
    throw new InputError([problemAt(publish.place, `publish.python ${error.message}`, fix)]);
  }
}

/** For a recovery, which reads nothing of the user's. */
export function sourceOfRun(stack: StackIdentity, results: string, run: string): StackSource {
  const published = metadataIn(publishedTree(stack));
  const isPublished = published.run === run;
  const { digest, commit, python, project, inputs } = isPublished ? published : metadataIn(runFolder(results, run));
  if (digest === undefined) throw new UserError(`The source of run ${run} is gone from ${runFolder(results, run)}.`);
  const kept = keptTree(results, run);
  const tree = isPublished
    ? kept && { ...kept, folder: publishedTree(stack) }
    : checkedSource(runFolder(results, run), snapshotFolder(stack));
  // What it has once waited for on its host is sent from the results by now.
  return { digest, commit, python, tree, project, inputs: inputs?.map((input) => ({ ...input, going: undefined })) };
}

/** Dates tell a host's files apart only while all have come from this snapshot; see sendTree. */
function forgetCopiesOfOthers(stack: StackIdentity, { published, ledger }: StackRecord, cache: string): void {
  const work = workFolder(stack);
  if (!fs.existsSync(work)) return;
  const isOurs = published && ledger?.results && keptTree(ledger.results, published.run);
  if (isOurs && fs.existsSync(indexIn(cache))) return;
  for (const name of fs.readdirSync(work)) if (name.startsWith("synced.")) fs.rmSync(path.join(work, name));
}

const cacheOf = (stack: StackIdentity): string => path.join(workFolder(stack), "fetched");

/** A new snapshot begins as links to that of another stack of the project, so that only the edits are read. */
export function seedSnapshot(project: string, folder: string, index: string): void {
  if (fs.existsSync(folder)) return;
  const other = stacksWithWork().find((stack) => metadataIn(publishedTree(stack)).project === project);
  const tree = other && listedTree(snapshotFolder(other));
  if (!tree) return;
  fs.mkdirSync(path.dirname(index), { recursive: true, mode: 0o700 });
  // The other may be changing. A file whose date is not the one in the index is read anew.
  unlessGone(() => {
    fs.copyFileSync(indexIn(cacheOf(other)), index);
    layOut(tree, folder, linkOrCopy);
  });
}
