import { readFileSync } from "node:fs";
import * as path from "node:path";
import { workFolder, type StackIdentity } from "../../host/site";

/** floDl refuses unknown keys in the manifest, so the rest of what is known of a publish goes here. */
export const METADATA_FILE = ".muster-run.json";

/** Where the program leaves its copy of the source for the publish. */
export function snapshotFolder(stack: StackIdentity): string {
  return path.join(workFolder(stack), "snapshot");
}

/** A link to the tree that the stack has published from this machine. */
export function publishedTree(stack: StackIdentity): string {
  return path.join(workFolder(stack), "published");
}

export function publishedMetadata(stack: StackIdentity): SourceState {
  return JSON.parse(readFileSync(path.join(publishedTree(stack), METADATA_FILE), "utf8")) as SourceState;
}

export interface SourceState {
  readonly digest: string;
  readonly commit?: string;
}
