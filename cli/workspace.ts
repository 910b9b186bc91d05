import { spawn, spawnSync, type SpawnSyncReturns } from "node:child_process";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import * as fs from "node:fs";
import { hostname } from "node:os";
import * as path from "node:path";
import writeFileAtomic from "write-file-atomic";
import * as yaml from "yaml";
import { UserError } from "../config/problems";
import { Memory, type StoredCommand } from "../controller/memory";
import { PACKAGE_ROOT } from "../host/shell";
import { digest } from "../plan/names";
import { installCloudPlugins } from "../toolchain/cloud-plugins";
import { cacheFolder, dataFolder } from "../host/folders";
import { findToolchain, NO_DOWNLOADS, type Toolchain } from "../toolchain/settings";
import { chosenBackend, stackFile } from "./stacks";

const PROJECT = "muster";
// Steps mostly wait on hosts, and Pulumi's default is 4 for each core.
const PARALLEL = 32;

interface Deployment {
  readonly resources?: { urn: string; type: string; id?: string; outputs?: StoredCommand; delete?: boolean }[];
}

/** One stack of a Pulumi project that is generated for the purpose, so that nothing is written beside the user's files. */
export class Workspace {
  private constructor(
    readonly stack: string,
    private readonly engine: string,
    private readonly project: string,
    private readonly env: NodeJS.ProcessEnv,
  ) {}

  static async open(stack: string): Promise<Workspace> {
    const toolchain = await findToolchain();
    fs.mkdirSync(stateFolder(), { recursive: true, mode: 0o700 });
    const env = {
      ...process.env,
      ...NO_DOWNLOADS,
      MUSTER_PWD: process.env.PWD ?? process.cwd(),
      PULUMI_BACKEND_URL: chosenBackend() ?? `file://${stateFolder()}`,
      ...passphrase(),
    };
    return new Workspace(stack, toolchain.engine, generateProject(toolchain), env);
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
    installCloudPlugins(this.engine, clouds);
  }

  create(): void {
    this.capture(["stack", "init", "--no-select", this.stack]);
  }

  /** What the stack's state says, with its secrets left encrypted. */
  recall(stack = this.stack): Memory {
    if (!this.exists(stack)) return new Memory("cluster", []);
    return new Memory("cluster", this.deployment(stack).resources?.filter((resource) => !resource.delete) ?? []);
  }

  /** muster's own backend is read as it lies, which saves starting Pulumi. */
  private deployment(stack: string): Deployment {
    if (chosenBackend())
      return (
        (JSON.parse(this.capture(["stack", "export", "--stack", stack])) as { deployment?: Deployment }).deployment ??
        {}
      );
    const stored = fs.readFileSync(path.join(checkpoints(), `${stack}.json`), "utf8");
    return (JSON.parse(stored) as { checkpoint: { latest?: Deployment } }).checkpoint.latest ?? {};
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
    this.recoverFromKill();
    const { stdout, stderr } = this.run(["preview", "--json", ...flags, ...this.flags]);
    if (!stdout.includes("{")) throw new UserError(stderr.trim());
    return stdout.slice(stdout.indexOf("{"));
  }

  /** Through the Automation API, and printing nothing. @throws UserError with the operation's errors. */
  async automate(operation: "up" | "destroy"): Promise<void> {
    this.recoverFromKill();
    const { automate } = await import("../toolchain/automation.js");
    const { engine, project, env, stack } = this;
    await automate(operation, { engine, project, env, stack, configFile: stackFile(stack), parallel: PARALLEL });
  }

  /** Runs `up`, `preview` or `destroy` on the user's terminal. `watch` also gets what it prints. */
  async operate(
    args: readonly string[],
    env: NodeJS.ProcessEnv = {},
    watch?: (text: string) => void,
  ): Promise<boolean> {
    this.recoverFromKill();
    const child = spawn(this.engine, [...args, ...this.flags], {
      cwd: this.project,
      env: { ...this.env, ...env },
      stdio: ["inherit", watch ? "pipe" : "inherit", "inherit"],
    });
    child.stdout?.setEncoding("utf8").on("data", (text: string) => {
      process.stdout.write(text);
      watch?.(text);
    });
    // The terminal sends Ctrl-C to Pulumi as well, which then winds down and saves its state.
    const interrupt = new AbortController();
    process.on("SIGINT", () => interrupt.abort()).on("SIGTERM", () => child.kill("SIGINT"));
    const [status] = (await once(child, "close")) as [number | null];
    if (interrupt.signal.aborted && args[0] === "up") {
      console.error(
        "Interrupted. What had started still runs: see it with muster status, go on with muster up, or end it with muster down.",
      );
    }
    return status === 0;
  }

  private run(args: readonly string[], input?: string): SpawnSyncReturns<string> {
    return spawnSync(this.engine, [...args, "--non-interactive"], {
      cwd: this.project,
      env: this.env,
      input,
      encoding: "utf8",
      maxBuffer: Infinity,
    });
  }

  private capture(args: readonly string[], input?: string): string {
    const result = this.run(args, input);
    if (result.status !== 0) throw new UserError(result.error?.message ?? result.stderr.trim());
    return result.stdout;
  }

  /**
   * A Pulumi that was killed leaves its lock and its pending steps, which take commands in a project that the user
   * never sees. Every Command can be repeated, so both can go. A cloud's create may have gone through unrecorded.
   */
  private recoverFromKill(): void {
    const locks = locksOf(this.stack);
    if (locks.length === 0 || this.isBusy()) return;
    for (const { file } of locks) fs.rmSync(file, { force: true });
    const state = JSON.parse(this.capture(["stack", "export", "--stack", this.stack])) as {
      deployment: { pending_operations?: { type: string; resource: { urn: string; type: string } }[] };
    };
    if (!state.deployment.pending_operations) return;
    for (const { type, resource } of state.deployment.pending_operations) {
      if (type !== "creating" || !/^(aws|gcp):/.test(resource.type)) continue;
      const tag = `muster-id=${String(this.recall().ledger?.stack.id)}`;
      console.error(
        `Pulumi was killed while it created ${resource.urn.replace(/.*::/, "")}, which may exist and be billed although the stack does not know of it. Look in the cloud's console for the tag ${tag}.`,
      );
    }
    delete state.deployment.pending_operations;
    this.capture(["stack", "import", "--stack", this.stack], JSON.stringify(state));
  }
}

function checkpoints(): string {
  return path.join(stateFolder(), ".pulumi", "stacks", PROJECT);
}

function locksOf(stack: string): { file: string; isStale: boolean }[] {
  const folder = path.join(stateFolder(), ".pulumi", "locks", "organization", PROJECT, stack);
  const names = !chosenBackend() && fs.existsSync(folder) ? fs.readdirSync(folder) : [];
  return names.flatMap((name) => {
    const file = path.join(folder, name);
    try {
      const lock = JSON.parse(fs.readFileSync(file, "utf8")) as { pid: number; hostname: string };
      return name.endsWith(".json") ? [{ file, isStale: lock.hostname === hostname() && !isAlive(lock.pid) }] : [];
    } catch {
      // Its operation has just ended.
      return [];
    }
  });
}

export function isAlive(pid: number): boolean {
  try {
    return process.kill(pid, 0);
  } catch (error) {
    return (error as NodeJS.ErrnoException).code === "EPERM";
  }
}

function stateFolder(): string {
  return path.join(dataFolder(), "state");
}

/** The user's own passphrase goes with the user's own backend. Otherwise it is a random one that only they can read. */
function passphrase(): NodeJS.ProcessEnv {
  if (chosenBackend() && (process.env.PULUMI_CONFIG_PASSPHRASE || process.env.PULUMI_CONFIG_PASSPHRASE_FILE)) {
    return { PULUMI_CONFIG_PASSPHRASE: process.env.PULUMI_CONFIG_PASSPHRASE || undefined };
  }
  const file = path.join(dataFolder(), "passphrase");
  if (!fs.existsSync(file)) {
    // A link fails if the name is taken, so two first runs at once agree on one passphrase.
    const draft = `${file}.${process.pid}`;
    fs.writeFileSync(draft, randomBytes(32).toString("base64"), { mode: 0o600, flush: true });
    try {
      fs.linkSync(draft, file);
    } catch (error) {
      if (!fs.existsSync(file)) throw error;
    } finally {
      fs.rmSync(draft);
    }
  }
  return { PULUMI_CONFIG_PASSPHRASE: undefined, PULUMI_CONFIG_PASSPHRASE_FILE: file };
}

/** There is one project for each copy of muster, so that two of them can work at once on the same stacks' folder. */
function generateProject({ provider, languageHost }: Toolchain): string {
  const text = yaml.stringify({
    name: PROJECT,
    runtime: { name: "nodejs", options: { typescript: false } },
    main: path.join(PACKAGE_ROOT, "dist", "index.js"),
    plugins: {
      providers: provider ? [{ name: "command", path: provider }] : [],
      languages: languageHost ? [{ name: "nodejs", path: languageHost }] : [],
    },
  });
  const folder = path.join(cacheFolder(), "projects", digest(text));
  fs.mkdirSync(folder, { recursive: true });
  writeFileAtomic.sync(path.join(folder, "Pulumi.yaml"), text, { fsync: false });
  return folder;
}
