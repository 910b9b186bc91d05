import * as fs from "node:fs";
import * as path from "node:path";
import * as yaml from "yaml";
import { InputError } from "../config/problems";
import { dataFolder } from "../host/folders";
import { exclusivelySync } from "../host/lock";
import { digest } from "../plan/names";
import { chosenBackend } from "../toolchain/internals/own-backend";
import { ownerFromFile } from "./migrations/owners";
import { digestOfFile, inodeOf, isSameProject, ownerIn, projectOf, type Owner } from "./project/owner";
import { readSpared, writeSpared } from "./spared-file";

/** Holds each stack's config. There is one for each backend, since a stack's file holds the salt of its secrets. */
function stacksFolder(): string {
  const backend = chosenBackend();
  return path.join(dataFolder(), backend ? `stacks-${digest(backend, 8)}` : "stacks");
}

export function stackFile(stack: string): string {
  return path.join(stacksFolder(), `Pulumi.${stack}.yaml`);
}

function readStackFile(stack: string): yaml.Document {
  return yaml.parseDocument(readSpared(stackFile(stack)));
}

/** Sets these keys, removes those that are undefined, and keeps the rest of the stack's config. */
export function configure(stack: string, config: Readonly<Record<string, unknown>>): void {
  // A command for another stack of the folder may be changing it too.
  exclusivelySync(stackFile(stack), () => {
    const document = readStackFile(stack);
    for (const [key, value] of Object.entries(config)) {
      if (value !== undefined) document.setIn(["config", key], document.createNode(value));
      else if (document.hasIn(["config", key])) document.deleteIn(["config", key]);
    }
    writeSpared(stackFile(stack), document.toString());
  });
}

type Key =
  | ("file" | "fileDigest" | "snapshot" | "set" | "results" | "owner" | "lastUp")
  | ("folder" | "runFile" | "savedFile" | "savedDigest")
  | ("via" | "viaId");

export function setting(stack: string, key: Key): string | undefined {
  const value: unknown = readStackFile(stack).getIn(["config", `muster:${key}`]);
  return typeof value === "string" ? value : undefined;
}

/** The stack's `muster:vars`, or undefined if some are encrypted and only Pulumi can read them. */
export function configuredVariables(stack: string): Record<string, string> | undefined {
  const values: unknown = readStackFile(stack).getIn(["config", "muster:vars"]);
  if (values === undefined) return {};
  const entries = yaml.isMap(values) ? Object.entries(values.toJSON() as Record<string, unknown>) : undefined;
  if (!entries || entries.some(([, value]) => typeof value === "object")) return undefined;
  return Object.fromEntries(entries.map(([name, value]) => [name, String(value)]));
}

/** The file that a stack was last given, and a digest of what it held then. */
export function originOf(file: string): Record<string, string> {
  return { "muster:file": path.resolve(file), "muster:fileDigest": digestOfFile(file) ?? `d${digest(file)}` };
}

export interface StackOwner extends Owner {
  /** The project in which its `up` was typed. */
  readonly typedIn?: string;
  /** It has only previewed the stack. */
  readonly isPreview?: boolean;
  /** For a stack that `--via` has brought here, its machine and folder. */
  readonly shownAs?: string;
}

export function storedOwner(stack: string): StackOwner | undefined {
  const text = setting(stack, "owner");
  return text === undefined ? ownerFromFile((key) => setting(stack, key)) : (JSON.parse(text) as StackOwner);
}

/** Where `muster run` writes the file for a folder. Its name is the stack's. */
export function runFileAt(folder: string, stack?: string): string {
  return path.join(dataFolder(), "folders", digest([folder, stack], 8), `${tidy(path.basename(folder))}.yaml`);
}

/** These stay, so that `run` and `up` find one stack whichever of them was the last. */
export function runOrigin(folder: string, file: string): Record<string, string> {
  return { "muster:folder": folder, "muster:runFile": file };
}

export function savedOrigin(file: string): Record<string, string> {
  return { "muster:savedFile": file, "muster:savedDigest": originOf(file)["muster:fileDigest"] ?? "" };
}

/** The file is as `run --save` wrote it for this stack. */
export function isAsSaved(stack: string, file: string): boolean {
  return setting(stack, "savedDigest") === originOf(file)["muster:fileDigest"];
}

/** The file of the stack that was last brought up: by `muster run` in this folder or one above it, or else from `usual`. */
export function fileOfFolder(folder: string, usual: string | undefined): string | undefined {
  const stacks = knownStacks(usual ?? folder);
  const ran = stacks.filter((known) => hasRunIn(known, folder));
  if (ran.length === 0)
    return usual ?? (folder === path.dirname(folder) ? undefined : fileOfFolder(path.dirname(folder), undefined));
  const rivals = [...stacks.filter(({ isOfFile, isDefault }) => isOfFile && isDefault), ...ran];
  const [last] = rivals.sort((a, b) => b.lastUp.localeCompare(a.lastUp));
  return last && ran.includes(last) ? setting(last.stack, "file") : usual;
}

/** Also under the name that the folder had before. */
function hasRunIn({ stack, folder: was }: KnownStack, folder: string): boolean {
  if (typeof was !== "string" || was === folder) return was === folder;
  const inode = fs.existsSync(was) ? undefined : storedOwner(stack)?.inode;
  return inode !== undefined && inode === inodeOf(folder);
}

/** The stacks that `muster run` has made in this folder, from the one that was started last. */
export function runStacksOf(folder: string): { stack: string; lastUp: string; isNamed: boolean }[] {
  return knownStacks(folder)
    .filter((known) => hasRunIn(known, folder))
    .sort((a, b) => b.lastUp.localeCompare(a.lastUp))
    .map(({ stack, lastUp, folder: was }) => {
      return { stack, lastUp, isNamed: setting(stack, "runFile") === runFileAt(String(was), stack) };
    });
}

/** The folder's commands mean the stack that is up and was asked for last. `epoch` is when this one was. */
export function markLatest(stack: string, isUp: boolean, epoch = Date.now() / 1000): void {
  configure(stack, { [LAST_UP_KEY]: isUp ? markAt(epoch) : undefined });
}

const markAt = (epoch: number): string => `at ${new Date(epoch * 1000).toISOString()}`;

export function isMarkedAfter(stack: string, epoch: number): boolean {
  return (setting(stack, "lastUp") ?? "") > markAt(epoch);
}

/** Takes back the mark of a stack whose run never began. It is up, and behind all others unless it had a mark `before`. */
export function unmarkLatest(stack: string, before = "at 0"): void {
  configure(stack, { [LAST_UP_KEY]: before });
}

const LAST_UP_KEY = "muster:lastUp";

/** Marks the stack that a file has when `--stack` is left out. */
export const DEFAULT_KEY = "muster:fileDefault";

interface KnownStack {
  readonly stack: string;
  /** Its file is this one, or has been moved here. */
  readonly isOfFile: boolean;
  /** Its file is gone, and had this one's name. */
  readonly isNamesake: boolean;
  /** It was made without `--stack`. */
  readonly isDefault: boolean;
  /** Where `muster run` has been typed for it. */
  readonly folder: unknown;
  readonly lastUp: string;
}

/** Those that have a config here, which takes no Pulumi to learn. */
export function stackNames(): string[] {
  const names = fs.existsSync(stacksFolder()) ? fs.readdirSync(stacksFolder()) : [];
  return names.flatMap((name) => /^Pulumi\.(.+)\.yaml$/.exec(name)?.[1] ?? []);
}

function knownStacks(file: string): KnownStack[] {
  const origin = originOf(file);
  return stackNames().map((stack) => {
    const document = readStackFile(stack);
    const same = (key: string): boolean => document.getIn(["config", key]) === origin[key];
    const owner = String(document.getIn(["config", "muster:file"]));
    const isItsOther = ["runFile", "savedFile"].some(
      (key) => document.getIn(["config", `muster:${key}`]) === origin["muster:file"],
    );
    const lastUp: unknown = document.getIn(["config", LAST_UP_KEY]);
    const gone = !fs.existsSync(owner);
    const isNamesake = gone && path.basename(owner) === path.basename(file);
    return {
      stack,
      isOfFile: same("muster:file") || isItsOther || (gone && hasMovedTo(stack, file)),
      isNamesake,
      isDefault: document.getIn(["config", DEFAULT_KEY]) === "true",
      folder: document.getIn(["config", "muster:folder"]),
      lastUp: typeof lastUp === "string" ? lastUp : "",
    };
  });
}

/** The file has its old contents or its old place in the project. */
function hasMovedTo(stack: string, file: string): boolean {
  const was = storedOwner(stack);
  const now = ownerIn(projectOf(file), file);
  if (was?.file === undefined || now.fileDigest === undefined || !isSameProject(was, now)) return false;
  return was.fileDigest === now.fileDigest || path.relative(was.folder, was.file) === path.relative(now.folder, file);
}

/** The stacks that someone who names this file may mean. */
export function stacksNear(file: string): string[] {
  return knownStacks(file).flatMap(({ stack, isOfFile, isNamesake }) => (isOfFile || isNamesake ? [stack] : []));
}

/** Those that `muster run` has made in this folder, and those of its usual file. */
export function stacksOfFolder(folder: string, usual: string | undefined): string[] {
  const stacks = knownStacks(usual ?? folder);
  const hasRun = stacks.some((known) => hasRunIn(known, folder));
  return stacks.flatMap((known) => (hasRunIn(known, folder) || (hasRun && known.isOfFile) ? [known.stack] : []));
}

function tidy(text: string): string {
  return text
    .replace(/[^\w.-]+/g, "_")
    .replace(/^\W/, "_")
    .slice(0, 40);
}

/** Without `--stack`, a stack is named after its file. Where another file has that name, the folder's is added. */
export function chooseStack(file: string, named: string | undefined): string {
  if (named !== undefined) {
    if (/^\w[\w.-]{0,99}$/.test(named)) return named;
    throw new InputError(`--stack cannot be ${JSON.stringify(named)}: use up to 100 letters, digits, ".", "-" and "_"`);
  }
  const known = knownStacks(file);
  const own = known.find((stack) => stack.isOfFile && stack.isDefault);
  if (own) return own.stack;
  const names = namesFor(file);
  return names.find((name) => known.every(({ stack, isOfFile }) => stack !== name || isOfFile)) ?? names[2];
}

/** From the shortest to one that no other file has. */
export function namesFor(file: string): [string, string, string] {
  const absolute = path.resolve(file);
  const stem = tidy(path.parse(absolute).name);
  const folder = tidy(path.basename(path.dirname(absolute)));
  return [stem, `${folder}-${stem}`, `${folder}-${digest(absolute, 6)}-${stem}`];
}

/** By stack, the machine that `--via` has made its controller. */
export function stacksElsewhere(): Map<string, string> {
  return new Map(
    knownStacks("").flatMap(({ stack }) => [setting(stack, "via") ?? []].flat().map((host) => [stack, host] as const)),
  );
}
