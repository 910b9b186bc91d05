import * as fs from "node:fs";
import * as path from "node:path";
import writeFileAtomic from "write-file-atomic";
import { callStored, replyOf, type Reply } from "../../host/call";
import { monotonic } from "../../host/clock";
import { installSteps } from "../../host/kit";
import { say } from "../../host/narration";
import { unlessGone } from "../../host/paths";
import type { Verb } from "../../host/protocol";
import { assignments } from "../../host/shell";
import { isSilence, STATUS } from "../../host/shell-session";
import type { Site, StackIdentity } from "../../host/site";
import { verdictsOn } from "../outputs/collect";
import type { RayAuth } from "../reconcile/ray-token";

/** What an `up` leaves for its creates and updates. It is in no step's inputs, since another checkout has other paths. */
export interface UpSettings {
  readonly timeline?: string;
  readonly mountSources: readonly string[];
  readonly rayAuth: RayAuth;
}

const upFile = (work: string): string => path.join(work, "up.json");

export function installForUp(work: string, settings: UpSettings): void {
  installSteps(work);
  writeFileAtomic.sync(upFile(work), JSON.stringify(settings), { fsync: false, mode: 0o600 });
}

/** One operation of Pulumi's, as all of its steps see it. */
export class Operation {
  readonly stack: StackIdentity;
  private settings?: UpSettings;

  /** `id` is the pid of the plugin that runs the steps. The ledger's delete finds this operation's files by it. */
  constructor(
    readonly work: string,
    readonly id: string,
  ) {
    this.stack = { name: path.basename(path.join(work, "../..")), id: path.basename(work) };
  }

  get up(): UpSettings {
    return (this.settings ??= JSON.parse(fs.readFileSync(upFile(this.work), "utf8")) as UpSettings);
  }

  /** While it is there, the host is not tried again in this operation. */
  silentMark(site: Site): string {
    return path.join(this.work, `silent.${site.id}.${this.id}`);
  }

  isSilent(site: Site): boolean {
    return fs.existsSync(this.silentMark(site));
  }

  /** For a delete, which waits for a silent host only once, and passes on what the host has to say. */
  async undo(site: Site, verb: Verb, settings = ""): Promise<Reply> {
    if (this.isSilent(site)) return replyOf({ status: STATUS.unreachable, stdout: "", stderr: "" });
    const began = monotonic();
    let reply = await callStored(site, verb, settings);
    // A connection may have been lost just now.
    if (reply.status === STATUS.unreachable && monotonic() - began < 8000)
      reply = await callStored(site, verb, settings);
    if (isSilence(reply)) fs.writeFileSync(this.silentMark(site), "");
    if (reply.stderr) say(reply.stderr);
    return reply;
  }

  /** Bash that tells the host what this operation has copied from it so far. What is then discarded is said first. */
  verdictsFor(site: Site, keepsRest = false): string {
    const file = path.join(this.work, `discards.${site.id}.${this.id}`);
    const discards = unlessGone(() => fs.readFileSync(file, "utf8").trimEnd());
    if (discards) say(discards);
    fs.rmSync(file, { force: true });
    return assignments({ verdicts: verdictsOn(this.work, site, this.id) ?? "", keep_rest: keepsRest });
  }
}

/** The variables of one Command, as steps.sh hands them over. */
export class Step {
  /** A create or a delete. */
  readonly name: string;
  readonly operation: Operation;
  readonly sites: readonly Site[];
  private readonly values = new Map<string, string[]>();

  constructor(fields: readonly string[]) {
    const sites: { id: string; folder: string; here: string; ssh: string[] }[] = [];
    for (let index = 0; index + 1 < fields.length; index += 2) {
      const [variable = "", value = ""] = fields.slice(index, index + 2);
      const site = sites.at(-1);
      if (variable === "site") sites.push({ id: value, folder: "", here: "", ssh: [] });
      else if (site && variable === "ssh") site.ssh.push(value);
      else if (site && (variable === "folder" || variable === "here")) site[variable] = value;
      else this.values.set(variable, [...this.list(variable), value]);
    }
    this.operation = new Operation(this.text("work"), this.text("plugin"));
    const names = this.list("names");
    this.sites = sites.map((site, index) => ({ ...site, name: names[index] ?? (this.text("name") || "a host") }));
    // Stored steps have a line of bash here.
    this.name = this.text("verb").replace(/^in_node | 2>&1$/, "");
  }

  list(variable: string): string[] {
    return this.values.get(variable) ?? [];
  }

  text(variable: string): string {
    return this.list(variable)[0] ?? "";
  }

  /** The host of a step that has only one. */
  get site(): Site {
    const [site] = this.sites;
    if (!site) throw new Error(`The step ${this.name} names no host.`);
    return site;
  }

  /** Bash for the host. */
  get settings(): string {
    return this.text("settings");
  }
}
