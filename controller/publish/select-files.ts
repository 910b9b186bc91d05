import { spawnSync } from "node:child_process";
import { createHash } from "node:crypto";
import * as fs from "node:fs";
import * as path from "node:path";
import ignore, { type Ignore } from "ignore";
import { LIMITS } from "../../config/limits";
import { UserError } from "../../config/user-error";

/** What a publish takes from a folder. Paths are relative, and parents come before their contents. */
export interface Selection {
  readonly entries: readonly string[];
  readonly skippedFolders: readonly string[];
}

interface IgnoreFile {
  readonly folder: string;
  readonly rules: Ignore;
}

/** Files whose presence decides what is left out. */
export const DECIDING_FILES = [".gitignore", "Cargo.toml", "CACHEDIR.TAG", "pyvenv.cfg"];

const NEVER = /^(\.git|\.muster|\.env(\..*)?|__pycache__|\.fdl-run\.yml|\.muster-run\.json)$/;

/**
 * Leaves out version control, build output, `.env`, what git would ignore, and `except`.
 */
export function selectFiles(
  root: string,
  options: { except: readonly string[]; ignoreFiles: "none" | "own" | "repository" },
): Selection {
  const entries: string[] = [];
  const skippedFolders: string[] = [];
  const { above, tracked } =
    options.ignoreFiles === "repository" ? repositoryOf(root) : { above: [], tracked: new Set<string>() };
  let bytes = 0;

  const visit = (folder: string, outer: readonly IgnoreFile[], inIgnored: boolean): void => {
    const ignoreFiles = options.ignoreFiles === "none" ? [] : [...outer, ...ignoreFile(folder, ".gitignore")];
    for (const name of fs.readdirSync(folder).sort()) {
      const full = path.join(folder, name);
      const relative = path.relative(root, full);
      const stats = fs.lstatSync(full, { throwIfNoEntry: false });
      if (!stats) throw new UserError(`${full} vanished while the source was read, or its name is not UTF-8`);
      const isFolder = stats.isDirectory();
      const ignored = inIgnored || isIgnored(ignoreFiles, full, isFolder);
      const output = relative === "libtorch" || (isFolder && isBuildOutput(full));
      if (NEVER.test(name) || output || options.except.includes(full) || (ignored && !tracked.has(relative))) {
        if (isFolder) skippedFolders.push(relative);
        continue;
      }
      if (!isFolder && !stats.isFile() && !stats.isSymbolicLink()) continue;
      bytes += stats.size;
      if (entries.push(relative) > LIMITS.sourceFiles || bytes > LIMITS.sourceBytes) {
        const limit = `${LIMITS.sourceFiles} files or ${LIMITS.sourceBytes / 1024 ** 3} GiB`;
        throw new UserError(
          `it passes the limit of ${limit} at ${relative}; list data in .gitignore and name it as data_path`,
        );
      }
      if (isFolder) visit(full, ignoreFiles, ignored);
    }
  };
  visit(root, above, false);
  return { entries, skippedFolders };
}

function isBuildOutput(folder: string): boolean {
  const has = (name: string): boolean => fs.existsSync(path.join(folder, name));
  return has("CACHEDIR.TAG") || has("pyvenv.cfg") || (path.basename(folder) === "target" && has("../Cargo.toml"));
}

function ignoreFile(folder: string, name: string): IgnoreFile[] {
  const file = path.join(folder, name);
  if (!fs.existsSync(file)) return [];
  return [
    { folder, rules: ignore({ ignorecase: false, allowRelativePaths: true }).add(fs.readFileSync(file, "utf8")) },
  ];
}

/** The innermost file that says anything decides. */
function isIgnored(files: readonly IgnoreFile[], full: string, isFolder: boolean): boolean {
  const verdicts = files.map(({ folder, rules }) => rules.test(path.relative(folder, full) + (isFolder ? "/" : "")));
  return verdicts.findLast((verdict) => verdict.ignored || verdict.unignored)?.ignored ?? false;
}

/** The ignore files above `root` in its repository, and what git tracks in it, ignored or not. */
function repositoryOf(root: string): { above: IgnoreFile[]; tracked: Set<string> } {
  const folders = [root];
  for (let top = root; !fs.existsSync(path.join(top, ".git")); folders.unshift(top)) {
    if (top === path.dirname(top)) return { above: [], tracked: new Set() };
    top = path.dirname(top);
  }
  const above = [
    ...ignoreFile(folders[0] ?? root, ".git/info/exclude"),
    ...folders.slice(0, -1).flatMap((f) => ignoreFile(f, ".gitignore")),
  ];
  const listing = spawnSync("git", ["ls-files", "-z", "--cached", "--ignored", "--exclude-standard"], {
    cwd: root,
    encoding: "utf8",
    maxBuffer: Infinity,
  });
  const tracked = new Set<string>();
  for (const file of listing.status === 0 ? listing.stdout.split("\0") : []) {
    for (let entry = file; entry !== "" && entry !== "."; entry = path.dirname(entry)) tracked.add(entry);
  }
  // A source that its repository ignores as a whole was named on purpose.
  const wholly =
    above.some(({ folder }) => folder !== root) &&
    isIgnored(
      above.filter(({ folder }) => folder !== root),
      root,
      true,
    );
  return { above: wholly ? [] : above, tracked };
}

export function copyFiles(from: string, to: string, entries: readonly string[]): void {
  fs.rmSync(to, { recursive: true, force: true });
  fs.mkdirSync(to, { recursive: true });
  for (const entry of entries) {
    const [source, copy] = [path.join(from, entry), path.join(to, entry)];
    const stats = fs.lstatSync(source);
    if (stats.isDirectory()) fs.mkdirSync(copy);
    else if (stats.isSymbolicLink()) fs.symlinkSync(fs.readlinkSync(source), copy);
    else {
      fs.copyFileSync(source, copy, fs.constants.COPYFILE_FICLONE);
      fs.utimesSync(copy, stats.atime, stats.mtime);
    }
  }
}

/** Covers names, contents, link targets and the executable bit, and no dates. */
export function digestFiles(root: string, entries: readonly string[]): string {
  const hash = createHash("sha256");
  const chunk = Buffer.alloc(1 << 20);
  for (const entry of entries) {
    const full = path.join(root, entry);
    const stats = fs.lstatSync(full);
    const kind = stats.isFile() ? [stats.size, stats.mode & 0o100] : stats.isDirectory() ? null : fs.readlinkSync(full);
    hash.update(JSON.stringify([entry, kind]));
    if (!stats.isFile()) continue;
    const file = fs.openSync(full, "r");
    for (let length; (length = fs.readSync(file, chunk)) > 0;) hash.update(chunk.subarray(0, length));
    fs.closeSync(file);
  }
  return hash.digest("hex");
}
