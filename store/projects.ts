import * as fs from "node:fs";
import * as path from "node:path";
import writeFileAtomic from "write-file-atomic";
import { workFolder, type StackIdentity } from "../host/site";

// Under plain `pulumi`, a stack's work folder says where its project is, so that the command finds it by name.

export interface NotedProject {
  readonly folder: string;
  /** As `pulumi --stack` takes it. */
  readonly stack: string;
  readonly backend?: string;
  /** The project's name. Its program may lie outside it, and `folder` is then the program's. */
  readonly name?: string;
}

const fileOf = (stack: StackIdentity): string => path.join(workFolder(stack), "project");

export function noteProject(identity: StackIdentity, stack: string, name?: string): void {
  // A backend's address may hold a password or a token.
  const backend = [process.env.PULUMI_BACKEND_URL].find((url) => url && !/[@?]/.test(url));
  fs.mkdirSync(workFolder(identity), { recursive: true, mode: 0o700 });
  writeFileAtomic.sync(
    fileOf(identity),
    JSON.stringify({ folder: process.cwd(), stack, backend, name } satisfies NotedProject),
  );
}

export function notedProject(identity: StackIdentity): NotedProject | undefined {
  const file = fileOf(identity);
  return fs.existsSync(file) ? (JSON.parse(fs.readFileSync(file, "utf8")) as NotedProject) : undefined;
}

/** The projects that have a stack of this name up from this machine, and are still where they were. */
export function notedProjects(name: string): NotedProject[] {
  const parent = workFolder({ name, id: "" });
  const files = (fs.existsSync(parent) ? fs.readdirSync(parent) : []).map((id) => fileOf({ name, id }));
  const texts = files.filter((file) => fs.existsSync(file)).map((file) => fs.readFileSync(file, "utf8"));
  return [...new Set(texts)]
    .map((text) => JSON.parse(text) as NotedProject)
    .filter(({ folder }) => fs.existsSync(folder));
}
