import { spawn, type ChildProcess } from "node:child_process";
import { once } from "node:events";
import { mkdirSync } from "node:fs";
import * as path from "node:path";
import pLimit from "p-limit";
import writeFileAtomic from "write-file-atomic";
import { UserError } from "../config/problems";
import { assignments, script, workerKit, type Settings } from "./shell";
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

function controllerKit(): string {
  return `${script("deadline", "controller/reach", "controller/undo", "controller/collect", "controller/progress", "controller/steps", "controller/machine")}\n${assignments({ worker_kit: workerKit() })}`;
}

/** Puts the scripts where the stack's Commands find them, so that no Command's inputs point into this package. */
export function installKit(work: string, variables: Settings): void {
  mkdirSync(work, { recursive: true, mode: 0o700 });
  writeFileAtomic.sync(
    path.join(work, "controller.sh"),
    `${controllerKit()}\n${assignments(variables)}\n[[ $1 != apply ]] || begin_step\n`,
    {
      fsync: false,
    },
  );
  writeFileAtomic.sync(path.join(work, "rsync-shell.sh"), script("controller/rsync-shell"), { fsync: false });
}

/** Runs one line of steps.sh against a site. `locals` are variables for that line. */
export async function runStep(
  site: Site,
  line: string,
  { settings = {}, sink }: CallOptions = {},
  locals: Settings = {},
): Promise<Reply> {
  const child = spawn("bash", ["-s"]);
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
  return runStep(site, `connect && call ${seconds} ${name}`, options);
}

/** Runs a line of attach.sh against a site, on the user's terminal unless its output is `piped`. */
export function attach(site: Site, line: string, piped = false): ChildProcess {
  const text = `${script("controller/reach", "controller/attach")}\n${siteCommand(site)}\n${line}`;
  return spawn("bash", ["-c", text], { stdio: piped ? ["ignore", "pipe", "pipe"] : "inherit" });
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
