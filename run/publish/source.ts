import * as fs from "node:fs";
import * as path from "node:path";
import type { ClusterModel } from "../../config/model";
import { CORRECT_PATH, resolveLocalPath } from "../../config/overlay";
import { InputError, problemAt } from "../../config/problems";
import type { Source } from "../../config/source";
import { messageOf, UserError } from "../../config/user-error";
import { unlessGone } from "../../host/paths";
import { runProgramSync } from "../../host/program";
import { quote, words } from "../../host/shell";
import { sshOptions } from "../../host/site";
import { hadDigest } from "../../store/migrations/source-digest";
import { resultsOf, runFolder } from "../../store/results/results";
import { checkedSource, selectionOf } from "../../store/source/kept-source";
import type { Tree } from "../../store/source/linked-copy";
import type { SourceState } from "../../store/source/published";
import { DECIDING_FILES, selectFiles, strayLinks } from "../../store/source/select-files";
import { digestOf, listSource, takeSnapshot } from "../../store/source/snapshot";

type Publish = NonNullable<ClusterModel["publish"]>;
type Kind<K> = Extract<Source, { kind: K }>;

const FETCH_SECONDS = 3600;
const RSYNC_VANISHED = 24;
const QUIET_SSH = [
  "ssh",
  "-oBatchMode=yes",
  "-oStrictHostKeyChecking=accept-new",
  "-oConnectTimeout=10",
  "-oServerAliveInterval=15",
];

/** A source as it has been read. The tree is the snapshot, if one was taken. */
export interface Reading extends SourceState {
  readonly tree: Tree;
  readonly strayLinks: readonly string[];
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
    const digest = unlessGone(() => hadDigest(tree.folder, selection, last)) ? last : digestOf(listing);
    return { digest, commit, tree, strayLinks: strayLinks(folder, selection) };
  } catch (error) {
    const message = `publish.source ${source.origin} cannot be read: ${messageOf(error)}`;
    throw new InputError([problemAt(publish.place, message, CORRECT_PATH)]);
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

function run(
  program: string,
  args: readonly string[],
  options: { cwd: string; env?: NodeJS.ProcessEnv; input?: string },
  harmless = 0,
): string {
  const result = runProgramSync(program, args, { ...options, timeout: FETCH_SECONDS * 1000 });
  if (result.status !== 0 && result.status !== harmless)
    throw new UserError(result.stderr.trim().split("\n").slice(-6).join(" / "));
  return result.stdout.trim();
}

function fetchGit({ url, ref, credentials }: Kind<"git">, cwd: string, key: readonly string[]): string {
  const inherited = Object.entries(process.env).filter(
    ([name]) => !/^(GIT_(DIR|WORK_TREE|INDEX_FILE)|muster_\w+)$/.test(name),
  );
  const env: NodeJS.ProcessEnv = { ...Object.fromEntries(inherited), GIT_TERMINAL_PROMPT: "0" };
  if (key.length > 0 || !env.GIT_SSH_COMMAND) env.GIT_SSH_COMMAND = words([...QUIET_SSH, ...key]);
  if (credentials) {
    // In the URL they would show in process lists, in git's messages and in FETCH_HEAD.
    const basic = Buffer.from(decodeURIComponent(credentials.includes(":") ? credentials : `${credentials}:`)).toString(
      "base64",
    );
    const slot = Number(env.GIT_CONFIG_COUNT ?? 0);
    env.GIT_CONFIG_COUNT = String(slot + 1);
    env[`GIT_CONFIG_KEY_${slot}`] = `http.${url}.extraHeader`;
    env[`GIT_CONFIG_VALUE_${slot}`] = `Authorization: Basic ${basic}`;
  }
  const git = (...args: string[]): string => run("git", args, { cwd, env });
  git("init", "--quiet");
  git("fetch", "--quiet", "--depth=1", "--no-tags", "--", url, ref);
  git("checkout", "--quiet", "--force", "--detach", "FETCH_HEAD");
  git("clean", "-ffdxq");
  return git("rev-parse", "HEAD");
}

/** Two passes, so that an ignored folder of data is never pulled. The first brings only what decides that. */
function fetchRsync({ target, port, path: remote }: Kind<"rsync">, cwd: string, key: readonly string[]): void {
  const shell = [...QUIET_SSH, ...sshOptions({ port, options: [] }), ...key].map(
    (word) => `'${word.replaceAll("'", "''")}'`,
  );
  // rsync escapes a remote path itself only from 3.2.4 on. This makes every version leave it to us.
  const env = { ...process.env, RSYNC_OLD_ARGS: "1" };
  const pull = (filters: readonly string[], input?: string): string =>
    run(
      "rsync",
      ["-rlpt", "--delete", "--rsh", shell.join(" "), ...filters, "--", `${target}:${quote(`${remote}/`)}`, "."],
      { cwd, env, input },
      RSYNC_VANISHED,
    );
  pull(["--exclude=.git", "--include=*/", ...DECIDING_FILES.map((name) => `--include=${name}`), "--exclude=*"]);
  const { skippedFolders } = selectFiles(cwd, { except: [], kind: "own" });
  const excluded = skippedFolders.filter((folder) => !/[*?[\\\n]/.test(folder)).map((folder) => `/${folder}/\n`);
  pull(["--checksum", "--exclude=.git", "--exclude=.env", "--exclude-from=-"], excluded.join(""));
}
