import * as fs from "node:fs";
import * as path from "node:path";
import { commandFor } from "../../config/advice";
import { COMMAND_FILE } from "../../config/job";
import type { ClusterModel } from "../../config/model";
import { InputError } from "../../config/problems";
import { messageOf } from "../../config/user-error";
import { say } from "../../host/narration";
import { words } from "../../host/shell";
import { endOf, outcomeOf } from "../../plan/outcome";
import { hasDamagedRunFile, hasRunFile, readRunFile } from "../run-json";
import { copyRepository, repositoryOf } from "../source/git-state";
import { hasDamagedListing, keepSource, keptListing, sourceFolder } from "../source/kept-source";
import type { Tree } from "../source/linked-copy";
import { MANIFEST_FILE, manifestIfSound, writeManifest, type RunManifest } from "../source/manifest-file";
import { METADATA_FILE, metadataIn } from "../source/published";
import { CheckpointStore } from "./checkpoints";
import { resultsOf, runFolder } from "./results";

// The publishes that are kept among a stack's results, so that each can be listed and run again.

export function keepPublish(results: string, tree: Tree, manifest: RunManifest & { run: string }): void {
  const folder = runFolder(results, manifest.run);
  fs.mkdirSync(folder, { recursive: true, mode: 0o700 });
  try {
    keepSource(folder, tree);
    copyRepository(path.join(tree.folder, ".git"), repositoryOf(sourceFolder(folder)));
    fs.copyFileSync(path.join(tree.folder, METADATA_FILE), path.join(folder, METADATA_FILE));
    writeManifest(folder, manifest);
  } catch (error) {
    say(`This publish could not be kept in ${folder}: ${messageOf(error)}`);
  }
}

/** What a run's source was. To read its files, take `checkedSource`. */
export function keptTree(results: string, run: string): Tree | undefined {
  return keptListing(runFolder(results, run));
}

export interface KeptRun {
  readonly id: string;
  readonly folder: string;
  readonly manifest: RunManifest;
  readonly command?: string;
  /** As far as its results have come back. */
  readonly outcome: "not started" | "started" | "succeeded" | "failed" | "stopped" | "damaged";
  /** Those of its records that cannot be read, by their paths in its folder. */
  readonly damaged: readonly string[];
}

export function runFoldersIn(results: string, isKnown: (id: string) => boolean = () => false): string[] {
  const root = runFolder(results, "");
  return (fs.existsSync(root) ? fs.readdirSync(root) : [])
    .filter((id) => /^[\da-f]{32}$/.test(id) && !isKnown(id) && fs.existsSync(path.join(root, id, MANIFEST_FILE)))
    .map((id) => path.join(root, id));
}

/** The newest first. */
export function listRuns(results: string): KeptRun[] {
  const runs = runFoldersIn(results).map(runIn);
  return runs.sort((a, b) => (b.manifest.published_epoch ?? 0) - (a.manifest.published_epoch ?? 0));
}

export function runIn(folder: string): KeptRun {
  const manifest = manifestIfSound(folder) ?? { bin: "", args: [], built: false, published_epoch: epochOf(folder) };
  // A listing may be long, so it is read only for a caller who asks.
  let damaged: string[] | undefined;
  return {
    id: path.basename(folder),
    folder,
    manifest,
    command: metadataIn(folder).command,
    get damaged() {
      return (damaged ??= damageIn(folder));
    },
    get outcome() {
      return this.damaged.length > 0 ? "damaged" : outcomeIn(folder);
    },
  };
}

/** When it was published, for a run whose manifest no longer says. */
function epochOf(folder: string): number {
  const made = fs.statSync(sourceFolder(folder), { throwIfNoEntry: false }) ?? fs.statSync(folder);
  return readRunFile(folder).started_epoch ?? Math.floor(made.mtimeMs / 1000);
}

/** Of the records that say what the run was. */
function damagedRecipeIn(folder: string): string[] {
  const manifest = manifestIfSound(folder);
  const hasMetadata = manifest?.bin === COMMAND_FILE || fs.existsSync(path.join(folder, METADATA_FILE));
  return [
    ...(manifest ? [] : [MANIFEST_FILE]),
    ...(hasMetadata && metadataIn(folder).digest === undefined ? [METADATA_FILE] : []),
  ];
}

function damageIn(folder: string): string[] {
  return [
    ...(hasDamagedRunFile(folder) ? ["run.json"] : []),
    ...damagedRecipeIn(folder),
    ...(hasDamagedListing(folder) ? [".source.json"] : []),
    ...new CheckpointStore(folder).damaged.map((file) => path.relative(folder, file)),
  ];
}

export function commandOf({ manifest: { bin, args }, command }: KeptRun): string {
  return `${command?.trim() ?? (bin && words([bin]))} ${words(args)}`.trim();
}

/** The run whose id begins so. */
export function keptRun(results: string, prefix: string): KeptRun {
  const [found, other] = listRuns(results).filter(({ id }) => prefix && id.startsWith(prefix));
  if (found && !other) return found;
  const why = other ? "More than one run of this stack begins" : "No run of this stack begins";
  throw new InputError(`${why} with ${JSON.stringify(prefix)}. ${commandFor("runs")} lists them.`);
}

export function outcomeIn(folder: string): KeptRun["outcome"] {
  if (!hasRunFile(folder)) return "not started";
  if (hasDamagedRunFile(folder)) return "damaged";
  const { ranks, exits } = readRunFile(folder);
  const state = outcomeOf(exits.map(({ exit_code, how }) => endOf({ code: exit_code, how })));
  if (state === "failed" || state === "stopped") return state;
  return exits.length > 0 && exits.length === ranks.length ? "succeeded" : "started";
}

/** The file's model, with an earlier publish's tree, recipe and arguments in place of its own. */
export function replaying(model: ClusterModel, stack: string, prefix: string): ClusterModel {
  const [found, other] = listRuns(resultsOf(stack, model)).filter(({ id }) => prefix && id.startsWith(prefix));
  if (!found || other || !model.publish)
    throw new InputError(
      `${JSON.stringify(prefix)} is not one publish of stack ${stack} that this file can run. ${commandFor("runs")} lists them.`,
    );
  const [damaged] = damagedRecipeIn(found.folder);
  if (damaged)
    throw new InputError(
      `Run ${found.id.slice(0, 8)} cannot be run again, as ${path.join(found.folder, damaged)} is damaged. Its files are in ${sourceFolder(found.folder)}.`,
    );
  const { cwd, build, bin, args, built, origin = "" } = found.manifest;
  const source = { kind: "local", path: sourceFolder(found.folder), origin, kept: true, ofRun: found.folder } as const;
  const { command, python: made, inputs } = metadataIn(found.folder);
  const requirements = made?.kind === "requirements" ? path.posix.relative(cwd ?? ".", made.file) : undefined;
  const python = made && (made.settings ?? { version: made.version, requirements });
  const earlier = { source, cwd, bin, command, python, args: [...args], build: built && build };
  const run = { ...model.run, from: inputs?.map(({ id }) => id) };
  return { ...model, run, publish: { ...model.publish, ...earlier } };
}
