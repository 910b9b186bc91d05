import { UserError } from "../config/problems";
import type { Site, StackIdentity } from "../host/site";
import { slug } from "../plan/names";
import { roleOf } from "../plan/nodes";
import type { Seat } from "../plan/placement";
import type { Lane } from "../plan/tunnels";
import type { LaunchJob, Published, RunRecord } from "./jobs";
import { storedMachine, type StoredMachine } from "./stored-machine";

export const COMMAND_TYPE = "command:local:Command";

export interface LedgerSite extends Site {
  /** Changes when the host's name comes to mean another machine or folder. */
  readonly epoch: string;
}

/** What a stack knows of itself. It is stored in the stack's state, so later releases must go on reading it. */
export interface Ledger {
  readonly format: 1;
  readonly stack: StackIdentity;
  /** The owned hosts. A VM needs no cleaning, and its site is known only later. */
  readonly sites: readonly LedgerSite[];
  /** Sites that have left the file, and that may not have been cleaned. */
  readonly retired: readonly Site[];
  /** The head and the workers. `node` is the key of one that has anything to bring up. */
  readonly seats: readonly (Seat & { readonly node?: string })[];
  /** The names of the variables that the last `up` expanded into hooks. */
  readonly variables: readonly string[];
  readonly rerun?: string;
  /** The folder that results are copied to. */
  readonly results?: string;
  /** The public address of each machine that dials VMs. */
  readonly addresses?: Readonly<Record<string, string | undefined>>;
}

/** A Command's outputs, which repeat its inputs. A secret that is not decrypted is not a string. */
export interface StoredCommand {
  readonly stdin?: unknown;
  readonly stdout?: unknown;
  readonly environment?: Readonly<Record<string, unknown>>;
}

/** The label of a claim whose delete has the host's results copied first. Those of an earlier release lack it. */
export const GUARDS = { guards: "results" };

const LEDGER_LINE = "# ledger ";

/** The ledger rides in its Command's script, which has no limit on size. */
export function ledgerComment(ledger: Ledger): string {
  return LEDGER_LINE + JSON.stringify(ledger);
}

/** The state that earlier operations left of one Cluster. */
export class Memory {
  readonly ledger: Ledger | undefined;
  /** By `@type:index`. */
  readonly machines = new Map<string, StoredMachine & { readonly urn: string }>();
  readonly rentedSites: readonly LedgerSite[];
  private readonly commands: ReadonlyMap<string, StoredCommand>;

  constructor(
    private readonly cluster: string,
    resources: readonly { urn: string; type: string; id?: string; outputs?: StoredCommand }[],
  ) {
    const ours = resources.filter(({ type, urn }) => type === COMMAND_TYPE && urn.includes("muster:index:"));
    this.commands = new Map(ours.map(({ urn, outputs }) => [urn.slice(urn.lastIndexOf("::") + 2), outputs ?? {}]));
    const script = this.command("ledger")?.stdin;
    const line =
      typeof script === "string" ? script.split("\n").find((text) => text.startsWith(LEDGER_LINE)) : undefined;
    this.ledger = readable(line?.slice(LEDGER_LINE.length)) as Ledger | undefined;
    this.rentedSites = this.records("site") as LedgerSite[];
    for (const { urn, type, id, outputs } of resources.toSorted((a, b) =>
      a.urn.localeCompare(b.urn, "en", { numeric: true }),
    )) {
      const machine = storedMachine(type, { id, ...outputs });
      if (!machine || machine.stackId !== this.ledger?.stack.id) continue;
      this.machines.set(`@${urn.slice(urn.lastIndexOf("::") + 3 + cluster.length).replace("+", ":")}`, {
        ...machine,
        urn,
      });
    }
  }

  /** Every host that the stack has set foot on. */
  get sites(): LedgerSite[] {
    return [...(this.ledger?.sites ?? []), ...this.rentedSites];
  }

  /** The hosts whose claim would delete results that have not been copied. */
  get unguardedSites(): LedgerSite[] {
    const isUnguarded = (role: string): boolean => this.has(role) && this.label(role, "guards") === undefined;
    return this.sites.filter(({ name }) => ["claim", "setup"].some((kind) => isUnguarded(`${slug(name)}-${kind}`)));
  }

  get lanes(): Lane[] {
    return (this.records("lane") as Lane[]).sort((a, b) => a.number - b.number);
  }

  /** The hosts at the ends of the hub or of a tunnel. */
  endsOf(part: string): string[] {
    return JSON.parse(this.label(part, "ends") ?? "[]") as string[];
  }

  /** The record of this name, from each of the stack's Commands that has one. */
  private records(name: string): unknown[] {
    const ours = [...this.commands.values()].filter(
      ({ environment }) => environment?.muster_stack === this.ledger?.stack.id,
    );
    const texts = ours.map(({ environment }) => environment?.[`muster_${name}`]);
    return texts.filter((text) => typeof text === "string").map((text): unknown => JSON.parse(text));
  }

  get run(): RunRecord | undefined {
    return readable(this.stdout("launch")) as RunRecord | undefined;
  }

  /** From the job that the launch was given. Undefined while that is encrypted, as it is if it has any. */
  get launchSecrets(): readonly string[] | undefined {
    const script = this.command("launch")?.stdin;
    const job =
      typeof script === "string"
        ? /^job='([^\n]*)'$/m.exec(script.slice(script.lastIndexOf("\njob=")))?.[1]
        : undefined;
    return job === undefined ? undefined : (JSON.parse(job.replaceAll("'\\''", "'")) as LaunchJob).secrets;
  }

  get published(): Published | undefined {
    const text = this.stdout("publish");
    return text ? (JSON.parse(text) as Published) : undefined;
  }

  has(role: string): boolean {
    return this.command(role) !== undefined;
  }

  /** One of the labels that a Command was declared with. */
  label(role: string, name: string): string | undefined {
    const value = this.command(role)?.environment?.[`muster_${name}`];
    return typeof value === "string" ? value : undefined;
  }

  containerOf(node: { readonly key: string; readonly host: string }): string | undefined {
    return this.label(roleOf(node), "container") || undefined;
  }

  stdout(role: string): string | undefined {
    const value = this.command(role)?.stdout;
    return typeof value === "string" ? value : undefined;
  }

  private command(role: string): StoredCommand | undefined {
    return this.commands.get(`${this.cluster}-${role}`);
  }
}

function readable(text: string | undefined): unknown {
  if (!text) return undefined;
  const record = JSON.parse(text) as { format: unknown };
  if (record.format !== 1) throw new UserError("This stack was made by a newer release of muster. Upgrade muster.");
  return record;
}
