import { spawn } from "node:child_process";
import { once } from "node:events";
import * as fs from "node:fs";
import * as path from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { messageOf, UserError } from "../config/user-error";
import { onMarked, stepProgram } from "../host/kit";
import { runProgram, succeeded } from "../host/program";
import { COMPILED } from "../host/shell";
import { workFolder, type StackIdentity } from "../host/site";
import { environmentWithout } from "../host/transport";
import { reasonIn } from "../plan/refusals";
import { DAEMON_MARKER, isBeingChanged, markOfOperation, noteMachines } from "../run/hosts/advance";
import type { OperationAction, OperationResult } from "../run/lifecycle/events";
import type { CleaningJob } from "../run/steps/deletes";
import type { Project } from "../store/jobs";
import { StackRecord } from "../store/record";
import { requestVariable, type DaemonRequest, type Request } from "../store/request";
import { logEvent, readRunState } from "../store/state-file";
import { nameIn, type Deployment, type StoredResource } from "../toolchain/internals/deployment";
import { IS_LOCKED } from "../toolchain/internals/locks";

// The daemon's operations, by way of whichever of `muster` and `pulumi` the user has used.

/** The Cluster and all that is inside it. A pattern would also match a second Cluster whose name begins with this one's. */
export function urnsOfCluster(cluster: string, resources: readonly StoredResource[]): string[] {
  const urns = new Set<string>();
  // The state has each parent ahead of its children.
  for (const { urn, type, parent = "" } of resources)
    if (urns.has(parent) || (type === "muster:index:Cluster" && nameIn(urn) === cluster)) urns.add(urn);
  return [...urns];
}

const targeting = (urns: readonly string[]): string[] => urns.flatMap((urn) => ["--target", urn]);

/** The user's variables, without the mark by which whatever it starts on this machine would be stopped with the daemon. */
const usersVariables = (): NodeJS.ProcessEnv => environmentWithout(/^MUSTER_OWNER$/);

interface Invocation {
  readonly command: readonly [string, ...string[]];
  readonly cwd?: string;
  readonly request?: Request;
  readonly input?: string;
}

export class Operations {
  private wasLocked = false;

  constructor(
    private readonly stack: StackIdentity,
    private readonly variables: NodeJS.ProcessEnv = {},
  ) {}

  /** One outlives a daemon that is killed. */
  async outwaitEarlier(): Promise<void> {
    const isUnderWay = (): boolean => onMarked(DAEMON_MARKER, markOfOperation(this.stack), "has_marked ''");
    while (readRunState(this.stack).operation && isUnderWay()) await sleep(500);
  }

  async perform(action: OperationAction): Promise<OperationResult> {
    try {
      const result = await this.run(await this.invocationOf(action));
      const project = "target" in action ? action.target.project : undefined;
      if (action.kind === "ask clouds" && project && result.kind === "done")
        await noteMachines(new StackRecord(action.target.cluster, await this.resourcesOf(project)));
      if (result.kind !== "failed") return result;
      return (await this.isLockedOut(result.said))
        ? { kind: "held" }
        : { ...result, isRefusal: Boolean(project && reasonIn(result.said)) };
    } catch (error) {
      return { kind: "failed", said: messageOf(error) };
    }
  }

  private async invocationOf(action: OperationAction): Promise<Invocation> {
    const { stack } = this;
    if (action.kind === "clean") {
      const job: CleaningJob = { stack, site: action.site, results: action.results };
      return { command: [...stepProgram(), "clean"], input: JSON.stringify(job) };
    }
    const { cluster, project } = action.target;
    const request = { daemon: this.requestOf(action) };
    if (!project) {
      const words = {
        recover: ["recover"],
        start: ["recover"],
        "end VMs": ["recover"],
        down: ["down", "--yes"],
        "ask clouds": ["ask-clouds"],
        unlock: [],
      };
      return {
        command: [process.execPath, path.join(COMPILED, "cli/main.js"), ...words[action.kind], "--stack", stack.name],
        request,
      };
    }
    const pulumi = (...words: string[]): Invocation => ({
      command: ["pulumi", ...words, "--yes", "--non-interactive", "--stack", project.stack],
      cwd: project.folder,
      request,
    });
    if (action.kind === "unlock") return pulumi("cancel");
    if (action.kind === "ask clouds")
      return pulumi("refresh", "--skip-preview", "--target", `**:Instance::${cluster}-**`);
    if (action.kind === "down") {
      const urns = urnsOfCluster(cluster, await this.resourcesOf(project));
      // With no target, Pulumi would destroy all the rest.
      if (urns.length === 0) throw new UserError("Pulumi's stack has no such cluster.");
      return pulumi("destroy", "--skip-preview", "--continue-on-error", ...targeting(urns));
    }
    // It makes resources that have no URN yet.
    const ends = [`::${cluster}`, `$**::${cluster}`, `$**::${cluster}-**`];
    return pulumi("up", "--skip-preview", ...targeting(ends.map((end) => `**muster:index:Cluster${end}`)));
  }

  /** Only an `up` has one. */
  private requestOf(action: OperationAction): DaemonRequest | undefined {
    if (action.kind === "end VMs")
      return { cluster: action.target.cluster, silent: [], endedSites: [], onlyEndsVms: true };
    if (action.kind !== "recover" && action.kind !== "start") return undefined;
    const { target, silent, place } = action;
    if (action.kind === "start") return { cluster: target.cluster, silent, place, endedSites: [] };
    const ended = readRunState(this.stack).launched?.sites.filter(({ name }) => action.ended.includes(name)) ?? [];
    return { cluster: target.cluster, silent, place, move: action.move, endedSites: ended.map(({ id }) => id) };
  }

  private async resourcesOf({ folder, stack }: Project): Promise<readonly StoredResource[]> {
    const options = { cwd: folder, env: { ...usersVariables(), ...this.variables } };
    const { stdout } = succeeded(
      await runProgram("pulumi", ["stack", "export", "--non-interactive", "--stack", stack], options),
    );
    return (JSON.parse(stdout) as { deployment: Deployment }).deployment.resources ?? [];
  }

  private async run({ command: [program, ...args], cwd, request = {}, input }: Invocation): Promise<OperationResult> {
    const { stack } = this;
    // It has a session and a file of its own, since a destroy stops the daemon before it is done.
    const output = fs.openSync(path.join(workFolder(stack), "daemon-operation.out"), "w+");
    const mark = { [DAEMON_MARKER]: `${markOfOperation(stack)}/` };
    const env = { ...usersVariables(), ...this.variables, ...requestVariable(request), ...mark };
    const child = spawn(program, args, { cwd, env, detached: true, stdio: ["pipe", output, output] });
    child.stdin?.on("error", () => undefined).end(input);
    const [status] = (await once(child, "exit").catch((error: unknown) => [error])) as unknown[];
    const { size } = fs.fstatSync(output);
    const said = Buffer.alloc(Math.min(4000, size));
    fs.readSync(output, said, { position: size - said.length });
    fs.closeSync(output);
    if (status !== 0 && isBeingChanged(stack)) return { kind: "held" };
    this.wasLocked &&= status !== 0;
    return status === 0
      ? { kind: "done" }
      : { kind: "failed", said: said.toString().trim() || `it ended with ${String(status)}` };
  }

  /** By another operation of Pulumi's. */
  private async isLockedOut(said: string): Promise<boolean> {
    const isLocked = IS_LOCKED.test(said);
    if (isLocked && !this.wasLocked)
      logEvent(
        this.stack,
        "Another operation has the stack's lock, and the daemon waits for it. If that one was killed, run pulumi cancel.",
      );
    this.wasLocked = isLocked;
    if (isLocked) await sleep(2000);
    return isLocked;
  }
}
