import { spawnSync } from "node:child_process";
import * as fs from "node:fs";
import * as path from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { UserError } from "../../config/user-error";
import { call, succeeded } from "../../host/call";
import { stepProgram } from "../../host/kit";
import { controllerSite, workFolder, type StackIdentity } from "../../host/site";
import { isRunning } from "../../toolchain/internals/locks";
import type { DaemonJob, Orders, Project } from "../jobs";
import { exclusively } from "../state/lock";
import { isOnErrand, readNote, writeNote } from "./notes";

export function daemonPid(stack: StackIdentity): number | undefined {
  const pid = readNote(stack, "process")?.pid;
  return pid !== undefined && isRunning(pid, "daemon") ? pid : undefined;
}

/** What it needs of this process's environment, and would not inherit, to reach the stack's backend. */
function backendVariables(): Record<string, string | undefined> {
  if (process.env.muster_own_backend) return {};
  const isOfBackend = (name: string): boolean => /^PULUMI_(?!CONFIG$|COMMAND_|DEBUG_)/.test(name);
  return Object.fromEntries(Object.entries(process.env).filter(([name]) => isOfBackend(name)));
}

/** Starts it detached, in place of the last one, or with `unlessRunning` only if there is none. Destroy stops it like any process of the stack's. */
export function startDaemon(job: DaemonJob, { unlessRunning = false } = {}): Promise<void> {
  const { stack, listen, orders } = job;
  return exclusively(path.join(workFolder(stack), "daemon"), async () => {
    if (unlessRunning && daemonPid(stack)) return;
    writeNote(stack, "process");
    const settings = { program: [...stepProgram(), "daemon"], listens: listen !== undefined };
    const text = JSON.stringify({ ...job, variables: backendVariables() } satisfies DaemonJob);
    succeeded(await call(controllerSite(stack), "start_daemon", { ...settings, job: text }));
    // One that only copies results cannot be refused anything, and a second of those does no harm.
    if (listen ?? orders ?? unlessRunning) await awaitStart(stack);
  });
}

async function awaitStart(stack: StackIdentity): Promise<void> {
  const output = path.join(workFolder(stack), "daemon.out");
  for (let tries = 0; !readNote(stack, "process"); tries++) {
    await sleep(30);
    const said = fs.existsSync(output) ? fs.readFileSync(output, "utf8") : "";
    if (said || tries > 1000) throw new UserError(`The daemon did not start:\n${said || `see ${output}`}`);
  }
}

/** The step that gives it its orders. */
export async function instruct(job: DaemonJob & { readonly orders: Orders }): Promise<void> {
  const { run, recovery, queue, endsDown, checkpoint, project } = job.orders;
  writeNote(job.stack, "duties", { run, recovers: recovery !== undefined, endsDown, checkpoint: checkpoint?.path });
  // Only now is the launch in the stack's state.
  writeNote(job.stack, "recovering");
  const ticket = readNote(job.stack, "ticket");
  const isQueued = ticket && queue && readNote(job.stack, "watch")?.run.id !== run;
  writeNote(job.stack, "ticket", isQueued ? { ...ticket, run } : undefined);
  if (isQueued) writeNote(job.stack, "ending");
  if (isOnErrand()) return startDaemon(job, { unlessRunning: true });
  await startDaemon(job);
  if (project && (recovery ?? queue ?? endsDown)) assertOpens(project);
}

/** A passphrase that was typed at a prompt is one that the daemon does not have. */
function assertOpens({ folder, stack }: Project): void {
  const args = ["stack", "export", "--show-secrets", "--non-interactive", "--stack", stack];
  const { status, stderr, error } = spawnSync("pulumi", args, {
    cwd: folder,
    encoding: "utf8",
    stdio: ["ignore", "ignore", "pipe"],
  });
  if (status !== 0)
    throw new UserError(
      `The run has been started or queued, but the daemon could not run pulumi on this stack with no prompt, as run.on_lost_host, run.on_end and run.queue need:\n${error?.message ?? stderr.trim()}\nMend that, and run up again.`,
    );
}
