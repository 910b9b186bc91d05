import * as fs from "node:fs";
import * as path from "node:path";
import type { ClusterModel } from "../../config/model";
import { CORRECT_PATH, resolveLocalPath } from "../../config/overlay";
import { InputError, problemAt } from "../../config/problems";
import { messageOf } from "../../config/user-error";
import { unlessGone } from "../../host/paths";
import { sshOptions } from "../../host/site";
import { hadDigest } from "../../store/migrations/source-digest";
import { resultsOf, runFolder } from "../../store/results/results";
import { keepGitState } from "../../store/source/git-state";
import { checkedSource, selectionOf } from "../../store/source/kept-source";
import type { Tree } from "../../store/source/linked-copy";
import type { SourceState } from "../../store/source/published";
import { selectFiles, strayLinks } from "../../store/source/select-files";
import { digestOf, listSource, takeSnapshot } from "../../store/source/snapshot";
import { fetchGit, fetchRsync } from "./fetch";

type Publish = NonNullable<ClusterModel["publish"]>;
/** A source as it has been read. The tree is the snapshot, if one was taken. */
export interface Reading extends SourceState {
  readonly tree: Tree;
  readonly strayLinks: readonly string[];
  readonly bytes: number;
  /** Why git has not been able to say what it is. */
  readonly doubt?: string;
}

/**
 * Fetches the source if it is remote, and digests it. With `snapshot`, the digest is that of a copy made there,
 * so an edit during `up` cannot make the published tree differ from its digest. `last` is kept while it fits.
 */
export function readSource(
  model: ClusterModel,
  publish: Publish,
  cache: string,
  snapshot?: string,
  last = "",
): Reading {
  const { source } = publish;
  const identityFile = publish.identity && resolveLocalPath(model.folder, publish.identity);
  const kept = source.kind === "local" && source.ofRun ? selectionOf(checkedSource(source.ofRun)) : undefined;
  assertSourceExists(model);
  try {
    const folder =
      source.kind === "local"
        ? fs.realpathSync(resolveLocalPath(model.folder, source.path))
        : path.join(cache, source.kind);
    if (source.kind !== "local") fs.mkdirSync(folder, { recursive: true });
    const commit =
      source.kind === "git"
        ? namedKeyFirst(identityFile, (key) => fetchGit(source, folder, key))
        : source.kind === "local"
          ? source.commit
          : undefined;
    if (source.kind === "rsync") namedKeyFirst(identityFile, (key) => fetchRsync(source, folder, key));

    // An edit of the cluster file must not count as new code, and a publish must not take in an earlier one, or its results.
    const served = publish.to ? [path.join(resolveLocalPath(model.folder, publish.to), "tree")] : [];
    const except = [...model.files, ...served, path.dirname(runFolder(resultsOf("any", model), ""))].map((file) =>
      path.join(realOrSame(path.dirname(file)), path.basename(file)),
    );
    const kind =
      source.kind === "local" && source.kept
        ? "kept"
        : ({ local: "repository", rsync: "own", git: "checkout" } as const)[source.kind];
    const selection = kept ?? selectFiles(folder, { except, kind });
    const index = indexIn(cache);
    const listing = snapshot ? takeSnapshot(folder, selection, index, snapshot) : listSource(folder, selection, index);
    const tree = snapshot ? { folder: snapshot, listing } : { folder, listing, elsewhere: selection.elsewhere };
    const doubt = snapshot ? keepGitState(folder, tree) : undefined;
    const digest = unlessGone(() => hadDigest(tree.folder, selection, last)) ? last : digestOf(listing);
    const bytes = [...selection.entries.values()].reduce((sum, stats) => sum + (stats.isFile() ? stats.size : 0), 0);
    return { digest, commit, tree, bytes, doubt, strayLinks: strayLinks(folder, selection) };
  } catch (error) {
    const message = `publish.source ${source.origin} cannot be read: ${messageOf(error)}`;
    const fix =
      source.kind === "local"
        ? CORRECT_PATH
        : `see to it that ${source.kind} can fetch that on this machine, with no prompt`;
    throw new InputError([problemAt(publish.place, message, fix)]);
  }
}

export function indexIn(cache: string): string {
  return path.join(cache, "index.json");
}

/** `fetch` is given ssh's options. With the agent's keys on offer too, ssh might use up its attempts before the named one. */
function namedKeyFirst<T>(identityFile: string | undefined, fetch: (key: readonly string[]) => T): T {
  const key = sshOptions({ identityFile, options: [] });
  try {
    return fetch(identityFile ? [...key, "-oIdentitiesOnly=yes"] : key);
  } catch (error) {
    if (!identityFile || !messageOf(error).includes("Permission denied (")) throw error;
    return fetch(key);
  }
}

function realOrSame(folder: string): string {
  return fs.existsSync(folder) ? fs.realpathSync(folder) : folder;
}

export function assertSourceExists({ folder, publish }: ClusterModel): void {
  const local = publish?.source.kind === "local" && resolveLocalPath(folder, publish.source.path);
  if (local && !fs.statSync(local, { throwIfNoEntry: false })?.isDirectory())
    throw new InputError([
      problemAt(publish.place, `publish.source names ${local}, which is not a folder`, CORRECT_PATH),
    ]);
}
