import * as fs from "node:fs";
import * as path from "node:path";
import ignore, { type Ignore } from "ignore";
import { minimatch } from "minimatch";
import { unlessGone } from "../../host/paths";
import { runGit } from "./git";

// What git and the ignore files say of a path.

export interface IgnoreFile {
  readonly folder: string;
  readonly rules: Ignore;
  /** Those that begin with `!` and name a place, which may be inside a folder that git ignores. */
  readonly exceptions: readonly string[];
}

export function ignoreFile(folder: string, name: string): IgnoreFile[] {
  const file = path.join(folder, name);
  const bytes = fs.existsSync(file) && unlessGone(() => fs.statSync(file).isFile() && fs.readFileSync(file));
  if (!bytes) return [];
  const text = new TextDecoder().decode(bytes);
  const exceptions = [...text.matchAll(/^!(.*\/.*[^/\s])/gm)].map(([, pattern = ""]) => pattern.replace(/^\//, ""));
  return [{ folder, exceptions, rules: ignore({ ignorecase: false, allowRelativePaths: true }).add(text) }];
}

/** The innermost file that says anything decides. */
export function verdictOf(files: readonly IgnoreFile[], full: string, isFolder: boolean): "out" | "in" | undefined {
  const verdicts = files.map(({ folder, rules }) => rules.test(path.relative(folder, full) + (isFolder ? "/" : "")));
  const last = verdicts.findLast((verdict) => verdict.ignored || verdict.unignored);
  return last && (last.ignored ? "out" : "in");
}

export function mayHoldException(files: readonly IgnoreFile[], inner: string): boolean {
  return files.some(({ folder, exceptions }) =>
    exceptions.some((pattern) => minimatch(path.relative(folder, inner), pattern, { partial: true, dot: true })),
  );
}

/** From the top of the work tree down to `folder`. Empty outside a work tree. */
export function foldersDownTo(folder: string): string[] {
  if (fs.existsSync(path.join(folder, ".git"))) return [folder];
  const above = folder === path.dirname(folder) ? [] : foldersDownTo(path.dirname(folder));
  return above.length > 0 ? [...above, folder] : [];
}

/** Undefined if git is missing or fails. */
function askGit(cwd: string, args: readonly string[], input?: string): string[] | undefined {
  const { status, stdout } = runGit(cwd, args, { input });
  return status === 0 ? stdout.split("\0").filter(Boolean) : undefined;
}

/** By full path, the files that git tracks or would add, and the folders that hold them. */
export function listedByGit(folder: string): Map<string, "tracked" | "new"> | undefined {
  const lines = askGit(folder, ["ls-files", "-z", "-t", "--cached", "--others", "--exclude-standard"]);
  const listed = new Map<string, "tracked" | "new">();
  for (const line of lines ?? []) {
    const state = line.startsWith("?") ? "new" : "tracked";
    // A Mac's git and its disk may spell an accent differently.
    let at = path.resolve(folder, line.slice(2)).normalize();
    for (; at.length > folder.length && listed.get(at) !== "tracked" && listed.get(at) !== state; at = path.dirname(at))
      listed.set(at, state);
  }
  return lines && listed;
}

/** Those of the paths that git's rules leave out, tracked or not. */
export function ignoredByGit(folder: string, paths: readonly string[]): string[] {
  if (paths.length === 0) return [];
  return askGit(folder, ["check-ignore", "-z", "--no-index", "--stdin"], paths.join("\0")) ?? [];
}
