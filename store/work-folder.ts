import { existsSync } from "node:fs";
import * as fs from "node:fs";
import { homedir } from "node:os";
import * as path from "node:path";
import { unlessGone } from "../host/paths";
import { runProgramSync } from "../host/program";
import { workFolder, type Site, type StackIdentity } from "../host/site";

// A first `up` fills the work folder before there is a ledger, whose delete would remove it.

const ownerFile = (stack: StackIdentity): string => path.join(workFolder(stack), "owner");
const ownerText = ({ name }: StackIdentity, backend: string): string => `${name} ${backend}`;

/** Notes whose it is, since a stack of another backend may have the same name. */
export function makeWorkFolder(stack: StackIdentity, backend: string): void {
  fs.mkdirSync(workFolder(stack), { recursive: true, mode: 0o700 });
  fs.writeFileSync(ownerFile(stack), ownerText(stack, backend));
}

/** True once the stack has published from this machine, or started a helper here. */
export function hasKit(stack: StackIdentity): boolean {
  return fs.existsSync(path.join(workFolder(stack), "kit.sh"));
}

export function removeWorkFolder(stack: StackIdentity): void {
  const work = workFolder(stack);
  fs.rmSync(work, { recursive: true, force: true });
  const parents = ["..", "../..", "../../.."].map((up) => path.join(work, up));
  runProgramSync("rmdir", parents);
}

/** For a stack that has no ledger and no operation under way: removes what one that was killed has left. */
export function removeAbandonedWork(name: string, backend: string): void {
  const parent = workFolder({ name, id: "" });
  for (const id of fs.existsSync(parent) ? fs.readdirSync(parent) : []) {
    const stack = { name, id };
    const isOwn =
      fs.existsSync(ownerFile(stack)) && fs.readFileSync(ownerFile(stack), "utf8") === ownerText(stack, backend);
    // With a kit, it has been at work, and the state has been lost since.
    if (isOwn && !hasKit(stack)) removeWorkFolder(stack);
  }
}

/** The scripts leave this file once a site is known to hold nothing of the stack's. */
export function cleanMark(stack: StackIdentity, site: Site): string {
  return path.join(workFolder(stack), `clean.${site.id}`);
}

export function isKnownClean(stack: StackIdentity, site: Site): boolean {
  return existsSync(cleanMark(stack, site));
}

/** The stacks that are up from this machine, or those of one name. It takes no Pulumi to learn. */
export function stacksWithWork(name?: string): StackIdentity[] {
  const namesIn = (folder: string): string[] => unlessGone(() => fs.readdirSync(folder)) ?? [];
  const names = name === undefined ? namesIn(path.join(homedir(), ".muster")) : [name];
  return names.flatMap((each) => namesIn(workFolder({ name: each, id: "" })).map((id) => ({ name: each, id })));
}
