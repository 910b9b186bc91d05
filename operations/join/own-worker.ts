import * as fs from "node:fs";
import { homedir } from "node:os";
import * as path from "node:path";
import type { Readable } from "node:stream";
import { loadText } from "../../config/load";
import { InputError } from "../../config/problems";
import { UserError } from "../../config/user-error";
import { call, type Reply } from "../../host/call";
import { say } from "../../host/narration";
import { succeeded, type Ending } from "../../host/program";
import type { SettingsOf, Verb, WorkerValues } from "../../host/protocol";
import { assignments, pairs } from "../../host/shell";
import { baseFolder, type Site } from "../../host/site";
import { ruleSettings, type CollectRules } from "../../plan/collect-rules";
import { DRIVER_SECONDS, usesGpus } from "../../plan/devices";
import { layOut } from "../../plan/layout";
import { digest } from "../../plan/names";
import { planCluster, type RankWorker } from "../../plan/plan";
import { collectOutputs, verdictsFile, verdictsOn } from "../../run/outputs/collect";
import { ADVICE, describeDiscards } from "../../run/outputs/copy-plan";
import { unpack } from "../../sources/joiners/archive";
import { JOINED, type Hello, type LaunchVerb, type Offer, type VerbRequest } from "../../sources/joiners/protocol";
import { note } from "../../store/results/notes";
import { manifestText } from "../../store/source/manifest-file";
import { metadataIn } from "../../store/source/published";
import { pythonSettings } from "../../store/source/python";

/** What is stable for a box that dials in. All else comes from the controller. */
export interface BoxOptions {
  readonly controller: string;
  readonly name: string;
  /** As `local_devices`. */
  readonly devices: unknown;
  readonly path: string;
  readonly dataPath?: string;
  readonly interfaceName?: string;
}

const GATHERED = "gathered";
const DELIVERED = "delivered";

/** This machine as a worker. It runs the scripts that a listed host does. */
export class Box {
  readonly folder: string;
  /** `run.collect`, as last heard. */
  collectRules: CollectRules = { collect: [] };
  private readonly site: Site;
  private readonly workers: readonly RankWorker[];

  constructor(readonly options: BoxOptions) {
    const { controller, name, devices, dataPath, interfaceName } = options;
    const type = {
      compatible_ips: [name],
      local_devices: devices,
      data_path: dataPath,
      nccl_socket_ifname: interfaceName,
    };
    const file = JSON.stringify({ available_node_types: { [JOINED]: type } }).replaceAll("${", () => "$${");
    this.workers = withoutPlaces(() => planCluster(loadText(file, "", { variables: {} })).rankWorkers);
    this.folder = path.resolve(
      homedir(),
      baseFolder(options.path, { name: ".joined", id: digest([controller, name], 12) }, name),
    );
    this.site = { name, id: JOINED, folder: this.folder, here: "*", ssh: [] };
  }

  private get identity(): WorkerValues {
    const { name, path: root, dataPath } = this.options;
    return { name, key: JOINED, base: this.folder, root, data_path: dataPath, activate: [] };
  }

  runFolder(run: string): string {
    return path.join(this.folder, "runs", run, JOINED);
  }

  async do<V extends Verb>(verb: V, settings: SettingsOf<V>): Promise<Reply<V>> {
    return succeeded(await call(this.site, verb, settings));
  }

  /** @throws InputError if the box does not have the devices that it is to offer, or another stack holds them. */
  async describe(share: boolean): Promise<Omit<Hello, "session">> {
    const { name, path: root, dataPath, interfaceName } = this.options;
    const gpus = this.workers.some(({ devices }) => usesGpus(devices));
    const { stdout: probe } = await this.do("probe", {
      gpus,
      share,
      data_paths: dataPath ? [dataPath] : [],
      patience: DRIVER_SECONDS,
    });
    const [member] = withoutPlaces(() => layOut(this.workers, new Map([[name, probe]])).members);
    return {
      name,
      vendor: member?.vendor ?? "cpu",
      devices: [...(member?.devices ?? [])],
      probe,
      path: root,
      dataPath,
      interfaceName,
    };
  }

  private claim(): Promise<unknown> {
    return this.do("claim", { ...ruleSettings(this.collectRules), joins: true });
  }

  private get source(): string {
    return path.join(this.folder, "source");
  }

  /** The publish whose whole tree it has. */
  get heldSource(): string | undefined {
    return fs.existsSync(`${this.source}.whole`) ? metadataIn(this.source).run : undefined;
  }

  /** With `gone`, the tree is only what has changed. The manifest stays behind, and follows once the copy is built. */
  async receive(tree: Readable, gone: readonly string[] = ["."]): Promise<void> {
    await this.claim();
    fs.rmSync(`${this.source}.whole`, { force: true });
    for (const entry of gone)
      fs.rmSync(path.join(this.source, path.join("/", entry)), { recursive: true, force: true });
    await unpack(tree, this.source);
    fs.rmSync(path.join(this.source, ".fdl-run.yml"), { force: true });
    fs.writeFileSync(`${this.source}.whole`, "");
  }

  /** The result is this machine's `rustc -V`, if the build had one. */
  async build(offer: Offer, run: string): Promise<string | undefined> {
    const { manifest, interpreter, line, recipe = manifest.build, env, secrets, build_needs, run_needs } = offer;
    const worker = assignments({ ...this.identity, env: pairs(env), runs_here: true });
    const { cwd = ".", bin } = manifest;
    const settings = {
      nonce: run,
      manifest: manifestText({ ...manifest, run }),
      cwd,
      recipe,
      bin,
      interpreter,
      command_line: line,
      build_needs,
      run_needs,
      secrets,
      ...pythonSettings(metadataIn(this.source).python),
    };
    return (await this.do("build", { ...settings, workers: [worker] })).records.one("rustc") || undefined;
  }

  async perform({ errand: verb, settings, worker }: VerbRequest): Promise<Ending> {
    const workers = [`${worker}\n${assignments(this.identity)}`];
    const more = `${settings}\n${assignments({ verdicts: this.verdicts, workers })}`;
    const { status, stdout, stderr } = await call<LaunchVerb>(this.site, verb, {}, { more });
    return { status, stdout, stderr };
  }

  /** Stops the ranks. The box's folder goes too, unless it holds output, or results that the controller has not had. */
  async leave(): Promise<void> {
    if (!fs.existsSync(this.folder)) return;
    await this.do("stop_runs", {});
    const inside = (name: string): string[] =>
      fs.existsSync(path.join(this.folder, name)) ? fs.readdirSync(path.join(this.folder, name)) : [];
    const has = (run: string, name: string): boolean => fs.existsSync(path.join(this.runFolder(run), name));
    const isUnsent =
      inside("runs").some((run) => has(run, "ready") && !has(run, "delivered")) || inside("outbox").length > 0;
    if (isUnsent || inside("output").length > 0) say(`Results or output are kept in ${this.folder}.`);
    else if ((await this.do("release", { verdicts: this.verdicts, keep_rest: true })).records.one("muster-kept"))
      say(`What the controller has not had is kept in ${this.folder.replace(/^(.*)\.muster\//s, "$1muster-kept/")}.`);
  }

  /** Puts the run's results in the outbox, and gives the run's folder there. */
  async gather(run: string, paths?: readonly string[]): Promise<string> {
    const results = path.join(this.folder, "outbox");
    await this.claim();
    const options = { work: this.folder, results, only: run, paths, host: JOINED };
    const { failures, copyPlan } = await collectOutputs({ ...options, sites: [this.site], run, operation: GATHERED });
    if (failures[0]) throw new UserError(failures[0].message);
    // It goes to the controller with the word of what is kept.
    const discards = paths
      ? ""
      : describeDiscards(copyPlan, ({ isLive }) => !isLive)
          .filter((line) => line !== ADVICE)
          .join("\n");
    note(path.join(results, run), "KEPT-ON-discards", discards);
    if (discards) say(discards);
    return path.join(results, run);
  }

  /** What was gathered last has reached the controller, and may now be deleted here. */
  confirmDelivery(): void {
    fs.appendFileSync(
      verdictsFile(this.folder, this.site, DELIVERED),
      verdictsOn(this.folder, this.site, GATHERED) ?? "",
    );
  }

  private get verdicts(): string | undefined {
    return verdictsOn(this.folder, this.site, DELIVERED);
  }
}

/** The options are checked as a file's keys are, but they have no line. */
function withoutPlaces<T>(check: () => T): T {
  try {
    return check();
  } catch (error) {
    if (!(error instanceof InputError)) throw error;
    const lines = error.problems.map(
      ({ message, fix }) => `${message.replace(/^available_node_types\.joined\.|^joined 0 on /, "")}\n  fix: ${fix}`,
    );
    throw new InputError(lines.join("\n"));
  }
}
