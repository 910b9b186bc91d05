import { spawn, type ChildProcess, type StdioOptions } from "node:child_process";
import { once } from "node:events";
import * as fs from "node:fs";
import { tmpdir } from "node:os";
import * as path from "node:path";
import { text } from "node:stream/consumers";
import { audience, commandFor } from "../../config/advice";
import { UserError } from "../../config/user-error";
import { runProgramSync, type Ending, type ProgramOptions } from "../../host/program";
import type { Site } from "../../host/site";
import { groupBy } from "../../plan/collections";
import { lockOutDaemon } from "../../run/hosts/advance";
import { cloudOf, unrecordedMachines } from "../../sources/cloud/interrupted";
import { unpackStacks } from "../../store/migrations/packed-state";
import type { NotedProject } from "../../store/projects";
import { clustersIn, StackRecord } from "../../store/record";
import { requestVariable, type Request } from "../../store/request";
import { readSpared } from "../../store/spared-file";
import { stackFile } from "../../store/stack-config";
import { installCloudPlugins } from "../../toolchain/cloud-plugins";
import { reveal, type Deployment } from "../../toolchain/internals/deployment";
import { withEventLog, type Events } from "../../toolchain/internals/event-log";
import {
  checkpointOf,
  chosenBackend,
  createOwnStack,
  locksOf,
  mendBackend,
  ownBackend,
  ownStacks,
  PLAIN_FILES,
  stateFolder,
} from "../../toolchain/internals/own-backend";
import { findToolchain, NO_DOWNLOADS, nodeOnPath, type Toolchain } from "../../toolchain/settings";
import { withEarlyServer } from "./early-server";
import { engineMark } from "./leftovers";
import { generateProject, passphrase } from "./project";
import { recover, refreshOf } from "./recovery";

// Steps mostly wait on hosts, and Pulumi's default is 4 for each core.
const PARALLEL = 32;

/** Without its organization and project. */
export function shortName(stack: string): string {
  return stack.slice(stack.lastIndexOf("/") + 1);
}

/** A stack of a project of the user's, which the command looks at and never changes. */
export interface PlainStack extends NotedProject {
  /** The name of its `Cluster`. */
  readonly cluster?: string;
}

/** One stack of a Pulumi project. The command's own is generated, so that nothing is written beside the user's files. */
export class Workspace {
  /** False if the user has chosen a backend. */
  readonly hasOwnBackend: boolean;

  private constructor(
    readonly stack: string,
    private readonly toolchain: Toolchain,
    private readonly project: string,
    private readonly env: NodeJS.ProcessEnv,
    readonly plain?: PlainStack,
  ) {
    this.hasOwnBackend = !plain && !chosenBackend();
  }

  static async ofProject(plain: PlainStack): Promise<Workspace> {
    const env = { ...process.env, ...NO_DOWNLOADS, PULUMI_BACKEND_URL: plain.backend ?? chosenBackend() };
    return new Workspace(shortName(plain.stack), await findToolchain(), plain.folder, env, plain);
  }

  static async open(stack: string): Promise<Workspace> {
    const toolchain = await findToolchain();
    fs.mkdirSync(stateFolder(), { recursive: true, mode: 0o700 });
    const env = {
      ...process.env,
      ...NO_DOWNLOADS,
      ...nodeOnPath(),
      PULUMI_BACKEND_URL: chosenBackend() ?? ownBackend(),
      ...(!chosenBackend() && PLAIN_FILES),
      ...passphrase(),
    };
    const workspace = new Workspace(stack, toolchain, generateProject(toolchain, "index.js"), env);
    if (!chosenBackend()) unpackStacks((packed) => workspace.exported(packed));
    return workspace;
  }

  listed(): { name: string; current: boolean }[] {
    return JSON.parse(this.capture(["stack", "ls", "--json"])) as { name: string; current: boolean }[];
  }

  stacks(): string[] {
    if (this.plain) return [this.stack];
    return this.hasOwnBackend ? ownStacks() : this.listed().map(({ name }) => name);
  }

  exists(stack = this.stack): boolean {
    return this.stacks().includes(stack);
  }

  clusters(): string[] {
    return clustersIn(this.deployment(this.stack).resources ?? []);
  }

  /** An operation is under way. Only muster's own backend tells. */
  isBusy(stack = this.stack): boolean {
    return this.hasOwnBackend && locksOf(stack).some(({ isStale }) => !isStale);
  }

  installPlugins(clouds: readonly string[]): void {
    installCloudPlugins(this.toolchain.engine, clouds, (this.exists() && this.deployment(this.stack).resources) || []);
  }

  create(): void {
    if (!this.hasOwnBackend) this.capture(["stack", "init", "--no-select", this.stack]);
    else createOwnStack(this.stack);
  }

  /** It has nothing, and no operation is at work on it or has been cut short. */
  isEmpty(): boolean {
    const { resources = [], pending_operations: pending = [] } = this.deployment(this.stack);
    return resources.length + pending.length === 0 && !this.isBusy();
  }

  remove(): void {
    this.capture(["stack", "rm", "--yes", "--preserve-config", this.stack]);
  }

  /** What the stack's state says, with its secrets left encrypted. */
  recall(stack = this.stack): StackRecord {
    if (!this.exists(stack)) return new StackRecord(this.cluster, []);
    return new StackRecord(
      this.cluster,
      this.deployment(stack).resources?.filter((resource) => !resource.delete) ?? [],
    );
  }

  /** What the run was given of the file's variables. This shell's may be others by now. */
  secretsOfRun(): readonly string[] {
    return this.recall().launchSecrets ?? this.revealed().launchSecrets ?? [];
  }

  /** As `recall`, with its secrets open. */
  revealed(stack = this.stack): StackRecord {
    const { resources = [] } = reveal(this.exported(stack, "--show-secrets")) as Deployment;
    return new StackRecord(this.cluster, resources);
  }

  /** Does the user's work with the daemon locked out, and whatever operation it had begun ended. */
  async aheadOfDaemon<T>(work: () => Promise<T>, stack = this.recall().ledger?.stack): Promise<T> {
    const hold = await lockOutDaemon(stack, "change");
    // On muster's own backend, the next operation clears a dead lock.
    if (hold.hasCutPulumi && !this.hasOwnBackend)
      this.run(["cancel", "--yes", "--stack", this.plain?.stack ?? this.stack]);
    return work().finally(hold.release);
  }

  private get cluster(): string {
    return this.plain?.cluster ?? "cluster";
  }

  private deployment(stack: string): Deployment {
    return this.hasOwnBackend ? checkpointOf(stack).read() : this.exported(stack);
  }

  private exported(stack: string, ...flags: string[]): Deployment {
    const { deployment } = JSON.parse(
      this.capture(["stack", "export", ...flags, "--stack", this.plain?.stack ?? stack]),
    ) as {
      deployment?: Deployment;
    };
    return deployment ?? {};
  }

  get flags(): string[] {
    return [
      "--stack",
      this.stack,
      "--config-file",
      stackFile(this.stack),
      "--parallel",
      String(PARALLEL),
      "--suppress-outputs",
    ];
  }

  /** Previews another program of this package in the stack's name. */
  previewProgram(program: string, env: NodeJS.ProcessEnv): Ending {
    const cwd = generateProject(this.toolchain, program);
    return this.run(["preview", ...this.flags], undefined, { cwd, env: { ...this.env, ...env } });
  }

  /** As `previewProgram`, with the stack's config and no part of its state. The stack need not exist. */
  async previewAside(program: string, more: NodeJS.ProcessEnv): Promise<Events> {
    const cwd = fs.mkdtempSync(path.join(tmpdir(), "muster-aside-"));
    try {
      fs.copyFileSync(
        path.join(generateProject(this.toolchain, program), "Pulumi.yaml"),
        path.join(cwd, "Pulumi.yaml"),
      );
      if (fs.existsSync(stackFile(this.stack)))
        fs.copyFileSync(stackFile(this.stack), path.join(cwd, "Pulumi.aside.yaml"));
      const aside = { cwd, env: { ...this.env, ...more, PULUMI_BACKEND_URL: `file://${cwd}` } };
      this.run(["stack", "init", "--no-select", "aside"], undefined, aside);
      const [[[status], stderr], events] = await withEventLog((flags, logging) => {
        const engine = spawn(this.toolchain.engine, ["preview", ...flags, "--stack", "aside", "--non-interactive"], {
          cwd,
          env: { ...aside.env, ...logging },
          stdio: ["ignore", "ignore", "pipe"],
        });
        return Promise.all([once(engine, "close") as Promise<[number | null]>, text(engine.stderr)]);
      });
      if (status !== 0) throw new UserError(events.errors.map(({ text }) => text).join("\n") || stderr.trim());
      return events;
    } finally {
      fs.rmSync(cwd, { recursive: true, force: true });
    }
  }

  /** Has the state say which VMs are stopped or gone. An `up --refresh` would not tell its own program. */
  askClouds(): void {
    recover(this);
    const urns = this.cloudResources().flat();
    if (urns.length > 0) this.capture([...refreshOf(urns), ...this.flags]);
  }

  /** The variables with which the engine, or a step that runs without one, is given this request. */
  environmentFor(request: Request): NodeJS.ProcessEnv {
    const command = { stack: this.stack, engine: this.toolchain.engine, hasOwnBackend: this.hasOwnBackend };
    return {
      ...this.env,
      ...requestVariable({ ...request, command, audience: audience() }),
      // For the ledger's delete, which is bash.
      muster_down: commandFor("down"),
      ...(request.down?.forget && { MUSTER_FORGET: request.down.forget.join(",") }),
    };
  }

  /** With `earlySites`, it is sure to run steps, and on those. */
  start(
    args: readonly string[],
    env: NodeJS.ProcessEnv,
    stdio: StdioOptions,
    earlySites?: readonly Site[],
  ): ChildProcess {
    this.mend();
    const holdsLock = args[0] !== "preview" && !args.includes("--preview-only");
    const marked = { ...env, ...(holdsLock && engineMark(this.stack)) };
    const start = (whole: NodeJS.ProcessEnv): ChildProcess =>
      spawn(this.toolchain.engine, [...args, ...this.flags], { cwd: this.project, env: whole, stdio });
    return earlySites ? withEarlyServer(marked, earlySites, start) : start(marked);
  }

  /** The engine stops at any file that an earlier one has left cut short. */
  private mend(): void {
    if (!this.plain) readSpared(stackFile(this.stack));
    if (this.hasOwnBackend) mendBackend(this.stack);
  }

  private run(args: readonly string[], input = "", elsewhere: ProgramOptions = {}): Ending {
    this.mend();
    const options = { cwd: this.project, env: this.env, ...elsewhere, input };
    return runProgramSync(this.toolchain.engine, [...args, "--non-interactive"], options);
  }

  capture(args: readonly string[], input?: string): string {
    const result = this.run(args, input);
    if (result.status !== 0) throw new UserError(result.stderr || result.stdout.trim());
    return result.stdout;
  }

  /** The VMs that an operation is creating, or was when it was cut short. Only muster's own backend is asked. */
  unrecordedMachines(stack = this.stack): string[] {
    return this.hasOwnBackend ? unrecordedMachines(this.deployment(stack)) : [];
  }

  /** The clouds in which the stack has anything, or may have. */
  clouds(): string[] {
    const { resources = [], pending_operations: pending = [] } = this.deployment(this.stack);
    return [
      ...new Set([...resources, ...pending.map(({ resource }) => resource)].flatMap((each) => cloudOf(each) ?? [])),
    ];
  }

  /** The URNs of what the stack has in each cloud. */
  cloudResources(): string[][] {
    const resources = this.deployment(this.stack).resources?.filter(cloudOf) ?? [];
    return [...groupBy(resources, cloudOf).values()].map((ofCloud) => ofCloud.map(({ urn }) => urn));
  }
}
