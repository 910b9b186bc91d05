import { execFile } from "node:child_process";
import * as path from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";
import { messageOf } from "../../config/user-error";
import { COMPILED } from "../../host/shell";
import type { Site, StackIdentity } from "../../host/site";
import { slug } from "../../plan/names";
import { nameIn, type Deployment, type StoredResource } from "../../toolchain/internals/deployment";
import { IS_LOCKED } from "../../toolchain/internals/locks";
import type { Orders, Project } from "../jobs";
import { StackRecord } from "../state/record";
import { runErrand, usersVariables, type Errand, type Result } from "./errand";
import { tell, writeNote } from "./notes";

/** What the program is told in a recovery. It takes the rest from the orders in its state. */
export interface Summons {
  readonly cluster: string;
  readonly silent: readonly string[];
  /** When the lost hosts' time ran out, in milliseconds. */
  readonly dueAt: number;
}

export function summonsFor(cluster: string): Summons | undefined {
  const summons = JSON.parse(process.env.muster_summons ?? "null") as Summons | null;
  return summons?.cluster === cluster ? summons : undefined;
}

export function noteMachines({ ledger, machines }: StackRecord): void {
  const states = [...machines].map(([name, { state }]) => [name, state] as const);
  if (ledger) writeNote(ledger.stack, "machines", Object.fromEntries(states));
}

type Target = Pick<Orders, "cluster" | "project">;

/** The Cluster and all that is inside it. A pattern would also match a second Cluster whose name begins with this one's. */
export function urnsOfCluster(cluster: string, resources: readonly StoredResource[]): string[] {
  const urns = new Set<string>();
  // The state has each parent ahead of its children.
  for (const { urn, type, parent = "" } of resources)
    if (urns.has(parent) || (type === "muster:index:Cluster" && nameIn(urn) === cluster)) urns.add(urn);
  return [...urns];
}

const targeting = (urns: readonly string[]): string[] => urns.flatMap((urn) => ["--target", urn]);

/** The daemon's `up` and `down`, by way of whichever of `muster` and `pulumi` the user has used. */
export class Operations {
  private isLocked = false;

  constructor(
    private readonly stack: StackIdentity,
    private readonly variables: NodeJS.ProcessEnv = {},
  ) {}

  /** The `ended` sites are VMs that others are to replace under their names. */
  up(
    target: Target,
    { silent, dueAt }: Omit<Summons, "cluster">,
    before: () => void,
    ended: readonly Site[] = [],
  ): Promise<Result> {
    const summons: Summons = { cluster: target.cluster, silent, dueAt };
    const env = {
      muster_summons: JSON.stringify(summons),
      muster_silent: [...silent.map(slug), ...ended.map(({ id }) => id)].join(" "),
    };
    // It makes resources that have no URN yet.
    const patterns = [`::${target.cluster}`, `$**::${target.cluster}`, `$**::${target.cluster}-**`].map(
      (end) => `**muster:index:Cluster${end}`,
    );
    return this.run(target, ["recover"], ["up", ...targeting(patterns)], { env, before });
  }

  async down(target: Target, before: () => void): Promise<Result> {
    let urns: string[];
    try {
      urns = target.project ? urnsOfCluster(target.cluster, await this.resourcesOf(target.project)) : [];
    } catch (error) {
      return { kind: "failed", said: messageOf(error) };
    }
    // With no target, Pulumi would destroy all the rest.
    if (target.project && urns.length === 0) return { kind: "failed", said: "Pulumi's stack has no such cluster." };
    return this.run(target, ["down", "--yes"], ["destroy", "--continue-on-error", ...targeting(urns)], {
      yieldsTo: ["change", "watch"],
      before,
    });
  }

  /** Once it is done, the note on the machines is fresh. */
  async askClouds(target: Target): Promise<Result> {
    const { cluster, project } = target;
    const result = await this.run(target, ["ask-clouds"], ["refresh", "--target", `**:Instance::${cluster}-**`], {});
    if (project && result.kind === "done") noteMachines(new StackRecord(cluster, await this.resourcesOf(project)));
    return result;
  }

  private async resourcesOf({ folder, stack }: Project): Promise<readonly StoredResource[]> {
    const { stdout } = await promisify(execFile)("pulumi", ["stack", "export", "--non-interactive", "--stack", stack], {
      cwd: folder,
      env: { ...usersVariables(), ...this.variables },
      maxBuffer: Infinity,
    });
    return (JSON.parse(stdout) as { deployment: Deployment }).deployment.resources ?? [];
  }

  /** The muster command clears its own backend's dead locks. */
  async unlock({ project }: Target): Promise<void> {
    if (!project) return;
    const command = ["pulumi", "cancel", "--yes", "--stack", project.stack] as const;
    await runErrand(this.stack, { what: "cleaning", command, cwd: project.folder, env: this.variables });
  }

  private async run({ project }: Target, own: string[], plain: string[], more: Partial<Errand>): Promise<Result> {
    const command: Errand["command"] = project
      ? ["pulumi", ...plain, "--yes", "--skip-preview", "--non-interactive", "--stack", project.stack]
      : [process.execPath, path.join(COMPILED, "cli/main.js"), ...own, "--stack", this.stack.name];
    const env = { ...this.variables, ...more.env };
    const result = await runErrand(this.stack, { ...more, what: "pulumi", command, cwd: project?.folder, env });
    const wasLocked = this.isLocked;
    this.isLocked = result.kind === "failed" && IS_LOCKED.test(result.said);
    if (!this.isLocked) return result;
    if (!wasLocked)
      tell(
        this.stack,
        "Another operation has the stack's lock, and the daemon waits for it. If that one was killed, run pulumi cancel.",
      );
    await sleep(2000);
    return { kind: "held" };
  }
}
