import { spawn } from "node:child_process";
import { once } from "node:events";
import * as fs from "node:fs";
import { homedir } from "node:os";
import * as path from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { UserError } from "../../config/user-error";
import { call } from "../../host/call";
import { stepProgram } from "../../host/kit";
import { operatorFile } from "../../host/listener-client";
import { exclusively } from "../../host/lock";
import { identityOf, isAlive } from "../../host/process-identity";
import { runProgramSync, succeeded } from "../../host/program";
import { CONTROLLER, controllerSite, workFolder, type StackIdentity } from "../../host/site";
import { environmentWithout } from "../../host/transport";
import type { DaemonJob, ListenJob, Orders, Project } from "../../store/jobs";
import { currentRequest } from "../../store/request";
import { updateRunState } from "../../store/state-file";
import { hasKit } from "../../store/work-folder";
import { advance, daemonPid, isDaemonsOperation, transition } from "../hosts/advance";

/** What it needs of this process's environment, and would not inherit, to reach the stack's backend. */
function backendVariables(): NodeJS.ProcessEnv {
  if (currentRequest().command?.hasOwnBackend) return {};
  const isOfBackend = (name: string): boolean => /^PULUMI_(?!CONFIG$|COMMAND_|DEBUG_)/.test(name);
  return Object.fromEntries(Object.entries(process.env).filter(([name]) => isOfBackend(name)));
}

/** Starts it detached, in place of the last one, or with `unlessRunning` only if there is none. Destroy stops it like any process of the stack's. */
export function startDaemon(job: DaemonJob, { unlessRunning = false } = {}): Promise<void> {
  const { stack, listen } = job;
  const work = workFolder(stack);
  return exclusively(path.join(work, "daemon"), async () => {
    if (unlessRunning && daemonPid(stack)) return;
    await stopDaemon(stack);
    // This also stops the helpers of an earlier release, whose mark the new daemon has too.
    updateRunState(stack, (state) => ({ state }));
    if (listen) fs.rmSync(operatorFile(workFolder(stack)), { force: true });
    if (!hasKit(stack)) succeeded(await call(controllerSite(stack), "open_site", {}));
    const outputFile = path.join(work, "daemon.out");
    const output = fs.openSync(outputFile, "w");
    const [program, ...args] = stepProgram();
    const env = {
      ...environmentWithout(/^(PULUMI_|muster_|MUSTER_GUEST$)/),
      MUSTER_OWNER: `${CONTROLLER}/${stack.id}/daemon/`,
    };
    const child = spawn(program, [...args, "daemon"], {
      cwd: homedir(),
      env,
      detached: true,
      stdio: ["pipe", output, output],
    });
    fs.closeSync(output);
    await once(child, "spawn");
    const identity = identityOf(child.pid ?? 0) ?? "";
    transition(stack, () => ({ kind: "daemon started", process: identity }));
    // The job may hold secrets, so it goes on a pipe.
    const text = JSON.stringify({ ...job, variables: backendVariables() } satisfies DaemonJob);
    await new Promise<void>((done) => child.stdin?.on("error", () => done()).end(text, done));
    child.unref();
    // Only a port can be refused.
    while (listen && !fs.existsSync(operatorFile(workFolder(stack)))) {
      if (!isAlive(identity))
        throw new UserError(`The daemon did not start:\n${fs.readFileSync(outputFile, "utf8").trim()}`);
      await sleep(30);
    }
  });
}

/** With its copies. An operation that it has begun goes on. */
export async function stopDaemon(stack: StackIdentity): Promise<void> {
  for (let pid; (pid = daemonPid(stack));) {
    try {
      process.kill(-pid, "SIGKILL");
    } catch {
      // It has just ended.
    }
    await sleep(5);
  }
}

export async function startListener(listen: ListenJob): Promise<string> {
  await startDaemon({ stack: listen.stack, listen });
  return `Listening on port ${listen.port}.`;
}

/** The step that gives it its orders. */
export async function instruct(job: DaemonJob & { readonly orders: Orders }): Promise<void> {
  const { run, recovery, queue, endsDown, checkpoint, project } = job.orders;
  const policy = { run, recovers: recovery !== undefined, endsDown, checkpoint: checkpoint?.path };
  await advance(job.stack, {
    kind: "instructed",
    policy,
    queues: queue !== undefined,
    login: job.orders.places?.cluster?.site,
  });
  await startDaemon(job, { unlessRunning: isDaemonsOperation() && !currentRequest().daemon?.place });
  if (project && !isDaemonsOperation() && (recovery ?? queue ?? endsDown)) assertOpens(project);
}

/** A passphrase that was typed at a prompt is one that the daemon does not have. */
function assertOpens({ folder, stack }: Project): void {
  const args = ["stack", "export", "--show-secrets", "--non-interactive", "--stack", stack];
  const { status, stderr } = runProgramSync("pulumi", args, { cwd: folder });
  if (status !== 0)
    throw new UserError(
      `The run has been started or queued, but the daemon could not run pulumi on this stack with no prompt, as run.on_lost_host, run.on_end and run.queue need:\n${stderr}\nMend that, and run up again.`,
    );
}
