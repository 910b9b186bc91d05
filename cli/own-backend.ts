import * as fs from "node:fs";
import * as path from "node:path";
import { dataFolder } from "../host/folders";
import { Checkpoint } from "./checkpoint";
import { createOnce } from "./create-once";
import { locksIn, type Lock } from "./locks";
import { PROJECT } from "./project";
import { chosenBackend } from "./stacks";

// The file backend that the command uses unless the user has chosen another, read and written without Pulumi.

export function stateFolder(): string {
  return path.join(dataFolder(), "state");
}

export function ownBackend(): string {
  return `file://${stateFolder()}`;
}

function checkpoints(): string {
  return path.join(stateFolder(), ".pulumi", "stacks", PROJECT);
}

export function checkpointOf(stack: string): Checkpoint {
  return new Checkpoint(path.join(checkpoints(), `${stack}.json`));
}

export function locksOf(stack: string): Lock[] {
  return chosenBackend() ? [] : locksIn(path.join(stateFolder(), ".pulumi", "locks", "organization", PROJECT, stack));
}

export function ownStacks(): string[] {
  const names = fs.existsSync(checkpoints()) ? fs.readdirSync(checkpoints()) : [];
  return names
    .flatMap((name) => /^(.+)\.json$/.exec(name)?.[1] ?? [])
    .sort(new Intl.Collator("en", { numeric: true }).compare);
}

/** Writing the two files saves starting Pulumi and deriving a key. */
export function createOwnStack(stack: string): void {
  // Without it, Pulumi takes the folder for one of the layout that has no projects.
  createOnce(path.join(stateFolder(), ".pulumi", "meta.yaml"), "version: 1\n");
  checkpointOf(stack).create(`organization/${PROJECT}/${stack}`);
}
