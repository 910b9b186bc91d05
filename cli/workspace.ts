import { spawn, spawnSync, type SpawnOptions, type SpawnSyncReturns } from "node:child_process";
import { once } from "node:events";
import * as fs from "node:fs";
import * as path from "node:path";
import { UserError } from "../config/problems";
import { Memory } from "../controller/memory";
import {
  cloudOf,
  doubtfulOf,
  settlePending,
  unrecordedMachines,
  type Deployment,
  type Unrecorded,
} from "../controller/pending";
import { removeAbandonedWork } from "../controller/work-folder";
import { groupBy } from "../plan/collections";
import { installCloudPlugins } from "../toolchain/cloud-plugins";
import { dataFolder } from "../host/folders";
import { findToolchain, NO_DOWNLOADS, type Toolchain } from "../toolchain/settings";
import { Checkpoint } from "./checkpoint";
import { createOnce } from "./create-once";
import { locksIn, type Lock } from "./locks";
import { generateProject, passphrase, PROJECT } from "./project";
import { chosenBackend, stackFile } from "./stacks";

// Steps mostly wait on hosts, and Pulumi's default is 4 for each core.
const PARALLEL = 32;

/** One stack of a Pulumi project that is generated for the purpose, so that nothing is written beside the user's files. */
export class Workspace {
  /** By Ctrl-C, during an operation. */
  isInterrupted = false;

  private constructor(
    readonly stack: string,
    private readonly toolchain: Toolchain,
    private readonly project: string,
    private readonly env: NodeJS.ProcessEnv,
  ) {}

  static async open(stack: string): Promise<Workspace> {
    const toolchain = await findToolchain();
    fs.mkdirSync(stateFolder(), { recursive: true, mode: 0o700 });
    const env = {
      ...process.env,
      ...NO_DOWNLOADS,
      MUSTER_ENGINE: toolchain.engine,
      MUSTER_PWD: process.env.PWD ?? process.cwd(),
      PULUMI_BACKEND_URL: chosenBackend() ?? `file://${stateFolder()}`,
      ...passphrase(),
    };
    return new Workspace(stack, toolchain, generateProject(toolchain, "index.js"), env);
  }

  stacks(): string[] {
    if (chosenBackend())
      return (JSON.parse(this.capture(["stack", "ls", "--json"])) as { name: string }[]).map(({ name }) => name);
    const names = fs.existsSync(checkpoints()) ? fs.readdirSync(checkpoints()) : [];
    return names
      .flatMap((name) => /^(.+)\.json$/.exec(name)?.[1] ?? [])
      .sort(new Intl.Collator("en", { numeric: true }).compare);
  }

  exists(stack = this.stack): boolean {
    return this.stacks().includes(stack);
  }

  /** An operation is under way. Only muster's own backend tells. */
  isBusy(stack = this.stack): boolean {
    return locksOf(stack).some(({ isStale }) => !isStale);
  }

  installPlugins(clouds: readonly string[]): void {
    installCloudPlugins(this.toolchain.engine, clouds);
  }

  /** On muster's own backend this writes the two files itself, which saves starting Pulumi and deriving a key. */
  create(): void {
    if (chosenBackend()) return void this.capture(["stack", "init", "--no-select", this.stack]);
    // Without it, Pulumi takes the folder for one of the layout that has no projects.
    createOnce(path.join(stateFolder(), ".pulumi", "meta.yaml"), "version: 1\n");
    checkpointOf(this.stack).create(`organization/${PROJECT}/${this.stack}`);
  }

  /** What the stack's state says, with its secrets left encrypted. */
  recall(stack = this.stack): Memory {
    if (!this.exists(stack)) return new Memory("cluster", []);
    return new Memory("cluster", this.deployment(stack).resources?.filter((resource) => !resource.delete) ?? []);
  }

  /** What the run was given of the file's variables. This shell's may be others by now. */
  secretsOfRun(): readonly string[] {
    const plain = this.recall().launchSecrets;
    if (plain) return plain;
    const { deployment } = JSON.parse(
      this.capture(["stack", "export", "--show-secrets", "--stack", this.stack]),
      reveal,
    ) as { deployment: Deployment };
    return new Memory("cluster", deployment.resources ?? []).launchSecrets ?? [];
  }

  private deployment(stack: string): Deployment {
    if (chosenBackend())
      return (
        (JSON.parse(this.capture(["stack", "export", "--stack", stack])) as { deployment?: Deployment }).deployment ??
        {}
      );
    return checkpointOf(stack).read();
  }

  /** When Pulumi last wrote the state, as it does at every step. */
  writtenAt(): string | undefined {
    return this.deployment(this.stack).manifest?.time;
  }

  private guarded<T>(operation: () => Promise<T>): Promise<T> {
    return chosenBackend() ? operation() : checkpointOf(this.stack).guard(operation);
  }

  private get flags(): string[] {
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
    this.recover();
    const { stdout, stderr } = this.run(["preview", "--json", ...flags, ...this.flags]);
    if (!stdout.includes("{")) throw new UserError(stderr.trim());
    return stdout.slice(stdout.indexOf("{"));
  }

  /** Through the Automation API, and printing nothing. @throws UserError with the operation's errors. */
  async automate(operation: "up" | "destroy", interrupt: AbortSignal): Promise<void> {
    this.recoverFor(operation);
    const { automate } = await import("../toolchain/automation.js");
    const { toolchain, project, env, stack } = this;
    const target = { engine: toolchain.engine, project, env, stack, configFile: stackFile(stack), parallel: PARALLEL };
    await this.guarded(() => automate(operation, target, interrupt));
  }

  /** Runs `up`, `preview` or `destroy` on the user's terminal. `watch` also gets what it prints. */
  async operate(
    args: readonly string[],
    env: NodeJS.ProcessEnv = {},
    watch?: (text: string) => void,
  ): Promise<boolean> {
    const isRecovered = this.recoverFor(args[0]);
    const child = spawn(this.toolchain.engine, [...args, ...this.flags], {
      cwd: this.project,
      env: { ...this.env, ...env },
      stdio: ["inherit", watch ? "pipe" : "inherit", "inherit"],
    });
    child.stdout?.setEncoding("utf8").on("data", (text: string) => {
      process.stdout.write(text);
      watch?.(text);
    });
    // The terminal sends Ctrl-C to Pulumi as well, which then winds down and saves its state.
    process.on("SIGINT", () => (this.isInterrupted = true)).on("SIGTERM", () => child.kill("SIGINT"));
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

  private capture(args: readonly string[], input?: string): string {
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

  /**
   * A Pulumi that was killed, or whose disk was full, leaves its lock or its pending steps. Clearing them takes
   * commands in a project that the user never sees. Only muster's own backend tells whether their owner has gone.
   */
  private recover(): void {
    const locks = locksOf(this.stack);
    if (chosenBackend() || locks.some(({ isStale }) => !isStale)) return;
    for (const { file } of locks) fs.rmSync(file, { force: true });
    const checkpoint = checkpointOf(this.stack);
    checkpoint.mend();
    checkpoint.keep();
    const stored = checkpoint.read();
    if (!new Memory("cluster", stored.resources ?? []).ledger)
      removeAbandonedWork(this.stack, String(this.env.PULUMI_BACKEND_URL));
    const doubtful = doubtfulOf(stored);
    if (doubtful.length > 0) {
      console.error("The last operation was cut short. Asking the cloud what became of its part.");
      this.installPlugins(this.clouds());
    }
    if (stored.pending_operations?.length) {
      const state = JSON.parse(this.capture(["stack", "export", "--stack", this.stack])) as { deployment: Deployment };
      const deployment = settlePending(state.deployment, (wanted) => this.findInAws(wanted));
      this.capture(["stack", "import", "--stack", this.stack], JSON.stringify({ ...state, deployment }));
    }
    const present =
      doubtful.length > 0
        ? this.cloudResources()
            .flat()
            .filter((urn) => doubtful.includes(urn))
        : [];
    if (present.length > 0) this.capture([...refreshOf(present), ...this.flags]);
  }

  /** False if a cloud could not be asked. A destroy goes on all the same, so that it spares no other cloud's VMs. */
  private recoverFor(operation: string | undefined): boolean {
    try {
      this.recover();
      return true;
    } catch (error) {
      if (operation !== "destroy" || !(error instanceof UserError)) throw error;
      console.error(error.message);
      return false;
    }
  }

  /** Only a program can ask a provider, so this previews one that declares nothing. */
  private findInAws(wanted: readonly Unrecorded[]): string[][] {
    const { status, stdout, stderr } = this.run(["preview", ...this.flags], undefined, {
      cwd: generateProject(this.toolchain, "components/find-unrecorded.js"),
      env: { ...this.env, MUSTER_UNRECORDED: JSON.stringify(wanted) },
    });
    const found = /^\s*found (.*)$/m.exec(stdout)?.[1];
    if (status === 0 && found) return JSON.parse(found) as string[][];
    throw new UserError(
      `${stdout}${stderr}AWS could not be asked what it created, which may be billed. Check your credentials, and try again.`,
    );
  }
}

/** An exported secret holds its value as JSON. */
function reveal(_key: string, value: unknown): unknown {
  const { plaintext } = (value ?? {}) as { plaintext?: unknown };
  return typeof plaintext === "string" ? JSON.parse(plaintext) : value;
}

export function refreshOf(urns: readonly string[]): string[] {
  return ["refresh", "--yes", "--skip-preview", ...urns.flatMap((urn) => ["--target", urn])];
}

function checkpoints(): string {
  return path.join(stateFolder(), ".pulumi", "stacks", PROJECT);
}

function checkpointOf(stack: string): Checkpoint {
  return new Checkpoint(path.join(checkpoints(), `${stack}.json`));
}

function locksOf(stack: string): Lock[] {
  return chosenBackend() ? [] : locksIn(path.join(stateFolder(), ".pulumi", "locks", "organization", PROJECT, stack));
}

function stateFolder(): string {
  return path.join(dataFolder(), "state");
}
