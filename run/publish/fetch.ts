// Brings a remote source to a folder of this machine.
import * as fs from "node:fs";
import * as path from "node:path";
import type { Source } from "../../config/source";
import { UserError } from "../../config/user-error";
import { runProgramSync } from "../../host/program";
import { quote, words } from "../../host/shell";
import { sshOptions } from "../../host/site";
import { DECIDING_FILES, selectFiles } from "../../store/source/select-files";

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

// Its files are fetched afterwards, all at once.
const WITHOUT_LFS = ["process=", "smudge=", "clean=", "required=false"].flatMap((each) => ["-c", `filter.lfs.${each}`]);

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

function gitEnvironment({ url, credentials }: Kind<"git">, key: readonly string[]): NodeJS.ProcessEnv {
  const inherited = Object.entries(process.env).filter(
    ([name]) => !/^(GIT_(DIR|WORK_TREE|INDEX_FILE)|muster_\w+)$/.test(name),
  );
  const env: NodeJS.ProcessEnv = {
    ...Object.fromEntries(inherited),
    GIT_TERMINAL_PROMPT: "0",
  };
  if (key.length > 0 || !env.GIT_SSH_COMMAND) env.GIT_SSH_COMMAND = words([...QUIET_SSH, ...key]);
  const configure = (name: string, value: string): void => {
    const slot = Number(env.GIT_CONFIG_COUNT ?? 0);
    Object.assign(env, {
      GIT_CONFIG_COUNT: String(slot + 1),
      [`GIT_CONFIG_KEY_${slot}`]: name,
      [`GIT_CONFIG_VALUE_${slot}`]: value,
    });
  };
  // git keeps a repository from elsewhere from naming one on this disk as its submodule.
  if (url.startsWith("file:")) configure("protocol.file.allow", "always");
  if (credentials) {
    // In the URL they would show in process lists, in git's messages and in FETCH_HEAD. The server's submodules and LFS need them too.
    const basic = Buffer.from(decodeURIComponent(credentials.includes(":") ? credentials : `${credentials}:`)).toString(
      "base64",
    );
    configure(`http.${new URL(url).origin}/.extraHeader`, `Authorization: Basic ${basic}`);
  }
  return env;
}

/** With its submodules and its LFS files. The result is the commit. */
export function fetchGit(source: Kind<"git">, cwd: string, key: readonly string[]): string {
  const env = gitEnvironment(source, key);
  const gitIn = (folder: string, ...args: string[]): string =>
    run("git", args[0] === "lfs" ? args : [...WITHOUT_LFS, ...args], { cwd: folder, env });
  const git = (...args: string[]): string => gitIn(cwd, ...args);
  git("init", "--quiet");
  git("config", "remote.origin.url", source.url);
  // `git describe` needs the commits, and none of their files.
  const deeper = fs.existsSync(path.join(cwd, ".git/shallow")) ? ["--unshallow"] : [];
  const tags = "+refs/tags/*:refs/tags/*";
  git(
    "fetch",
    "--quiet",
    "--filter=blob:none",
    "--prune",
    "--no-recurse-submodules",
    ...deeper,
    "--",
    "origin",
    source.ref,
    tags,
  );
  git("checkout", "--quiet", "--force", "--detach", "FETCH_HEAD");
  // A list that grows, since a submodule may have its own.
  const folders = [cwd];
  for (const folder of folders) {
    const named = run(
      "git",
      ["config", "-z", "--file=.gitmodules", "--get-regexp", "\\.path$"],
      { cwd: folder, env },
      1,
    ).split("\0");
    const links = gitIn(folder, "ls-files", "-z", "--stage")
      .split("\0")
      .flatMap((line) => /^160000 .*?\t(.*)/s.exec(line)?.[1] ?? []);
    // A repository that was committed inside another by accident has no URL.
    const paths = links.filter((link) => named.some((entry) => entry.endsWith(`\n${link}`)));
    for (const verb of paths.length > 0 ? ["sync", "update --init --force"] : [])
      gitIn(folder, "submodule", "--quiet", ...verb.split(" "), "--", ...paths);
    folders.push(
      ...paths.map((each) => path.join(folder, each)).filter((each) => fs.existsSync(path.join(each, ".git"))),
    );
    gitIn(folder, "clean", "-ffdxq");
    const [large] = gitIn(folder, "ls-files", "-z", ":(attr:filter=lfs)").split("\0");
    if (!large) continue;
    if (runProgramSync("git", ["lfs", "version"], { env }).status !== 0)
      throw new UserError(`${large} is in Git LFS, and git-lfs is not installed on this machine`);
    gitIn(folder, "lfs", "install", "--local", "--skip-repo");
    gitIn(folder, "lfs", "pull");
  }
  return git("rev-parse", "HEAD");
}

/** Two passes, so that an ignored folder of data is never pulled. The first brings only what decides that. */
export function fetchRsync({ target, port, path: remote }: Kind<"rsync">, cwd: string, key: readonly string[]): void {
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
