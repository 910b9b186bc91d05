import {
  spawn,
  spawnSync,
  type ChildProcess,
  type SpawnOptions,
  type SpawnSyncReturns,
  type StdioOptions,
} from "node:child_process";
import { once } from "node:events";
import * as fs from "node:fs";
import { tmpdir } from "node:os";
import * as path from "node:path";
import { text } from "node:stream/consumers";
import { UserError } from "../../config/user-error";
import { holdDaemon } from "../../controller/daemon/errand";
import { cloudOf, unrecordedMachines } from "../../controller/state/interrupted";
import { StackRecord } from "../../controller/state/record";
import { groupBy } from "../../plan/collections";
import { installCloudPlugins } from "../../toolchain/cloud-plugins";
import { reveal, type Deployment } from "../../toolchain/internals/deployment";
import { withEventLog, type Events } from "../../toolchain/internals/event-log";
import {
  checkpointOf,
  chosenBackend,
  createOwnStack,
  locksOf,
  ownBackend,
  ownStacks,
  PLAIN_FILES,
  stateFolder,
  unpackStacks,
} from "../../toolchain/internals/own-backend";
import { findToolchain, NO_DOWNLOADS, type Toolchain } from "../../toolchain/settings";
import { Search } from "./capacity";
import { warningOfFullDisk } from "./full-disk";
import { engineMark } from "./leftovers";
import { generateProject, passphrase } from "./project";
import { recover, recoverFor, refreshOf } from "./recovery";
import { stackFile } from "./stacks";

// Steps mostly wait on hosts, and Pulumi's default is 4 for each core.
const PARALLEL = 32;

type Tell = (line: string) => void;

function jsonIn({ stdout, stderr }: SpawnSyncReturns<string>): string {
  if (!stdout.includes("{")) throw new UserError(stderr.trim());
  return stdout.slice(stdout.indexOf("{"));
}

/** One stack of a Pulumi project that is generated for the purpose, so that nothing is written beside the user's files. */
export class Workspace {
  /** By Ctrl-C, during an operation. */
  isInterrupted = false;
  private isTerminated = false;
  private engine?: ChildProcess;

  private constructor(
    readonly stack: string,
    private readonly toolchain: Toolchain,
    private readonly project: string,
    private readonly env: NodeJS.ProcessEnv,
  ) {}

  static async open(stack: string, more: NodeJS.ProcessEnv = {}): Promise<Workspace> {
    const toolchain = await findToolchain();
    fs.mkdirSync(stateFolder(), { recursive: true, mode: 0o700 });
    const env = {
      ...process.env,
      ...NO_DOWNLOADS,
      MUSTER_ENGINE: toolchain.engine,
      muster_from_cli: "1",
      muster_own_backend: chosenBackend() ? undefined : "1",
      MUSTER_PWD: process.env.PWD ?? process.cwd(),
      PULUMI_BACKEND_URL: chosenBackend() ?? ownBackend(),
      ...(!chosenBackend() && PLAIN_FILES),
      ...passphrase(),
      ...more,
    };
    const workspace = new Workspace(stack, toolchain, generateProject(toolchain, "index.js"), env);
    if (!chosenBackend()) unpackStacks((packed) => workspace.exported(packed));
    return workspace;
  }

  stacks(): string[] {
    if (chosenBackend())
      return (JSON.parse(this.capture(["stack", "ls", "--json"])) as { name: string }[]).map(({ name }) => name);
    return ownStacks();
  }

  exists(stack = this.stack): boolean {
    return this.stacks().includes(stack);
  }

  /** An operation is under way. Only muster's own backend tells. */
  isBusy(stack = this.stack): boolean {
    return locksOf(stack).some(({ isStale }) => !isStale);
  }

  installPlugins(clouds: readonly string[]): void {
    installCloudPlugins(this.toolchain.engine, clouds, (this.exists() && this.deployment(this.stack).resources) || []);
  }

  create(): void {
    if (chosenBackend()) this.capture(["stack", "init", "--no-select", this.stack]);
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
    if (!this.exists(stack)) return new StackRecord("cluster", []);
    return new StackRecord("cluster", this.deployment(stack).resources?.filter((resource) => !resource.delete) ?? []);
  }

  /** What the run was given of the file's variables. This shell's may be others by now. */
  secretsOfRun(): readonly string[] {
    return this.recall().launchSecrets ?? this.revealed().launchSecrets ?? [];
  }

  /** As `recall`, with its secrets open. */
  revealed(stack = this.stack): StackRecord {
    const { resources = [] } = reveal(this.exported(stack, "--show-secrets")) as Deployment;
    return new StackRecord("cluster", resources);
  }

  /** Does the user's work with the daemon held, and whatever operation it had begun ended. */
  async aheadOfDaemon<T>(work: () => Promise<T>, stack = this.recall().ledger?.stack): Promise<T> {
    const hold = await holdDaemon(stack, "change");
    // On muster's own backend, the next operation clears a dead lock.
    if (hold.hasCutPulumi && chosenBackend()) this.run(["cancel", "--yes", "--stack", this.stack]);
    return work().finally(hold.release);
  }

  private deployment(stack: string): Deployment {
    return chosenBackend() ? this.exported(stack) : checkpointOf(stack).read();
  }

  private exported(stack: string, ...flags: string[]): Deployment {
    const { deployment } = JSON.parse(this.capture(["stack", "export", ...flags, "--stack", stack])) as {
      deployment?: Deployment;
    };
    return deployment ?? {};
  }

  private guarded<T>(operation: () => Promise<T>): Promise<T> {
    if (chosenBackend()) return operation();
    return warningOfFullDisk(stateFolder(), () => checkpointOf(this.stack).guard(operation));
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

  /** Pulumi prints the preview's own errors in its JSON. */
  previewAsJson(flags: readonly string[]): string {
    recover(this);
    return jsonIn(this.run(["preview", "--json", ...flags, ...this.flags]));
  }

  /** Previews another program of this package in the stack's name. */
  previewProgram(program: string, env: NodeJS.ProcessEnv): SpawnSyncReturns<string> {
    const cwd = generateProject(this.toolchain, program);
    return this.run(["preview", ...this.flags], undefined, { cwd, env: { ...this.env, ...env } });
  }

  /** As `previewProgram`, in JSON, with the stack's config and no part of its state. The stack need not exist. */
  previewAside(program: string, more: NodeJS.ProcessEnv): string {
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
      return jsonIn(this.run(["preview", "--json", "--stack", "aside"], undefined, aside));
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

  private start(args: readonly string[], env: NodeJS.ProcessEnv, stdio: StdioOptions): ChildProcess {
    const holdsLock = args[0] !== "preview" && !args.includes("--preview-only");
    return spawn(this.toolchain.engine, [...args, ...this.flags], {
      cwd: this.project,
      env: { ...this.env, ...env, ...(holdsLock && engineMark(this.stack)) },
      stdio,
    });
  }

  /**
   * As `operate`, and printing nothing: warnings and progress go to `tell`. The reason of `interrupt` is a signal's name.
   * @throws UserError with the errors.
   */
  async operateQuietly(
    operation: "up" | "destroy",
    interrupt: AbortSignal,
    { env: more, tell, noteRefusal }: { env?: NodeJS.ProcessEnv; tell?: Tell; noteRefusal?: Tell } = {},
  ): Promise<void> {
    const search = new Search(noteRefusal ?? tell ?? console.error);
    for (;;) {
      const { failure, events } = await this.attempt(operation, interrupt, { ...more, ...search.variables }, tell);
      if (failure === undefined) return;
      if (!this.mayTryOn(search, events)) throw new UserError(failure);
    }
  }

  /** A VM may have been stored before the cloud gave up on it. */
  private mayTryOn(search: Search, events: Events): boolean {
    const memory = this.recall();
    if (this.isInterrupted || this.isTerminated || !search.goesOn(events, memory)) return false;
    if ([...memory.machines.values()].some(({ urn }) => events.failures.has(urn))) this.askClouds();
    return true;
  }

  /** As `operate`, for an `up` that may rent VMs. It goes on to their next choices with no further question. */
  async rent(args: readonly string[], env: NodeJS.ProcessEnv): Promise<boolean> {
    const search = new Search(console.error);
    for (let verb = args; ; verb = ["up", "--yes", "--skip-preview"]) {
      const [succeeded, events] = await withEventLog((flags, logging) =>
        this.operate([...verb, ...flags], { ...env, ...logging, ...search.variables }),
      );
      if (succeeded || !this.mayTryOn(search, events)) return succeeded;
    }
  }

  private async attempt(
    operation: "up" | "destroy",
    interrupt: AbortSignal,
    more: NodeJS.ProcessEnv,
    tell?: Tell,
  ): Promise<{ failure?: string; events: Events }> {
    recoverFor(this, operation);
    interrupt.throwIfAborted();
    // One cloud's refusal must not spare the other's VMs.
    const args = [
      operation,
      "--yes",
      "--skip-preview",
      "--non-interactive",
      ...(operation === "up" ? [] : ["--continue-on-error"]),
    ];
    const [[[status], said], events] = await withEventLog((flags, env) => {
      const child = this.start([...args, ...flags], { ...env, ...more }, ["ignore", "ignore", "pipe"]);
      // The terminal sends Ctrl-C to Pulumi as well, and a second one would end it before it had saved its state.
      const passOn = (): unknown => interrupt.reason === "SIGINT" || child.kill("SIGINT");
      interrupt.addEventListener("abort", passOn);
      const ending = Promise.all([
        once(child, "close") as Promise<[number | null]>,
        child.stderr ? text(child.stderr) : "",
      ]);
      return this.guarded(() => ending).finally(() => interrupt.removeEventListener("abort", passOn));
    }, tell);
    const failure = events.errors.join("\n") || said.trim() || `pulumi ${operation} was ended`;
    return { failure: status === 0 ? undefined : failure, events };
  }

  private terminate(): void {
    this.isTerminated = true;
    this.engine?.kill("SIGINT");
  }

  /** Runs `up`, `preview`, `refresh` or `destroy` on the user's terminal. */
  async operate(args: readonly string[], env: NodeJS.ProcessEnv = {}): Promise<boolean> {
    const isRecovered = recoverFor(this, args[0]);
    const [child, isListening] = [this.start(args, env, "inherit"), this.engine !== undefined];
    // The terminal sends Ctrl-C to Pulumi as well, which then winds down and saves its state.
    this.engine = child;
    if (!isListening) process.on("SIGINT", () => (this.isInterrupted = true)).on("SIGTERM", () => this.terminate());
    const [status] = (await this.guarded(() => once(child, "close"))) as [number | null];
    if (this.isInterrupted && args[0] === "up") {
      console.error(
        "Interrupted. What had started still runs: see it with muster status, go on with muster up, or end it with muster down.",
      );
    }
    return status === 0 && isRecovered;
  }

  private run(args: readonly string[], input?: string, elsewhere: SpawnOptions = {}): SpawnSyncReturns<string> {
    return spawnSync(this.toolchain.engine, [...args, "--non-interactive"], {
      cwd: this.project,
      env: this.env,
      ...elsewhere,
      input,
      encoding: "utf8",
      maxBuffer: Infinity,
    });
  }

  capture(args: readonly string[], input?: string): string {
    const result = this.run(args, input);
    if (result.status !== 0) throw new UserError(result.error?.message ?? (result.stderr || result.stdout).trim());
    return result.stdout;
  }

  /** The VMs that an operation is creating, or was when it was cut short. Only muster's own backend is asked. */
  unrecordedMachines(stack = this.stack): string[] {
    return chosenBackend() ? [] : unrecordedMachines(this.deployment(stack));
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
