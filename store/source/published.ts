import { readFileSync } from "node:fs";
import * as path from "node:path";
import { z } from "zod";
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
  /** Of all its files. */
  readonly bytes?: number;
  /** Its id. Stacks that have the same one share what they have on a host. */
  readonly project?: string;
}

const metadata = z.looseObject({
  digest: z.string(),
  command: z.string().optional(),
  python: z.looseObject({ kind: z.string(), folder: z.string(), file: z.string(), digest: z.string() }).optional(),
});

/** Of a published tree, or of a run's results. It is empty where the file is damaged, or an earlier release kept none. */
export function metadataIn(folder: string): Partial<Metadata & { run: string; cwd: string }> {
  try {
    return metadata.parse(JSON.parse(readFileSync(path.join(folder, METADATA_FILE), "utf8"))) as Metadata;
  } catch {
    return {};
  }
}

/** A run whose outputs another starts with. */
export interface Input {
  readonly id: string;
  readonly number: number;
  readonly name?: string;
  /** Among the results. */
  readonly folder: string;
  /** Set if it was still going, so that its outputs are taken on its host: its stack's folder there, and its number of ranks. */
  readonly going?: { readonly folder: string; readonly ranks: number };
}

export interface SourceState {
  readonly digest: string;
  readonly commit?: string;
  /** Each is laid over the source and the ones before it. */
  readonly inputs?: readonly Input[];
}

/** The ids of the inputs that are to be taken on the host. */
export function goingAmong(inputs: readonly Input[] = []): string[] {
  return inputs.flatMap(({ id, going }) => (going ? id : []));
}
