import * as fs from "node:fs";
import * as path from "node:path";
import { workFolder, type StackIdentity } from "../../host/site";
import { slug } from "../../plan/names";
import type { StoredMachine } from "../../store/stored-machine";

// What the work folder knows of a VM that the state does not.

/** It says that the host has had no rank, or that all which its ranks wrote has been copied. */
function homeMark(work: string, host: string): string {
  return path.join(work, `home.${slug(host)}`);
}

export function markHome(work: string, host: string, isHome: boolean): void {
  if (isHome) fs.writeFileSync(homeMark(work, host), "");
  else fs.rmSync(homeMark(work, host), { force: true });
}

export function isMarkedHome(work: string, host: string): boolean {
  return fs.existsSync(homeMark(work, host));
}

export function unmarkEveryHome(work: string): void {
  for (const name of fs.readdirSync(work)) if (name.startsWith("home.")) fs.rmSync(path.join(work, name));
}

function stoppedMark(stack: StackIdentity, name: string): string {
  return path.join(workFolder(stack), `stopped.${slug(name)}`);
}

/** An up that starts the VM again gives it another renewal, and so outdates the mark. */
function standingOf({ location, renewal }: StoredMachine): string {
  return `${location.id} ${renewal ?? ""}`;
}

export function markStopped(stack: StackIdentity, name: string, machine: StoredMachine | undefined): void {
  if (machine) fs.writeFileSync(stoppedMark(stack, name), standingOf(machine));
  else fs.rmSync(stoppedMark(stack, name), { force: true });
}

/** A step has stopped it, which the state learns only from a refresh. */
export function wasStopped(stack: StackIdentity, name: string, machine: StoredMachine): boolean {
  const file = stoppedMark(stack, name);
  return fs.existsSync(file) && fs.readFileSync(file, "utf8") === standingOf(machine);
}
