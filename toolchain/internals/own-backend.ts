import * as fs from "node:fs";
import * as path from "node:path";
import writeFileAtomic from "write-file-atomic";
import { dataFolder } from "../../host/folders";
import { inOrder } from "../../plan/collections";
import { Checkpoint } from "./checkpoint";
import { createOnce } from "./create-once";
import { locksIn, type Lock } from "./locks";

// The file backend that the command uses unless the user has chosen another, read and written without Pulumi.

export const PROJECT = "muster";

/** The user's own backend, if they have set one. */
export function chosenBackend(): string | undefined {
  return process.env.PULUMI_BACKEND_URL || undefined;
}

export function stateFolder(): string {
  return path.join(dataFolder(), "state");
}

export function ownBackend(): string {
  return `file://${stateFolder()}`;
}

export function checkpoints(): string {
  return path.join(stateFolder(), ".pulumi", "stacks", PROJECT);
}

/** These choose the form of a backend's files, and are meant for the user's other projects. */
export const PLAIN_FILES = Object.fromEntries(
  ["DIY_BACKEND", "SELF_MANAGED_STATE"].flatMap((prefix) =>
    ["GZIP", "ZSTD", "LEGACY_LAYOUT"].map((form) => [`PULUMI_${prefix}_${form}`, "false"]),
  ),
);

export function checkpointFiles(): string[] {
  return fs.existsSync(checkpoints()) ? fs.readdirSync(checkpoints()) : [];
}

export function fullName(stack: string): string {
  return `organization/${PROJECT}/${stack}`;
}

export function checkpointOf(stack: string): Checkpoint {
  const history = path.join(stateFolder(), ".pulumi", "history", PROJECT, stack);
  return new Checkpoint(path.join(checkpoints(), `${stack}.json`), history);
}

export function locksOf(stack: string): Lock[] {
  return chosenBackend() ? [] : locksIn(path.join(stateFolder(), ".pulumi", "locks", "organization", PROJECT, stack));
}

export function ownStacks(): string[] {
  return checkpointFiles()
    .flatMap((name) => /^(.+)\.json$/.exec(name)?.[1] ?? [])
    .sort(inOrder);
}

// Without it, Pulumi takes the folder for one of the layout that has no projects.
const META = "version: 1\n";

function metaFile(): string {
  return path.join(stateFolder(), ".pulumi", "meta.yaml");
}

/** Puts right whatever a kill, a full disk or a power cut has left of the files that the engine reads for this stack. */
export function mendBackend(stack: string): void {
  // Beside each file the engine writes one of attributes, in place. It needs none of them, but fails on a damaged one.
  const attributes = checkpointFiles().filter((name) => name.endsWith(".attrs"));
  for (const file of [`${metaFile()}.attrs`, ...attributes.map((name) => path.join(checkpoints(), name))])
    fs.rmSync(file, { force: true });
  if (fs.existsSync(metaFile()) && !/^version: \d+$/m.test(fs.readFileSync(metaFile(), "utf8")))
    writeFileAtomic.sync(metaFile(), META);
  if (locksOf(stack).every(({ isStale }) => isStale)) checkpointOf(stack).mend();
}

/** Writing the two files saves starting Pulumi and deriving a key. */
export function createOwnStack(stack: string): void {
  createOnce(metaFile(), META);
  checkpointOf(stack).create(fullName(stack));
}
