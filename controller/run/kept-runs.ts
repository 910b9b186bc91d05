import * as fs from "node:fs";
import * as path from "node:path";
import type { ClusterModel } from "../../config/model";
import { InputError } from "../../config/problems";
import { messageOf } from "../../config/user-error";
import { words } from "../../host/shell";
import { copyByLinks, listedTree, writeListing, type Tree } from "../publish/linked-copy";
import { readManifest, writeManifest, type RunManifest } from "../publish/manifest-file";
import { METADATA_FILE, metadataIn } from "../publish/published";
import { endOf, outcomeOf } from "./outcome";
import { resultsOf, runFolder } from "./results";

// The publishes that are kept among a stack's results, so that each can be listed and run again.

// No host's folder starts with a dot.
const KEPT_SOURCE = ".source";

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
