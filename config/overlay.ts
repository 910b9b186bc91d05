import { existsSync, readFileSync } from "node:fs";
import { homedir } from "node:os";
import * as path from "node:path";
import { isNull, parseDocument, readText, type Entry, type MapNode } from "./document";
import { assertIsNoBatchScript } from "./foreign";
import { LIMITS } from "./limits";
import { InputError, problemAt } from "./problems";

export type Texts = Readonly<Record<string, string>>;

export interface MergedDocument {
  readonly root: MapNode;
  /** Every file that was read, by its absolute path. */
  readonly texts: Texts;
  /** Where copies of what it names are: of a local source, and of each mount by its destination. */
  readonly moved?: { readonly source?: string; readonly mounts?: Readonly<Record<string, string>> };
}

/** The ending of a file that holds `documentText`. Its problems name the lines of the files that it was read from. */
export const BROUGHT = ".brought";

export function documentText({ root, moved }: MergedDocument): string {
  return JSON.stringify({ root, moved }, (_, value: unknown) => (value instanceof Map ? [...value] : value));
}

export function documentFrom(text: string): MergedDocument {
  const revive = (key: string, value: unknown): unknown =>
    key === "entries" && Array.isArray(value) ? new Map(value as [string, Entry][]) : value;
  return { ...(JSON.parse(text, revive) as Omit<MergedDocument, "texts">), texts: {} };
}

const ENDINGS = ["yaml", "yml", "json"];

/**
 * Reads a file with floDl's layering: `fdl.NAME.yml` lies over the `fdl.yml` beside it, whether it is named
 * directly or by `overlay`, and any file lies over the one that its `inherit-from` names. `kept` stands in for
 * what the files hold now.
 */
export function readMerged(file: string, overlay: string | undefined, kept: Texts = {}): MergedDocument {
  if (file.endsWith(BROUGHT) && existsSync(file)) return documentFrom(readFileSync(file, "utf8"));
  const texts = { ...kept };
  const layers = layersOf(file, overlay).map((layer) => readInheriting(layer, [], texts));
  return { root: layers.reduce(merge), texts };
}

/** A path on this machine as a file names it: absolute, under `~`, or relative to `folder`. */
export function resolveLocalPath(folder: string, typed: string): string {
  return path.resolve(
    folder,
    typed.replace(/^~(?=\/|$)/, () => homedir()),
  );
}

function layersOf(file: string, overlay: string | undefined): string[] {
  const sibling = (stem: string): string | undefined =>
    ENDINGS.map((ending) => path.join(path.dirname(file), `${stem}.${ending}`)).find((name) => existsSync(name));
  const match = /^fdl(\.[^.]+)?\.(?:ya?ml|json)$/.exec(path.basename(file));
  if (match?.[1]) return [sibling("fdl"), file].filter((layer) => layer !== undefined);
  if (!match || !overlay) return [file];
  const top = sibling(`fdl.${overlay}`);
  if (top) return [file, top];
  const message = `FDL_ENV is ${overlay}, but there is no fdl.${overlay}.yml beside this file`;
  throw new InputError([problemAt({ file, line: 1 }, message, "create it, or unset FDL_ENV")]);
}

function readInheriting(file: string, children: readonly string[], texts: Record<string, string>): MapNode {
  const absolute = path.resolve(file);
  const text = (texts[absolute] ??= readText(file));
  assertIsNoBatchScript(text, file);
  const root = parseDocument(text, file);
  const entry = root.entries.get("inherit-from");
  if (!entry) return root;

  const refuse = (message: string): never => {
    throw new InputError([problemAt(entry, `inherit-from ${message}`, "name one other YAML file on this machine")]);
  };
  if (entry.value.kind !== "scalar" || entry.value.text.includes("://")) return refuse("is not a local path");
  const parent = resolveLocalPath(path.dirname(file), entry.value.text);
  if ([...children, absolute].includes(parent)) refuse("leads back to a file that inherits from this one");
  if (children.length >= LIMITS.inheritedFiles) refuse(`chains more than ${LIMITS.inheritedFiles} files`);
  if (!existsSync(parent)) refuse(`names ${parent}, which does not exist`);
  const entries = new Map([...root.entries].filter(([key]) => key !== "inherit-from"));
  return merge(readInheriting(parent, [...children, absolute], texts), { ...root, entries });
}

/** Mappings merge, lists and scalars are replaced, and null removes a key. */
function merge(base: MapNode, over: MapNode): MapNode {
  const entries = new Map<string, Entry>(base.entries);
  for (const [key, entry] of over.entries) {
    const under = entries.get(key)?.value;
    if (isNull(entry.value)) entries.delete(key);
    else if (entry.value.kind !== "map") entries.set(key, entry);
    else {
      const lower = under?.kind === "map" ? under : { ...entry.value, entries: new Map<string, Entry>() };
      entries.set(key, { ...entry, value: merge(lower, entry.value) });
    }
  }
  return { ...over, entries };
}

/** The fix for a path that `resolveLocalPath` has led nowhere with. */
export const CORRECT_PATH = "correct it; a relative path starts at this file's folder";
