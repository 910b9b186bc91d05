import { randomBytes } from "node:crypto";
import { once } from "node:events";
import * as fs from "node:fs";
import { hostname } from "node:os";
import * as path from "node:path";
import { text } from "node:stream/consumers";
import { textsIn, without } from "../../config/document";
import type { ClusterModel } from "../../config/model";
import { BROUGHT, documentText, readMerged } from "../../config/overlay";
import { InputError } from "../../config/problems";
import { EXIT, UserError } from "../../config/user-error";
import { asText, Variables, type Values } from "../../config/variables";
import { download, upload } from "../../host/connections";
import { startAt } from "../../host/exec";
import { cacheFolder } from "../../host/folders";
import { say } from "../../host/narration";
import { bytesOf } from "../../host/paths";
import { succeeded, type Ending } from "../../host/program";
import { STATUS } from "../../host/shell-session";
import { siteIn, type Site } from "../../host/site";
import { digest } from "../../plan/names";
import { sendTree } from "../../run/publish/send";
import { readSource } from "../../run/publish/source";
import { mountOptions, mountSource } from "../../run/reconcile/mounts";
import { inodeOf } from "../../store/project/owner";
import { repositoryOf } from "../../store/source/git-state";
import { setting, storedOwner } from "../../store/stack-config";
import { FROM_VARIABLE, RECEIPT_VARIABLE, VALUES_VARIABLE, type Standing } from "../stack/brought";
import type { Listed } from "./listing";

const NOT_INSTALLED = 127;

/** The machine that is a stack's controller in this one's place. It is reached as `ssh HOST` would, and gets no key or agent. */
export class Remote {
  readonly site: Site;
  /** Tells this stack from one that another machine or project has given the same name. */
  readonly id: string;
  /** The file as the muster there is given it. */
  readonly file: string;
  private values: Values = {};
  private readonly project: string;

  constructor(
    readonly host: string,
    readonly stack: string,
    project = process.cwd(),
  ) {
    const owner = storedOwner(stack);
    this.project = owner && !owner.isPreview && fs.existsSync(owner.folder) ? owner.folder : project;
    // It is the same after muster rm, so that the project finds its results there again.
    this.id = setting(stack, "viaId") ?? `v${digest([hostname(), inodeOf(this.project)], 8)}`;
    this.site = siteIn(`.local/share/muster/via/${stack}-${this.id}`, host, { target: host, options: [] });
    this.file = `${this.site.folder}/cluster${BROUGHT}`;
  }

  private get cache(): string {
    return path.join(cacheFolder(), "via", this.site.id);
  }

  /** Its commands get these values for the variables that `file` uses. */
  useValues(file: string, values: Values): void {
    const { root } = readMerged(file, process.env.FDL_ENV);
    this.values = Object.fromEntries(new Variables(values).usedBy(textsIn(root)));
  }

  /** Copies the file there, with its overlays applied. What it names on this machine follows `withContents`. */
  async bring(file: string, model: ClusterModel, withContents: boolean): Promise<void> {
    const { publish } = model;
    const mounts = (model.head ?? model.groups[0])?.setup.mounts ?? [];
    const copies = mounts.map((mount, index) => ({ mount, copy: `mounts/${index}/${path.basename(mount.from)}` }));
    const moved = {
      source: publish?.source.kind === "local" ? "source" : undefined,
      mounts: Object.fromEntries(copies.map(({ mount, copy }) => [mount.to, copy])),
    };
    const staged = path.join(this.cache, String(process.pid));
    fs.mkdirSync(staged, { recursive: true, mode: 0o700 });
    // It is a folder of this machine, to which `pull` brings them.
    const root = without(readMerged(file, process.env.FDL_ENV).root, "run", "results");
    fs.writeFileSync(path.join(staged, path.basename(this.file)), documentText({ root, texts: {}, moved }), {
      mode: 0o600,
    });
    await this.send(`${staged}/`, "", ["--checksum"]).finally(() => fs.rmSync(staged, { recursive: true }));
    if (!withContents) return;
    if (publish && moved.source) {
      const { tree } = readSource(model, publish, this.cache, path.join(this.cache, "snapshot"));
      await sendTree(this.site, tree.folder, this.cache);
      await this.send(`${repositoryOf(tree.folder)}/`, `${repositoryOf(moved.source)}/`, ["--checksum", "--delete"]);
    }
    for (const { mount, copy } of copies) {
      const from = mountSource(mount);
      const to = from.endsWith("/") ? copy : path.posix.dirname(copy);
      await this.send(from, `${to}/`, ["--checksum", "--delete", ...mountOptions(model)]);
    }
  }

  /** A file of the stack's folder there. */
  async fetch(name: string, to: string): Promise<void> {
    const into = path.join(this.cache, `fetched-${process.pid}`);
    const { error } = await download(this.site, {
      from: bytesOf(this.site.folder),
      files: [{ path: name, size: 0 }],
      into,
    });
    if (error) throw new UserError(error);
    fs.copyFileSync(path.join(into, name), to);
    fs.rmSync(into, { recursive: true });
  }

  /** For a stack that was only looked at. */
  async forget(): Promise<void> {
    await this.capture(["rm", "-rf", "--", this.site.folder]);
    this.dropCopy();
  }

  dropCopy(): void {
    fs.rmSync(this.cache, { recursive: true, force: true });
  }

  private async send(from: string, to: string, options: readonly string[]): Promise<void> {
    succeeded(await upload(this.site, { from, to: `${this.site.folder}/${to}`, options: ["-az", ...options] }));
  }

  /** Runs muster there, on this terminal. The result is its exit status. */
  async muster(words: readonly string[]): Promise<number> {
    const receipt = `${this.site.folder}/ended.${randomBytes(4).toString("hex")}`;
    const child = await this.start(["muster", ...words], false, [`${RECEIPT_VARIABLE}=${asText(receipt)}`]);
    const [status] = (await once(child, "exit")) as [number | null];
    if (status === NOT_INSTALLED && !["exec", "ssh", "run-file"].includes(words[0] ?? ""))
      throw new UserError(this.lacksMuster);
    if (status !== null && (status !== STATUS.unreachable || (await this.removes(receipt)))) return status;
    say(`The connection to ${this.host} has ended. What had started there goes on.`);
    return EXIT.failed;
  }

  /** False if the file is not there, or the host cannot be asked. */
  private async removes(file: string): Promise<boolean> {
    const ending = await this.capture(["rm", "--", file]).catch(() => undefined);
    return ending?.status === 0;
  }

  get lacksMuster(): string {
    return `${this.host} has no muster on its login's PATH, or one too old for --via. Install this release there, and check with: muster doctor --via ${this.host}`;
  }

  /** With `asksHosts`, it also says whether the stack is busy. */
  standing(asksHosts = false): Promise<Standing> {
    return this.ask(["standing", ...(asksHosts ? ["--ask-hosts"] : [])], '{"isUp"');
  }

  /** All that is among the stack's results there. */
  async listResults(): Promise<Listed[]> {
    return (await this.ask<{ listed: Listed[] }>(["list-results"], '{"listed"')).listed;
  }

  /** The answer is JSON that `begins` so, after whatever the login prints. */
  private async ask<Answer>(words: readonly string[], begins: string): Promise<Answer> {
    const { status, stdout, stderr } = await this.capture(["muster", ...words, this.file, `--stack=${this.stack}`]);
    if (status === 0) return JSON.parse(stdout.slice(stdout.lastIndexOf(begins))) as Answer;
    if (status === NOT_INSTALLED || /unknown (command|option)/.test(stderr)) throw new UserError(this.lacksMuster);
    throw status === EXIT.badInput ? new InputError(stderr) : new UserError(stderr);
  }

  async capture(command: readonly string[]): Promise<Ending> {
    const child = await this.start(command, true);
    const [[status], stdout, stderr] = await Promise.all([
      once(child, "exit") as Promise<[number | null]>,
      child.stdout ? text(child.stdout) : "",
      child.stderr ? text(child.stderr) : "",
    ]);
    return { status: status ?? EXIT.failed, stdout, stderr: stderr.trim() };
  }

  private start(command: readonly string[], piped: boolean, more: readonly string[] = []): ReturnType<typeof startAt> {
    const env = [
      `${VALUES_VARIABLE}=${asText(JSON.stringify(this.values))}`,
      `${FROM_VARIABLE}=${asText(`${hostname()}:${this.project}`)}`,
      ...more,
    ];
    // A login file may change the folder.
    return startAt(
      this.site,
      { key: "host", as_terminal: true, env },
      ["bash", "--norc", "-c", 'cd && exec "$@"', "-", ...command],
      piped ? ["ignore", "pipe", "pipe"] : "inherit",
    );
  }
}
