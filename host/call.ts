import { spawn, type ChildProcess } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdirSync, statSync } from "node:fs";
import * as path from "node:path";
import pLimit from "p-limit";
import writeFileAtomic from "write-file-atomic";
import { UserError } from "../config/problems";
import { digest } from "../plan/names";
import { cacheFolder } from "./folders";
import { assignments, PACKAGE_ROOT, script, SCRIPTS, workerKit, type Settings } from "./shell";
import { siteCommand, type Site } from "./site";

export interface Reply {
  readonly status: number;
  readonly stdout: string;
  readonly stderr: string;
}

export interface CallOptions {
  readonly settings?: Settings;
  /** Takes the output as it comes, in place of the reply. */
  readonly sink?: NodeJS.WritableStream;
}

const CONTROLLER_SCRIPTS = ["reach", "undo", "progress", "copy", "steps", "machine"].map(
  (name) => `controller/${name}`,
);

// Where no shell is above it, bash takes Node's socket on its input for a remote login, and would read ~/.bashrc.
const BASH_FLAGS = ["--norc", "-c"];

let kitFile: string | undefined;

/** The worker scripts are only passed on, so bash gets their file and not their text. */
function controllerKit(): string {
  if (!kitFile || !existsSync(kitFile)) {
    const text = `${workerKit()}\n`;
    kitFile = path.join(cacheFolder(), "kits", digest(text));
    mkdirSync(path.dirname(kitFile), { recursive: true });
    // A full disk may have cut it short.
    if (statSync(kitFile, { throwIfNoEntry: false })?.size !== Buffer.byteLength(text))
      writeFileAtomic.sync(kitFile, text);
  }
  const paths = { worker_kit: kitFile, scripts: path.join(SCRIPTS, "controller"), node_program: process.execPath };
  return `${script("deadline", ...CONTROLLER_SCRIPTS)}\n${assignments(paths)}`;
}

/** Puts the scripts where the stack's Commands find them, so that no Command's inputs point into this package. */
export function installKit(work: string, variables: Settings): void {
  const text = `${controllerKit()}\n${assignments({ ...variables, node: stepProgram() })}\nbegin_step\n`;
  installStep(work);
  writeFileAtomic.sync(path.join(work, "controller.sh"), text, { fsync: false });
}

/** Tells deletes where muster is, for the copying of results. */
export function installStep(work: string): void {
  mkdirSync(work, { recursive: true, mode: 0o700 });
  writeFileAtomic.sync(path.join(work, "step.sh"), assignments({ node: stepProgram() }), { fsync: false });
}

/** Plain `pulumi` in a checkout runs the TypeScript itself, and its steps must be the same code. */
function stepProgram(): string[] {
  const loader = __filename.endsWith(".ts") ? ["--require", require.resolve("tsx/cjs", { paths: [PACKAGE_ROOT] })] : [];
  return [process.execPath, ...loader, require.resolve("../controller/step")];
}

/** Runs one line of steps.sh against a site. `locals` are variables for that line. */
export async function runStep(
  site: Site,
  line: string,
  { settings = {}, sink }: CallOptions = {},
  locals: Settings = {},
): Promise<Reply> {
  const child = spawn("bash", [...BASH_FLAGS, 'eval "$(cat)"']);
  const [stdout, stderr]: [Buffer[], Buffer[]] = [[], []];
  if (sink) child.stdout.pipe(sink);
  else child.stdout.on("data", (chunk: Buffer) => stdout.push(chunk));
  child.stderr.on("data", (chunk: Buffer) => stderr.push(chunk));
  const variables = assignments({
    ...locals,
    caller_pid: process.pid,
    name: site.name,
    settings: assignments({ name: site.name, ...settings }),
  });
  // A shell that is killed before it has read its input says so by its status.
  child.stdin.on("error", () => undefined);
  child.stdin.end(`${controllerKit()}\n${siteCommand(site)}\n${variables}\n{ ${line}; } </dev/null`);
  const [status] = (await once(child, "close")) as [number | null];
  return {
    status: status ?? 1,
    stdout: Buffer.concat(stdout).toString(),
    stderr: Buffer.concat(stderr).toString().trim(),
  };
}

/** Runs a function of the worker scripts on a site. */
export function call(site: Site, name: string, seconds: number, options?: CallOptions): Promise<Reply> {
  return runStep(site, `call ${seconds} ${name}`, options);
}

/** Runs a line of attach.sh against a site, on the user's terminal unless its output is `piped`. */
export function attach(site: Site, line: string, piped = false): ChildProcess {
  const text = `${script("controller/reach", "controller/attach")}\n${siteCommand(site)}\n${line}`;
  return spawn("bash", [...BASH_FLAGS, text], { stdio: piped ? ["ignore", "pipe", "pipe"] : "inherit" });
}

/** The reply's output. */
export function succeeded(reply: Reply): string {
  if (reply.status !== 0)
    throw new UserError(reply.stderr || `a step on a host failed with exit status ${reply.status}`);
  return reply.stdout;
}

const AT_ONCE = 32;

export function inParallel<Item, Result>(
  items: readonly Item[],
  work: (item: Item) => Promise<Result>,
): Promise<Result[]> {
  const limit = pLimit(AT_ONCE);
  return Promise.all(items.map((item) => limit(work, item)));
}
