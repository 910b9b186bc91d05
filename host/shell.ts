import { readFileSync } from "node:fs";
import * as path from "node:path";

export const PACKAGE_ROOT = path.dirname(require.resolve("muster/package.json"));
export const SCRIPTS = path.join(PACKAGE_ROOT, "host", "scripts");
export const COMPILED = path.join(PACKAGE_ROOT, "dist");

export type Settings = Readonly<Record<string, string | number | boolean | readonly string[] | undefined>>;

/** One word of bash that stands for exactly `text`. */
export function quote(text: string): string {
  return /^[\w@%+=:,./-]+$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`;
}

export function words(texts: readonly string[]): string {
  return texts.map(quote).join(" ");
}

/** Bash that sets each variable. False and undefined are empty, and a list is an array. */
export function assignments(settings: Settings): string {
  return Object.entries(settings)
    .map(([name, value]) => {
      if (typeof value === "object") return `${name}=(${words(value)})`;
      return `${name}=${value === undefined || value === false ? "" : quote(String(value))}`;
    })
    .join("\n");
}

export function pairs(env: Readonly<Record<string, string>>): string[] {
  return Object.entries(env).map(([name, value]) => `${name}=${value}`);
}

const loaded = new Map<string, string>();

/** A file of host/scripts without its comments and indentation, since some are stored in the stack's state. */
export function stripped(file: string): string {
  const known = loaded.get(file);
  if (known !== undefined) return known;
  const lines = readFileSync(path.join(SCRIPTS, file), "utf8").split("\n");
  const text = lines.map((line) => line.trim()).filter((line) => line !== "" && !line.startsWith("#"));
  loaded.set(file, text.join("\n"));
  return text.join("\n");
}

export function script(...names: readonly string[]): string {
  return names.map((name) => stripped(`${name}.sh`)).join("\n");
}
