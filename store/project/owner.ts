import * as fs from "node:fs";
import { homedir } from "node:os";
import * as path from "node:path";
import { digest } from "../../plan/names";

// Which project a file is in, and how a project is known again after a move.

/** A project, as it was when it last brought a stack up. It is stored, so later releases must go on reading it. */
export interface Owner {
  readonly folder: string;
  /** Stays with the folder when that is renamed. */
  readonly inode?: string;
  readonly file?: string;
  readonly fileDigest?: string;
  readonly fileInode?: string;
  /** Stays with a stack of the command's until that is removed. */
  readonly id?: string;
  /** The stack is older than the notes on whose results are whose. */
  readonly isEarlier?: boolean;
}

export const USUAL_FILES = ["cluster.yaml", "cluster.yml", "fdl.yml"];
const PULUMI_FILES = ["Pulumi.yaml", "Pulumi.yml"];
const TOP_FILES = [...USUAL_FILES, ...PULUMI_FILES, "pyproject.toml", ".git"];

export function realFolder(folder: string): string {
  return fs.existsSync(folder) ? fs.realpathSync(folder) : path.resolve(folder);
}

/** The folder, and then each one above it. */
function upFrom(folder: string): string[] {
  return folder === path.dirname(folder) ? [folder] : [folder, ...upFrom(path.dirname(folder))];
}

const holdsAny = (folder: string, names: readonly string[]): boolean =>
  names.some((name) => fs.existsSync(path.join(folder, name)));

/** The folder of the Pulumi project that `pulumi` would use here. */
export function projectAround(folder: string): string | undefined {
  return upFrom(folder).find((each) => holdsAny(each, PULUMI_FILES));
}

/** The top of the project that a folder is in. The home folder holds many projects, whatever files it has. */
export function topAround(folder: string, knownTops: readonly string[] = []): string | undefined {
  const beyond = upFrom(realFolder(homedir()));
  return upFrom(realFolder(folder)).find(
    (each) => !beyond.includes(each) && (knownTops.includes(each) || holdsAny(each, TOP_FILES)),
  );
}

export function projectOf(file: string): string {
  return topAround(path.dirname(file)) ?? realFolder(path.dirname(file));
}

/** With its time of birth, since the number of one that is deleted goes to the next. */
export function inodeOf(place: string): string | undefined {
  const stats = fs.existsSync(place) ? fs.statSync(place, { bigint: true }) : undefined;
  return stats && `${stats.ino} ${stats.birthtimeNs}`;
}

export function digestOfFile(file: string): string | undefined {
  return fs.existsSync(file) && fs.statSync(file).isFile() ? `d${digest(fs.readFileSync(file, "utf8"))}` : undefined;
}

export function ownerIn(folder: string, file?: string): Owner {
  const ofFile =
    file === undefined ? {} : { file: path.resolve(file), fileDigest: digestOfFile(file), fileInode: inodeOf(file) };
  return { folder: realFolder(folder), inode: inodeOf(folder), ...ofFile };
}

export function isSameProject(was: Owner, now: Owner): boolean {
  if (realFolder(was.folder) === now.folder || (was.inode !== undefined && was.inode === now.inode)) return true;
  if (was.file === undefined) return false;
  // Its top may be elsewhere by now, as after git init.
  if (fs.existsSync(was.file)) return projectOf(was.file) === now.folder;
  const { file, fileDigest, fileInode } = now;
  if (file === undefined || fileDigest === undefined || fileDigest !== was.fileDigest) return false;
  // Only the file has been moved. Of a stack that has no note of its inode, the contents are all that is known.
  return was.fileInode === undefined || was.fileInode === fileInode;
}
