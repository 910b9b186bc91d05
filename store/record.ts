import { z } from "zod";
import { UserError } from "../config/user-error";
import { inOrder } from "../plan/collections";
import { slug } from "../plan/names";
import { roleOf } from "../plan/nodes";
import type { Lane } from "../plan/tunnels";
import { nameIn, type StoredResource } from "../toolchain/internals/deployment";
import type { DaemonJob, LaunchJob, LaunchWorker, ListenJob } from "./jobs";
import { recordOfFormat1, replyOfFormat1 } from "./migrations/steps";
import {
  factsIn,
  FORMAT,
  ledgerSchema,
  publishedSchema,
  runSchema,
  type Facts,
  type Ledger,
  type LedgerSite,
  type Published,
  type RunRecord,
  type StepKind,
} from "./schema";
import { DISK_TYPE, storedMachine, type StoredMachine } from "./stored-machine";

export const COMMAND_TYPE = "command:local:Command";

/** A Command's outputs, which repeat its inputs. A secret that is not decrypted is not a string. */
interface StoredCommand {
  readonly stdin?: unknown;
  readonly stdout?: unknown;
  readonly environment?: Readonly<Record<string, unknown>>;
}

/** A step's facts, and what it printed unless that is encrypted. */
export type StoredStep<Kind extends StepKind> = Facts<Kind> & { readonly stdout?: string };

const versioned = z.object({ format: z.int() });

/** The `@type:index` of the VM that a resource is, or belongs to. */
export function machineIn(urn: string, cluster = "cluster"): string | undefined {
  const [, type, index] = /^(.*)\+(\d+)(-|$)/.exec(nameIn(urn).slice(cluster.length + 1)) ?? [];
  return type !== undefined && nameIn(urn).startsWith(`${cluster}-`) ? `@${type}:${String(index)}` : undefined;
}

export function clustersIn(resources: readonly StoredResource[]): string[] {
  return resources.filter(({ type }) => type === "muster:index:Cluster").map(({ urn }) => nameIn(urn));
}

/** The state that earlier operations left of one Cluster. Nothing else reads it. */
export class StackRecord {
  readonly ledger: Ledger | undefined;
  /** By `@type:index`. The program is not told when one was `created`. */
  readonly machines = new Map<string, StoredMachine & { readonly urn: string; readonly created?: string }>();
  /** By `@type:index`, the zone of the data disks that were made for it. */
  readonly diskZones = new Map<string, string>();
  readonly rentedSites: readonly LedgerSite[];
  readonly run: RunRecord | undefined;
  readonly published: Published | undefined;
  /** The cluster as plain `pulumi` was last given it, in JSON. Undefined while that is encrypted. */
  readonly given: string | undefined;
  private readonly commands: ReadonlyMap<string, StoredCommand>;

  constructor(
    private readonly cluster: string,
    resources: readonly StoredResource[],
  ) {
    const ours = resources.filter(({ type, urn }) => type === COMMAND_TYPE && urn.includes("muster:index:"));
    this.commands = new Map(ours.map(({ urn, outputs }) => [nameIn(urn), outputs ?? {}]));
    this.ledger = checked(ledgerSchema, this.recordOf("ledger"), "ledger");
    this.run = checked(runSchema, this.printed("launch"), "run");
    this.published = checked(publishedSchema, this.printed("publish"), "publish");
    const own = resources.find(({ type, urn }) => type === "muster:index:Controller" && nameIn(urn) === cluster);
    this.given = [own?.outputs?.given].find((given) => typeof given === "string");
    this.rentedSites = this.every("setup").flatMap(({ site }) => site ?? []);
    const others = resources.filter(({ type }) => type !== COMMAND_TYPE);
    for (const { urn, type, id, outputs, created } of others.sort((a, b) => inOrder(a.urn, b.urn))) {
      const machine = storedMachine(type, { id, ...outputs });
      const name = machineIn(urn, cluster);
      if (name === undefined) continue;
      if (type === DISK_TYPE && typeof outputs?.zone === "string") this.diskZones.set(name, outputs.zone);
      if (machine && machine.stackId === this.ledger?.stack.id) this.machines.set(name, { ...machine, urn, created });
    }
  }

  /** Undefined if the stack has no such step. One that there is only one of has its kind for its role. */
  step<Kind extends StepKind>(kind: Kind, role: string = kind): StoredStep<Kind> | undefined {
    const command = this.commands.get(`${this.cluster}-${role}`);
    return (
      command && {
        ...factsIn(kind, command.environment),
        stdout: typeof command.stdout === "string" ? replyOfFormat1(command.stdout) : undefined,
      }
    );
  }

  /** Of a step that each host has. */
  onHost<Kind extends "claim" | "setup" | "probe">(kind: Kind, host: string): StoredStep<Kind> | undefined {
    return this.step(kind, `${slug(host)}-${kind}`);
  }

  node(node: { readonly key: string; readonly host: string }): StoredStep<"node"> | undefined {
    return this.step("node", roleOf(node));
  }

  /** Every host that the stack has set foot on. */
  get sites(): LedgerSite[] {
    return [...(this.ledger?.sites ?? []), ...this.rentedSites];
  }

  /** The hosts whose claim would delete results that have not been copied. */
  get unguardedSites(): LedgerSite[] {
    return this.sites.filter(({ name }) => {
      const claim = this.onHost("claim", name) ?? this.onHost("setup", name);
      return claim && claim.guards === undefined;
    });
  }

  get lanes(): Lane[] {
    return this.every("part")
      .flatMap(({ lane }) => lane ?? [])
      .sort((a, b) => a.number - b.number);
  }

  /** The hosts at the ends of the hub or of a tunnel. */
  endsOf(part: string): string[] {
    return this.step("part", part)?.ends ?? [];
  }

  containerOf(node: { readonly key: string; readonly host: string }): string | undefined {
    return this.node(node)?.container || undefined;
  }

  /** From the job that the launch was given. Undefined while that is encrypted, as it is if it has any. */
  get launchSecrets(): readonly string[] | undefined {
    return checked(z.object({ secrets: z.array(z.string()) }), this.recordOf("launch"), "launch")?.secrets;
  }

  /** As the launch was given them. Undefined while that is encrypted. */
  get launchWorkers(): readonly LaunchWorker[] | undefined {
    return (this.recordOf("launch") as LaunchJob | undefined)?.workers;
  }

  /** What the daemon was last started with. A job that is encrypted is left out. */
  get daemonJob(): DaemonJob | undefined {
    const instructed = this.recordOf("daemon") as DaemonJob | undefined;
    const listen = this.recordOf("listener") as ListenJob | undefined;
    return this.ledger && { stack: this.ledger.stack, listen, orders: instructed?.orders };
  }

  /** The steps that name this stack, among all of the program's. */
  private every<Kind extends "setup" | "part">(kind: Kind): Facts<Kind>[] {
    const marked = [...this.commands.values()].filter(({ environment }) => environment?.muster_stack !== undefined);
    return marked
      .map(({ environment }) => factsIn(kind, environment))
      .filter(({ stack }) => stack === this.ledger?.stack.id);
  }

  /** A step that has a record gets it as the first line of its input. */
  private recordOf(role: string): unknown {
    const stdin = this.commands.get(`${this.cluster}-${role}`)?.stdin;
    if (typeof stdin !== "string") return undefined;
    return stdin.startsWith("{") ? JSON.parse(stdin.slice(0, stdin.indexOf("\n"))) : recordOfFormat1(stdin);
  }

  private printed(kind: "launch" | "publish"): unknown {
    const text = this.step(kind)?.stdout;
    return text ? JSON.parse(text) : undefined;
  }
}

function checked<Schema extends z.ZodType>(
  schema: Schema,
  stored: unknown,
  what: string,
): z.output<Schema> | undefined {
  if (stored === undefined) return undefined;
  const { data, error } = schema.safeParse(stored);
  if (!error) return data;
  const isNewer = (versioned.safeParse(stored).data?.format ?? 0) > (what === "ledger" ? FORMAT : 1);
  if (isNewer) throw new UserError("This stack was made by a newer release of muster. Upgrade muster.");
  throw new UserError(
    `The stack's record of its ${what} is damaged. An earlier copy of the state may be whole.\n${z.prettifyError(error)}`,
  );
}
