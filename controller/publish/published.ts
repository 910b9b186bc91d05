import { existsSync, readFileSync } from "node:fs";
import * as path from "node:path";
import { workFolder, type StackIdentity } from "../../host/site";
import type { PythonPlan } from "./python";

/** floDl refuses unknown keys in the manifest, so the rest of what is known of a publish goes here. */
export const METADATA_FILE = ".muster-run.json";

/** Where the program keeps its copy of the source, from which it publishes. */
export function snapshotFolder(stack: StackIdentity): string {
  return path.join(workFolder(stack), "snapshot");
}

/** A link to the tree that the stack has published from this machine. */
export function publishedTree(stack: StackIdentity): string {
  return path.join(workFolder(stack), "published");
}

export interface Metadata extends SourceState {
  /** `publish.command`, as typed. */
  readonly command?: string;
  readonly python?: PythonPlan;
}

/** Of a published tree, or of a run's results. An earlier release kept none with those. */
export function metadataIn(folder: string): Partial<Metadata & { run: string }> {
  const file = path.join(folder, METADATA_FILE);
  return existsSync(file) ? (JSON.parse(readFileSync(file, "utf8")) as Metadata) : {};
}

export interface SourceState {
  readonly digest: string;
  readonly commit?: string;
}
