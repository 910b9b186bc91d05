import { spawnSync } from "node:child_process";
import * as fs from "node:fs";
import { homedir } from "node:os";
import * as path from "node:path";
import type { ClusterModel } from "../config/model";
import { resolveLocalPath } from "../config/overlay";
import { InputError } from "../config/problems";
import { inParallel, runStep } from "../host/call";
import { dataFolder } from "../host/folders";
import { workFolder, type Site, type StackIdentity } from "../host/site";
import { rankTable } from "../plan/layout";
import { slug } from "../plan/names";
import type { RunRecord } from "./jobs";
import { readManifest, writeManifest, type RunManifest } from "./manifest-file";
import { publishedMetadata, publishedTree } from "./published";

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

/** `run.collect` as rsync and the hosts take it. */
export function collectPatterns({ run }: ClusterModel): string[] {
  return run.collect.map((typed) => path.posix.normalize(typed).replace(/\/$/, "").replace(/^\.$/, "*"));
}

/** Keeps a publish, so that it can be run again. Files that the last one had too are shared with it. */
export function keepPublish(results: string, snapshot: string, manifest: RunManifest & { run: string }): void {
  const [last] = listRuns(results);
  const folder = runFolder(results, manifest.run);
  fs.mkdirSync(folder, { recursive: true, mode: 0o700 });
  const shared = last ? [`--link-dest=${path.join(last.folder, KEPT_SOURCE)}`] : [];
  const { status, stderr } = spawnSync("rsync", ["-rlpc", ...shared, `${snapshot}/`, path.join(folder, KEPT_SOURCE)], {
    encoding: "utf8",
  });
  if (status === 0) writeManifest(folder, manifest);
  else console.error(`This publish could not be kept in ${folder}: ${stderr}`);
}

/** The start of run.json, which collect.sh finishes. */
export function recordLaunch(results: string, stack: StackIdentity, run: RunRecord): void {
  const { commit = null, digest } = publishedMetadata(stack);
  const record = {
    format: 1,
    run: run.id,
    stack: stack.name,
    manifest: readManifest(publishedTree(stack)),
    commit,
    source_digest: digest,
    ...{ started_epoch: Math.floor(Date.now() / 1000), max_restarts: run.maxRestarts },
    ranks: rankTable(run.members).map(({ rank, host, worker, device }) => ({ rank, host, worker, device })),
  };
  const folder = runFolder(results, run.id);
  fs.mkdirSync(folder, { recursive: true, mode: 0o700 });
  const files = {
    ".launch": JSON.stringify(record, null, 2).slice(0, -2),
    "run.json": `${JSON.stringify({ ...record, restarts: 0, exits: [] }, null, 2)}\n`,
  };
  // A full disk must not leave a part of one, which every later publish would stumble on.
  for (const [name, text] of Object.entries(files)) {
    fs.writeFileSync(path.join(folder, ".draft"), text);
    fs.renameSync(path.join(folder, ".draft"), path.join(folder, name));
  }
}

/** Copies back whatever has not been yet. The result has a line for each host that it failed on. */
export async function collect(
  stack: StackIdentity,
  results: string,
  run: RunRecord,
  sites: readonly Site[],
): Promise<string[]> {
  const hosts = new Set(run.members.map(({ host }) => host));
  const replies = await inParallel(
    [...sites, ...(run.joiners ?? [])].filter(({ name }) => hosts.has(name)),
    (site) =>
      runStep(site, "collect_now", {}, { work: workFolder(stack), results, nonce: run.id, host: slug(site.name) }),
  );
  return replies.filter(({ status }) => status !== 0).map(({ stdout, stderr }) => stdout.trim() || stderr);
}

/** What is known to be missing from a run's results. */
export function failedCopies(results: string, run: string): string[] {
  const folder = runFolder(results, run);
  const names = fs.existsSync(folder) ? fs.readdirSync(folder).filter((name) => name.startsWith("NOT-COPIED-")) : [];
  return names.map((name) => fs.readFileSync(path.join(folder, name), "utf8").trim());
}

export interface KeptRun {
  readonly id: string;
  readonly folder: string;
  readonly manifest: RunManifest;
  /** As far as its results have come back. */
  readonly outcome: "not started" | "started" | "succeeded" | "failed" | "stopped";
}

/** The newest first. */
export function listRuns(results: string): KeptRun[] {
  const root = runFolder(results, "");
  const runs = (fs.existsSync(root) ? fs.readdirSync(root) : []).flatMap((id) => {
    const folder = path.join(root, id);
    const manifest = /^[\da-f]{32}$/.test(id) ? readManifest(folder) : undefined;
    return manifest ? [{ id, folder, manifest, outcome: outcomeIn(folder) }] : [];
  });
  return runs.sort((a, b) => (b.manifest.published_epoch ?? 0) - (a.manifest.published_epoch ?? 0));
}

function outcomeIn(folder: string): KeptRun["outcome"] {
  const file = path.join(folder, "run.json");
  if (!fs.existsSync(file)) return "not started";
  const { ranks = [], exits } = JSON.parse(fs.readFileSync(file, "utf8")) as {
    ranks?: unknown[];
    exits: { exit_code: number; how: string }[];
  };
  if (exits.some(({ exit_code, how }) => how === "halted" || (how === "exited" && exit_code !== 0))) return "failed";
  if (exits.some(({ how }) => how === "stopped")) return "stopped";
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
  return { ...model, publish: { ...model.publish, source, cwd, bin, args: [...args], build: built && build } };
}
