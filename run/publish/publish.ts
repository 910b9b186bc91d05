import * as fs from "node:fs";
import * as path from "node:path";
import { COMMAND_FILE, withArguments } from "../../config/job";
import { UserError } from "../../config/user-error";
import { Variables } from "../../config/variables";
import { call } from "../../host/call";
import { narrate } from "../../host/narration";
import { succeeded, type Ending } from "../../host/program";
import type { SettingsOf } from "../../host/protocol";
import { assignments } from "../../host/shell";
import { controllerSite, workFolder, type Site, type StackIdentity } from "../../host/site";
import { newRunId } from "../../plan/names";
import { Records } from "../../plan/records";
import { keepPublish } from "../../store/results/kept-runs";
import { keepResolution, resolutionsIn } from "../../store/results/resolutions";
import { runFolder } from "../../store/results/results";
import type { Published } from "../../store/schema";
import { copyRepository, repositoryOf } from "../../store/source/git-state";
import { checkedSource, isUnchangedSince, keptListing, sourceFolder } from "../../store/source/kept-source";
import { copyWithDate, layOut, linkOrCopy, linkTree, listedTree } from "../../store/source/linked-copy";
import { MANIFEST_FILE, manifestIfSound, writeManifest, type RunManifest } from "../../store/source/manifest-file";
import {
  goingAmong,
  METADATA_FILE,
  metadataIn,
  publishedTree,
  snapshotFolder,
  type Metadata,
} from "../../store/source/published";
import { buildOn, type BuildJob } from "./send";

/**
 * Takes the manifest away, then puts a new tree through the gate in a folder of its own. The tree and its manifest
 * appear together, by one rename, so a publish that is killed anywhere leaves no manifest or a whole one.
 */
export async function publish(job: PublishJob): Promise<Published> {
  const { stack, base, again } = job;
  const standing = again === undefined ? undefined : manifestIfSound(publishedTree(stack));
  if (
    again !== undefined &&
    standing?.run === again &&
    isAsPublished(job, again) &&
    goingAmong(metadataIn(publishedTree(stack)).inputs).length === 0
  )
    return { run: again, rustc: standing.rustc };
  const kept = again === undefined ? undefined : checkedSource(runFolder(job.results, again), snapshotFolder(stack));
  succeeded(await call(controllerSite(stack), "begin_publish", { base }));
  const tree = path.join(base, "tree");
  if (job.to) serve(job.to, tree);
  fs.rmSync(publishedTree(stack), { force: true });
  fs.symlinkSync(tree, publishedTree(stack));

  const run = again ?? job.id ?? newRunId();
  const staged = path.join(base, `staging-${run}`);
  narrate("copying the source");
  const snapshot = kept ?? listedTree(snapshotFolder(stack));
  if (!snapshot) throw new UserError("The source has not been read on this machine. Run up again.");
  const earlier = path.join(base, "last-tree");
  if (!kept) linkTree(snapshot, staged, earlier);
  else
    layOut(kept, staged, (file, copy, entry) => (kept.elsewhere?.has(entry) ? linkOrCopy : copyWithDate)(file, copy));
  fs.rmSync(earlier, { recursive: true, force: true });
  const { origin, cwd } = job.manifest;
  const metadata = { format: 1, run, stack: stack.name, origin, cwd, ...job.source };
  fs.writeFileSync(path.join(staged, METADATA_FILE), `${JSON.stringify(metadata, null, 2)}\n`);
  writeCommand(staged, job);
  const repository = repositoryOf(again ? sourceFolder(runFolder(job.results, again)) : snapshotFolder(stack));
  copyRepository(repository, path.join(staged, ".git"));

  const results = job.source.python && runFolder(job.results, run);
  if (results && job.versionsOf) for (const each of resolutionsIn(job.versionsOf)) keepResolution(results, each);
  const first = again ? manifestIfSound(runFolder(job.results, again)) : undefined;
  const rustc = first ? first.rustc : job.gate && (await passGate(job.gate, run, { tree: staged, results }, stack));
  const published_epoch = first?.published_epoch ?? Math.floor(Date.now() / 1000);
  const manifest = { ...job.manifest, rustc, published_epoch, run, built: job.isBuiltLater ?? job.gate !== undefined };
  if (!again) keepPublish(job.results, { folder: staged, listing: snapshot.listing }, manifest);
  writeManifest(staged, manifest);
  fs.renameSync(staged, tree);
  return { run, rustc };
}

/** The tree shares its large files with the results, where the user may edit them. */
function isAsPublished({ stack, results }: PublishJob, run: string): boolean {
  const folder = publishedTree(stack);
  const listing = keptListing(runFolder(results, run))?.listing;
  return !listing || isUnchangedSince({ folder, listing }, fs.statSync(path.join(folder, MANIFEST_FILE)).mtimeMs);
}

/** For whoever knows only the manifest, as floDl's own joiner does. muster's ranks get the line with its variables' values. */
function writeCommand(tree: string, { source: { command }, manifest: { cwd = ".", args } }: PublishJob): void {
  if (command === undefined || !fs.existsSync(path.join(tree, cwd, "/"))) return;
  const text = `#!/usr/bin/env bash\nset -e\n${withArguments(new Variables({}).expand(command).text, args)}\n`;
  fs.writeFileSync(path.join(tree, cwd, COMMAND_FILE), text, { mode: 0o755 });
}

async function passGate(
  { site, settings }: NonNullable<PublishJob["gate"]>,
  nonce: string,
  { tree, results }: Pick<BuildJob, "tree" | "results">,
  stack: StackIdentity,
): Promise<string | undefined> {
  const passed = <E extends Ending>(reply: E): E => {
    if (reply.status === 0) return reply;
    throw new UserError(`${reply.stderr}\nNothing is published, and no running job was touched.`);
  };
  // With nothing to build, the tree can be judged where it is.
  const { cwd, recipe, bin, command_line, interpreter } = settings;
  const look = passed(
    await call(controllerSite(stack), "check_tree", { tree, cwd, recipe, bin, command_line, interpreter }),
  );
  if (look.records.one("builds") === undefined) return undefined;
  narrate(`building on ${site.name}`);
  const job = { tree, results, work: workFolder(stack), settings: assignments({ ...settings, nonce }) };
  return new Records(passed(await buildOn(site, job)).stdout).one("rustc") || undefined;
}

/** `<to>/tree` is a link into our own folder, which also marks it as this stack's. */
function serve(to: string, tree: string): void {
  const link = path.join(to, "tree");
  const target = path.relative(to, tree);
  const there = fs.lstatSync(link, { throwIfNoEntry: false });
  if (!there) fs.symlinkSync(target, link);
  else if (!there.isSymbolicLink() || fs.readlinkSync(link) !== target) {
    throw new UserError(`${link} exists and is not this stack's. Give each stack its own publish.to, or leave it out.`);
  }
}

export interface PublishJob {
  readonly stack: StackIdentity;
  /** The folder of ours that holds the tree, and the folder that serves it as `tree` if the file names one. */
  readonly base: string;
  readonly to?: string;
  readonly source: Metadata;
  readonly results: string;
  readonly manifest: Omit<RunManifest, "built">;
  /** Its gate is a worker, which it has yet to be given. */
  readonly isBuiltLater?: boolean;
  /** In a recovery or at its turn, the nonce of the run that is published once more. */
  readonly again?: string;
  /** The folder of an earlier run of the same code, whose packages it is to have. */
  readonly versionsOf?: string;
  /** The nonce, if the command has chosen it. */
  readonly id?: string;
  readonly gate?: { readonly site: Site; readonly settings: Omit<SettingsOf<"build">, "nonce"> };
}
