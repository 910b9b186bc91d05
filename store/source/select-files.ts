import * as fs from "node:fs";
import * as path from "node:path";
import { LIMITS } from "../../config/limits";
import { UserError } from "../../config/user-error";
import { unlessGone } from "../../host/paths";
import { isLinksFolder } from "../project/links-folder";
import {
  foldersDownTo,
  ignoredByGit,
  ignoreFile,
  listedByGit,
  mayHoldException,
  verdictOf,
  type IgnoreFile,
} from "./ignore-rules";

/** What a publish takes from a folder. Paths are relative, and parents come before their contents. */
export interface Selection {
  /** For a link whose target is taken in its place, the facts are the target's. */
  readonly entries: ReadonlyMap<string, fs.Stats>;
  readonly skippedFolders: readonly string[];
  /** Where the files are that the folder does not hold. */
  readonly elsewhere?: ReadonlyMap<string, string>;
}

export interface Choice {
  readonly except: readonly string[];
  /** `kept` has been chosen from before, `checkout` is all git's, and `own` has no repository to ask. */
  readonly kind: "kept" | "checkout" | "own" | "repository";
}

const OWN_IGNORE_FILE = ".musterignore";

/** Files whose presence decides what is left out. */
export const DECIDING_FILES = [".gitignore", OWN_IGNORE_FILE, "Cargo.toml", "CACHEDIR.TAG", "pyvenv.cfg"];

const NEVER = /^(\.git|\.muster|\.fdl-run\.yml|\.muster-run\.json|\.muster-command)$/;
const HOLDS_SECRETS = /^\.env(\.(?!(example|sample|template)$).*)?$/;

/** What holds for a folder's contents. */
interface Scope {
  readonly gits: readonly IgnoreFile[];
  readonly ours: readonly IgnoreFile[];
  /** Where git can be asked, it alone decides about files. */
  readonly listed?: ReturnType<typeof listedByGit>;
  readonly isIgnored?: boolean;
  /** Our own ignore file has brought back a folder above. */
  readonly isWanted?: boolean;
  /** The real paths of the links that have led here. */
  readonly followed: readonly string[];
}

/** Leaves out version control, build output, `.env`, what git ignores, and `except`. `.musterignore` has the last word. */
export function selectFiles(root: string, { except, kind }: Choice): Selection {
  const entries = new Map<string, fs.Stats>();
  const skippedFolders: string[] = [];
  const unlistedFolders: string[] = [];
  let bytes = 0;

  const enter = (folder: string, outer: Scope): Scope => {
    const isNested = kind === "repository" && folder !== root && fs.existsSync(path.join(folder, ".git"));
    const isTaken = !outer.isIgnored && (outer.listed?.has(folder.normalize()) ?? true);
    const base = isNested && isTaken ? { ...outer, gits: [], listed: listedByGit(folder) } : outer;
    const gits = kind === "own" || kind === "repository" ? ignoreFile(folder, ".gitignore") : [];
    const ours = kind === "kept" ? [] : ignoreFile(folder, OWN_IGNORE_FILE);
    return { ...base, gits: [...base.gits, ...gits], ours: [...base.ours, ...ours] };
  };

  const visit = (folder: string, scope: Scope): void => {
    const names = folder === root ? fs.readdirSync(folder) : unlessGone(() => fs.readdirSync(folder));
    if (!names) entries.delete(folder.slice(root.length + 1));
    for (const name of names?.sort() ?? []) {
      const full = `${folder}/${name}`;
      const relative = full.slice(root.length + 1);
      const own = unlessGone(() => fs.lstatSync(full));
      if (!own && name.includes("\ufffd")) throw new UserError(`the name of ${full} is not UTF-8`);
      const target = own?.isSymbolicLink() ? unlessGone(() => wantedTarget(root, full, scope)) : undefined;
      const stats = target === undefined ? own : unlessGone(() => fs.statSync(target));
      if (!stats) continue;
      const isFolder = stats.isDirectory();
      const verdict = verdictOf(scope.ours, full, isFolder);
      const inGit = scope.listed?.get(full.normalize());
      const isIgnored =
        !inGit && (scope.isIgnored || (scope.listed && !isFolder) || verdictOf(scope.gits, full, isFolder) === "out");
      const isOnPurpose = inGit === "tracked" || kind === "checkout" || (scope.isWanted && name !== "__pycache__");
      const isClutter = !isOnPurpose && unlessGone(() => isMadeByTools(full, relative, stats));
      const isRefused = verdict === "out" || NEVER.test(name) || except.includes(full) || isLinksFolder(full);
      const isTaken =
        verdict === "in" ||
        kind === "kept" ||
        !(HOLDS_SECRETS.test(name) || isClutter || (isIgnored && !scope.isWanted));
      const isSearched = isFolder && !isTaken && mayHoldException(scope.ours, full);
      if (isRefused || !(isTaken || isSearched)) {
        if (isFolder) skippedFolders.push(relative);
        continue;
      }
      if (!isFolder && !stats.isFile() && !stats.isSymbolicLink()) continue;
      entries.set(relative, stats);
      assertWithinLimits(entries.size, (bytes += stats.size), relative);
      if (!isFolder) continue;
      const before = entries.size;
      const isWanted = isTaken && (verdict === "in" || scope.isWanted);
      const followed = target === undefined ? scope.followed : [...scope.followed, target];
      const listed = isSearched ? new Map() : scope.listed;
      visit(full, enter(full, { ...scope, listed, isIgnored: isIgnored || isSearched, isWanted, followed }));
      if (isSearched && entries.size === before) entries.delete(relative);
      else if (scope.listed && !inGit && !isWanted && entries.size === before) unlistedFolders.push(relative);
    }
  };

  visit(root, enter(root, { gits: [], ours: [], followed: [], ...(kind === "repository" && repositoryAround(root)) }));
  // git lists no empty folder, though a program may count on one.
  for (const folder of ignoredByGit(root, unlistedFolders)) entries.delete(folder);
  return { entries, skippedFolders };
}

/** For a tracked file that is no longer there. */
export function isWithheld(root: string, file: string): boolean {
  const above = [...foldersDownTo(root).slice(0, -1), root];
  for (const name of file.split("/").slice(0, -1)) above.push(path.join(above.at(-1) ?? root, name));
  const ours = above.flatMap((folder) => ignoreFile(folder, OWN_IGNORE_FILE));
  const verdict = verdictOf(ours, path.join(root, file), false);
  return verdict === "out" || (verdict !== "in" && HOLDS_SECRETS.test(path.basename(file)));
}

function repositoryAround(root: string): Partial<Scope> {
  const [top, ...rest] = foldersDownTo(root);
  if (top === undefined) return {};
  const above = [top, ...rest].slice(0, -1);
  const ours = above.flatMap((folder) => ignoreFile(folder, OWN_IGNORE_FILE));
  const gits = [...ignoreFile(top, ".git/info/exclude"), ...above.flatMap((each) => ignoreFile(each, ".gitignore"))];
  // A source that is ignored as a whole was named on purpose.
  const isOut = (files: IgnoreFile[]): boolean => top !== root && verdictOf(files, root, true) === "out";
  const isOutside = isOut(gits) || (top !== root && ignoredByGit(top, [root]).length > 0);
  return { ours: isOut(ours) ? [] : ours, ...(!isOutside && { gits, listed: listedByGit(root) }) };
}

/** For a link that leads out of the source, and that our own ignore file asks for. */
function wantedTarget(root: string, link: string, { ours, followed }: Scope): string | undefined {
  if (ours.length === 0 || !fs.existsSync(link)) return undefined;
  const target = fs.realpathSync(link);
  const isInside = !path.isAbsolute(fs.readlinkSync(link)) && target.startsWith(`${root}/`);
  const goesRound = [link, ...followed].some((place) => `${place}/`.startsWith(path.join(target, "/")));
  const isWanted = verdictOf(ours, link, fs.statSync(target).isDirectory()) === "in";
  return isWanted && !isInside && !goesRound ? target : undefined;
}

function isMadeByTools(full: string, relative: string, stats: fs.Stats): boolean {
  if (relative === "libtorch") return true;
  if (!stats.isDirectory()) return stats.isFile() && /\.html?$/.test(relative) && isOurReport(full);
  const name = path.basename(full);
  const has = (file: string): boolean => fs.existsSync(path.join(full, file));
  return (
    name === "__pycache__" || ["CACHEDIR.TAG", "pyvenv.cfg"].some(has) || (name === "target" && has("../Cargo.toml"))
  );
}

function isOurReport(file: string): boolean {
  const descriptor = fs.openSync(file, "r");
  const start = Buffer.alloc(400);
  fs.readSync(descriptor, start);
  fs.closeSync(descriptor);
  return /^<!doctype html>.*<title>muster: /s.test(start.toString());
}

function assertWithinLimits(files: number, bytes: number, last: string): void {
  if (files <= LIMITS.sourceFiles && bytes <= LIMITS.sourceBytes) return;
  const limit = `${LIMITS.sourceFiles} files or ${LIMITS.sourceBytes / 1024 ** 3} GiB`;
  throw new UserError(
    `it passes the limit of ${limit} at ${last}; list data in .musterignore and name it as data_path`,
  );
}

/** The links that lead somewhere here, and to nothing that is published. */
export function strayLinks(root: string, { entries }: Selection): string[] {
  const leadsAway = (link: string): boolean => {
    const full = path.join(root, link);
    const text = fs.readlinkSync(path.join(root, link));
    if (!fs.existsSync(full)) return false;
    const named = path.join(path.dirname(link), text);
    const real = path.relative(root, fs.realpathSync(full));
    const isThere = [named.replace(/\/$/, ""), real].some((each) => entries.has(each) || /^\.?$/.test(each));
    return path.isAbsolute(text) || /^\.\.(\/|$)/.test(named) || !isThere;
  };
  return [...entries].flatMap(([entry, stats]) =>
    stats.isSymbolicLink() && unlessGone(() => leadsAway(entry)) ? [entry] : [],
  );
}
