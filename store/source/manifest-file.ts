import { existsSync, rmSync } from "node:fs";
import * as path from "node:path";
import writeFileAtomic from "write-file-atomic";
import * as yaml from "yaml";
import { z } from "zod";
import { readDocument } from "../../config/document";
import { InputError } from "../../config/problems";
import { Reader } from "../../config/reader";
import { flag, hinted, integer } from "../../config/values";
import { Variables } from "../../config/variables";

export const MANIFEST_FILE = ".fdl-run.yml";

/** What a published run is. Its presence at the root of a tree is the publish's commit point. */
export interface RunManifest {
  /** The project's folder inside the tree. Left out, it is the root. */
  readonly cwd?: string;
  /** Left out, it is `cargo build --release`. */
  readonly build?: string;
  /** Relative to `cwd`. */
  readonly bin: string;
  readonly args: readonly string[];
  /** Where the tree came from. */
  readonly origin?: string;
  /** `rustc -V` where the gate ran. Advisory. */
  readonly rustc?: string;
  /** Unix seconds. */
  readonly published_epoch?: number;
  /** The nonce of this publish: 32 hex digits. */
  readonly run?: string;
  /** False when the publish skipped its build gate. */
  readonly built: boolean;
}

const verbatim = hinted(z.string(), { expects: "text", deferred: "hook" });

const schema = z.object({
  cwd: verbatim.optional(),
  build: verbatim.optional(),
  bin: verbatim,
  args: z.array(verbatim).default([]),
  origin: verbatim.optional(),
  rustc: verbatim.optional(),
  published_epoch: integer(0, Number.MAX_SAFE_INTEGER).optional(),
  run: verbatim.optional(),
  built: flag.default(false),
  // floDl writes this after 0.8. It is never written here, since 0.8 refuses it.
  digest: z.unknown().optional(),
});

export function readManifest(tree: string): RunManifest | undefined {
  const file = path.join(tree, MANIFEST_FILE);
  if (!existsSync(file)) return undefined;
  const reader = new Reader(new Variables({}));
  const manifest = reader.read(schema, readDocument(file));
  if (reader.errors.length > 0) throw new InputError(reader.errors);
  return Object.fromEntries(Object.entries(manifest).filter(([key]) => key !== "digest")) as unknown as RunManifest;
}

/** Undefined for one that is damaged, too. */
export function manifestIfSound(tree: string): RunManifest | undefined {
  try {
    return readManifest(tree);
  } catch (error) {
    if (error instanceof InputError) return undefined;
    throw error;
  }
}

export function manifestText({
  cwd,
  build,
  bin,
  args,
  origin,
  rustc,
  published_epoch,
  run,
  built,
}: RunManifest): string {
  // Quoted, text reads the same in YAML 1.1 and 1.2.
  const style = {
    defaultStringType: "QUOTE_DOUBLE",
    defaultKeyType: "PLAIN",
    doubleQuotedAsJSON: true,
    lineWidth: 0,
  } as const;
  const body = yaml.stringify({ cwd, build, bin, args, origin, rustc, published_epoch, run, built }, style);
  const escaped = body.replace(
    /[\u007f-\u009f\u2028\u2029\ufeff\ufffe\uffff]/g,
    (c) => `\\u${c.charCodeAt(0).toString(16).padStart(4, "0")}`,
  );
  return `# The run published in this tree. The next publish replaces it.\n${escaped}`;
}

export function writeManifest(tree: string, manifest: RunManifest): void {
  writeFileAtomic.sync(path.join(tree, MANIFEST_FILE), manifestText(manifest));
}

export function removeManifest(tree: string): void {
  rmSync(path.join(tree, MANIFEST_FILE), { force: true });
}
