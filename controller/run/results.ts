import * as fs from "node:fs";
import { homedir } from "node:os";
import * as path from "node:path";
import writeFileAtomic from "write-file-atomic";
import type { ClusterModel } from "../../config/model";
import { resolveLocalPath } from "../../config/overlay";
import { InputError, problemAt } from "../../config/problems";
import { messageOf } from "../../config/user-error";
import { dataFolder } from "../../host/folders";
import { words } from "../../host/shell";
import { workFolder, type Site, type StackIdentity } from "../../host/site";
import { rankTable } from "../../plan/layout";
import { slug } from "../../plan/names";
import { collectOutputs, type Order } from "../outputs/collect";
import { statsAt } from "../outputs/journal";
import { notesIn, runJsonIn, WARNINGS } from "../outputs/notes";
import { bytesOf } from "../outputs/tree";
import { copyByLinks, listedTree, writeListing, type Tree } from "../publish/linked-copy";
import { readManifest, writeManifest, type RunManifest } from "../publish/manifest-file";
import { METADATA_FILE, metadataIn, publishedTree } from "../publish/published";
import type { RunRecord } from "../state/schema";
import { endOf, outcomeOf } from "./outcome";

// A stack's results are a folder with one for each publish, named by its nonce. Nothing of muster's deletes them.

// No host's folder starts with a dot.
const KEPT_SOURCE = ".source";

/** Under the home folder it keeps the spelling with ~, so that the stack can be destroyed from another account. */
export function resultsOf(stack: string, model?: Pick<ClusterModel, "folder" | "run">): string {
  const given = model?.run.results;
  const folder = path.join(
    given ? resolveLocalPath(model.folder, given) : path.join(dataFolder(), "results"),
    slug(stack),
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

/** Keeps a publish, so that it can be run again. Files that the last one had too are shared with it. */
export function keepPublish(results: string, tree: Tree, manifest: RunManifest & { run: string }): void {
  const [last] = listRuns(results);
  const folder = runFolder(results, manifest.run);
  fs.mkdirSync(folder, { recursive: true, mode: 0o700 });
  try {
    const kept = path.join(folder, KEPT_SOURCE);
    copyByLinks(tree, kept, last && keptTree(results, last.id));
    writeListing({ ...tree, folder: kept });
    fs.copyFileSync(path.join(tree.folder, METADATA_FILE), path.join(folder, METADATA_FILE));
    writeManifest(folder, manifest);
  } catch (error) {
    console.error(`This publish could not be kept in ${folder}: ${messageOf(error)}`);
  }
}

export function keptTree(results: string, run: string): Tree | undefined {
  return listedTree(path.join(runFolder(results, run), KEPT_SOURCE));
}

/** The start of run.json. Each copy of the results brings its exits up to date. */
export function recordLaunch(results: string, stack: StackIdentity, run: RunRecord): void {
  const { commit = null, digest, command } = metadataIn(publishedTree(stack));
  const folder = runFolder(results, run.id);
  const { started_epoch = Math.floor(Date.now() / 1000), recoveries } = run.recoveries ? runJsonIn(folder) : {};
  const record = {
    format: 1,
    run: run.id,
    stack: stack.name,
    manifest: readManifest(publishedTree(stack)),
    command,
    commit,
    source_digest: digest,
    ...{ started_epoch, max_restarts: run.maxRestarts, recoveries },
    ranks: rankTable(run.members).map(({ rank, host, worker, device }) => ({ rank, host, worker, device })),
  };
  fs.mkdirSync(folder, { recursive: true, mode: 0o700 });
  writeFileAtomic.sync(
    path.join(folder, "run.json"),
    `${JSON.stringify({ ...record, restarts: run.earlierRestarts ?? 0, exits: [] }, null, 2)}\n`,
  );
}

/** Copies back whatever has not been yet. The result has a line for each host that it failed on. */
export async function collect(
  stack: StackIdentity,
  results: string,
  run: RunRecord,
  sites: readonly Site[],
  options: Pick<Order, "tell" | "keeping"> = {},
): Promise<string[]> {
  const hosts = new Set(run.members.map(({ host }) => host));
  const { failures } = await collectOutputs({
    work: workFolder(stack),
    results: runFolder(results, ""),
    sites: [...sites, ...(run.joiners ?? [])].filter(({ name }) => hosts.has(name)),
    run: run.id,
    ...options,
  });
  return failures.map(({ message }) => message);
}

/** What a host keeps of a run, and which patterns have matched nothing. */
export function warningsOf(results: string, run: string): string[] {
  return notesIn(runFolder(results, run), WARNINGS);
}

export interface KeptRun {
  readonly id: string;
  readonly folder: string;
  readonly manifest: RunManifest;
  readonly command?: string;
  /** As far as its results have come back. */
  readonly outcome: "not started" | "started" | "succeeded" | "failed" | "stopped";
}

/** The newest first. */
export function listRuns(results: string): KeptRun[] {
  const root = runFolder(results, "");
  const runs = (fs.existsSync(root) ? fs.readdirSync(root) : []).flatMap((id) => {
    const folder = path.join(root, id);
    const manifest = /^[\da-f]{32}$/.test(id) ? readManifest(folder) : undefined;
    return manifest ? [{ id, folder, manifest, command: metadataIn(folder).command, outcome: outcomeIn(folder) }] : [];
  });
  return runs.sort((a, b) => (b.manifest.published_epoch ?? 0) - (a.manifest.published_epoch ?? 0));
}

export function commandOf({ manifest: { bin, args }, command }: KeptRun): string {
  return `${command?.trim() ?? words([bin])} ${words(args)}`.trim();
}

/** The run whose id begins so. */
export function keptRun(results: string, prefix: string): KeptRun {
  const [found, other] = listRuns(results).filter(({ id }) => prefix && id.startsWith(prefix));
  if (found && !other) return found;
  const why = other ? "More than one run of this stack begins" : "No run of this stack begins";
  throw new InputError(`${why} with ${JSON.stringify(prefix)}. muster runs lists them.`);
}

export function outcomeIn(folder: string): KeptRun["outcome"] {
  const file = path.join(folder, "run.json");
  if (!fs.existsSync(file)) return "not started";
  const { ranks = [], exits } = JSON.parse(fs.readFileSync(file, "utf8")) as {
    ranks?: unknown[];
    exits: { exit_code: number; how: string }[];
  };
  const state = outcomeOf(exits.map(({ exit_code, how }) => endOf({ code: exit_code, how })));
  if (state === "failed" || state === "stopped") return state;
  return exits.length > 0 && exits.length === ranks.length ? "succeeded" : "started";
}

/** The file's model, with an earlier publish's tree, recipe and arguments in place of its own. */
export function replaying(model: ClusterModel, stack: string, prefix: string): ClusterModel {
  const [found, other] = listRuns(resultsOf(stack, model)).filter(({ id }) => prefix && id.startsWith(prefix));
  if (!found || other || !model.publish)
    throw new InputError(
      `${JSON.stringify(prefix)} is not one publish of stack ${stack} that this file can run. muster runs lists them.`,
    );
  const { cwd, build, bin, args, built, origin = "" } = found.manifest;
  const source = { kind: "local", path: path.join(found.folder, KEPT_SOURCE), origin, kept: true } as const;
  const { command, python: made } = metadataIn(found.folder);
  const requirements = made?.kind === "requirements" ? path.posix.relative(cwd ?? ".", made.file) : undefined;
  const python = made && { version: made.version, requirements };
  const earlier = { source, cwd, bin, command, python, args: [...args], build: built && build };
  return { ...model, publish: { ...model.publish, ...earlier } };
}
