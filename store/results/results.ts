import * as fs from "node:fs";
import { homedir } from "node:os";
import * as path from "node:path";
import writeFileAtomic from "write-file-atomic";
import type { ClusterModel } from "../../config/model";
import { resolveLocalPath } from "../../config/overlay";
import { InputError, problemAt } from "../../config/problems";
import { messageOf } from "../../config/user-error";
import { dataFolder } from "../../host/folders";
import { bytesOf, statsAt } from "../../host/paths";
import type { StackIdentity } from "../../host/site";
import { rankTable } from "../../plan/layout";
import { slug } from "../../plan/names";
import type { Particulars } from "../jobs";
import { runJsonIn } from "../run-json";
import type { RunRecord } from "../schema";
import { gitStateIn } from "../source/git-state";
import { readManifest } from "../source/manifest-file";
import { metadataIn, publishedTree } from "../source/published";
import { notesIn, WARNINGS } from "./notes";

// A stack's results are a folder with one for each publish, named by its nonce. Only `muster prune` deletes them.

export type ResultsPlace = Pick<ClusterModel, "folder" | "run" | "resultsName">;

/** Under the home folder it keeps the spelling with ~, so that the stack can be destroyed from another account. */
export function resultsOf(stack: string, model?: ResultsPlace, name = model?.resultsName): string {
  const given = model?.run.results;
  const folder = path.join(
    given ? resolveLocalPath(model.folder, given) : path.join(dataFolder(), "results"),
    name ?? slug(stack),
  );
  return folder.startsWith(`${homedir()}/`) ? `~${folder.slice(homedir().length)}` : folder;
}

export function runFolder(results: string, run: string): string {
  return path.join(resolveLocalPath("/", results), run);
}

/** Before any host is touched. It leaves no folder behind. */
export function assertResultsWritable(model: ClusterModel): void {
  const folder = path.dirname(runFolder(resultsOf("stack", model), ""));
  const why = model.publish && whyNotWritable(folder);
  if (!why) return;
  const message = `results go to ${folder}, which cannot be written to: ${why}`;
  throw new InputError([problemAt(model.run.place, message, "set run.results to a folder that you may write to")]);
}

export function whyNotWritable(folder: string): string | undefined {
  let nearest = folder;
  while (!statsAt(bytesOf(nearest))) nearest = path.dirname(nearest);
  try {
    fs.rmdirSync(fs.mkdtempSync(path.join(nearest, ".muster-")));
    return undefined;
  } catch (error) {
    return messageOf(error).replace(/, mkdtemp .*/s, ` in ${nearest}`);
  }
}

/** The start of run.json. Each copy of the results brings its exits up to date. */
export function recordLaunch(results: string, stack: StackIdentity, run: RunRecord, particulars?: Particulars): void {
  const { commit, digest, command, inputs } = metadataIn(publishedTree(stack));
  const git = gitStateIn(path.join(publishedTree(stack), ".git"));
  const folder = runFolder(results, run.id);
  const { started_epoch = Math.floor(Date.now() / 1000), recoveries } = run.recoveries ? runJsonIn(folder) : {};
  const record = {
    format: 1,
    run: run.id,
    stack: stack.name,
    manifest: readManifest(publishedTree(stack)),
    command,
    commit: git?.commit ?? commit ?? null,
    edited: git?.edited,
    source_digest: digest,
    from: inputs?.map(({ id, number, name }) => ({ run: id, number, name })),
    ...particulars,
    started_epoch,
    max_restarts: run.maxRestarts,
    recoveries,
    ranks: rankTable(run.members).map(({ rank, host, worker, device }) => ({ rank, host, worker, device })),
  };
  fs.mkdirSync(folder, { recursive: true, mode: 0o700 });
  writeFileAtomic.sync(
    path.join(folder, "run.json"),
    `${JSON.stringify({ ...record, restarts: run.earlierRestarts ?? 0, exits: [] }, null, 2)}\n`,
  );
}

/** What a host keeps of a run, and which patterns have matched nothing. */
export function warningsOf(results: string, run: string): string[] {
  return notesIn(runFolder(results, run), WARNINGS);
}

/** It says that the user has pruned the run, so that a host which still has it need not copy it again. */
export function prunedMark(folder: string): string {
  return path.join(path.dirname(folder), ".pruned", path.basename(folder));
}
