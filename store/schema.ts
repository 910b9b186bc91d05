import { z } from "zod";
import { PLACE_KINDS } from "../config/places";

// What a stack remembers. Users have it stored, so a change here needs a new format and a step in migrations/.

export const FORMAT = 2;

export const siteSchema = z.object({
  name: z.string(),
  id: z.string(),
  folder: z.string(),
  here: z.string(),
  ssh: z.array(z.string()).readonly(),
  roots: z.record(z.string(), z.string()).optional(),
});

/** `epoch` changes when the host's name comes to mean another machine or folder. */
const ledgerSite = siteSchema.extend({ epoch: z.string() });
export type LedgerSite = Readonly<z.output<typeof ledgerSite>>;

const rental = z.object({
  /** How many launches before this one were for the same `key`, and left no VM. */
  tries: z.int(),
  key: z.string(),
  /** When its lifetime ends, in seconds. */
  until: z.int().optional(),
  /** An earlier VM has had its name, and its data disks. */
  isSuccessor: z.literal(true).optional(),
});

export const seatsSchema = z
  .array(
    z.object({
      type: z.string(),
      index: z.int(),
      host: z.string(),
      node: z.string().optional(),
      isLost: z.literal(true).optional(),
    }),
  )
  .readonly();

export const placeSchema = z.object({
  kind: z.enum(PLACE_KINDS),
  hosts: z.array(z.string()).readonly().optional(),
  cluster: z.object({ login: z.string(), gpus: z.int(), sbatch: z.array(z.string()).readonly() }).optional(),
});

/** What is written before any host is touched. */
export const ledgerSchema = z.object({
  format: z.literal(FORMAT),
  stack: z.object({ name: z.string(), id: z.string() }),
  /** The owned hosts. A VM needs no cleaning, and its site is known only later. */
  sites: z.array(ledgerSite).readonly(),
  /** Sites that have left the file, and that may not have been cleaned. */
  retired: z.array(siteSchema).readonly(),
  /** The head and the workers. `node` is the key of one that has anything to bring up. */
  seats: seatsSchema,
  /** The names of the variables that the last `up` expanded into hooks. */
  variables: z.array(z.string()).readonly(),
  /** Digests of the values that hooks and the build have: those that the keys take for granted, and the latest. */
  values: z.object({ first: z.record(z.string(), z.string()), last: z.record(z.string(), z.string()) }).optional(),
  rerun: z.string().optional(),
  /** The folder that results are copied to. */
  results: z.string().optional(),
  /** The public address of each machine that dials VMs. */
  addresses: z.record(z.string(), z.string().optional()).optional(),
  /** Set where the seats are not in the file's first place. */
  place: placeSchema.optional(),
  /** By VM. */
  rentals: z.record(z.string(), rental).optional(),
});
export type Ledger = Readonly<z.output<typeof ledgerSchema>>;

const member = z.object({
  host: z.string(),
  node: z.string().optional(),
  isLate: z.boolean().optional(),
  key: z.string(),
  firstRank: z.int(),
  vendor: z.enum(["nvidia", "amd", "cpu"]),
  devices: z.array(z.int()).readonly(),
  link: z.object({ name: z.string(), address: z.string(), routed: z.literal(true).optional() }),
});

/** A run that has started, as the launch prints it. */
export const runSchema = z.object({
  format: z.literal(1),
  id: z.string(),
  master: z.string(),
  members: z.array(member).readonly(),
  maxRestarts: z.int().optional(),
  /** The folders that stand for the boxes which have dialled in. */
  joiners: z.array(siteSchema).readonly().optional(),
  /** Why the workers cannot stop each other, if they cannot. */
  apart: z.string().optional(),
  /** The address and port of the workers' board, where they are on several hosts. */
  board: z.string().optional(),
  /** It has been left to wait on its host. */
  wasQueued: z.boolean().optional(),
  /** The rest is there after a recovery. */
  recoveries: z.int().optional(),
  /** The number of ranks that it first had, and of the restarts before these ranks. */
  fullSize: z.int().optional(),
  earlierRestarts: z.int().optional(),
  /** By rank, how much of its log is from before. */
  logStarts: z.record(z.string(), z.number()).optional(),
});
export type RunRecord = Readonly<z.output<typeof runSchema>>;

export const publishedSchema = z.object({ run: z.string(), rustc: z.string().optional() });
export type Published = Readonly<z.output<typeof publishedSchema>>;

const lane = z.object({
  host: z.string(),
  number: z.int(),
  workers: z.array(z.object({ key: z.string(), inCluster: z.int(), onHost: z.int() })).readonly(),
});

// A secret that is not decrypted is not a string.
const text = z.string().optional().catch(undefined);

function json<T extends z.ZodType>(schema: T): z.ZodOptional<z.ZodCodec<z.ZodString, T>> {
  return z
    .codec(z.string(), schema, {
      decode: (stored) => JSON.parse(stored) as z.input<T>,
      encode: (value) => JSON.stringify(value),
    })
    .optional();
}

/** `swept` changes when the claim has to run again. An earlier release's has no `guards`, and its delete copies no results. */
const claim = z.object({ swept: text, guards: text });

/**
 * What each kind of step records of itself. These stay with the steps, as variables of their Commands, since Pulumi keeps a
 * failed step's old inputs: so they say what has been done, and not what was meant. A preview's diff shows them too.
 */
export const FACTS = {
  ledger: z.object({ salt: text }),
  claim,
  /** `paths` are its workers' outside the home folder. `allow` says that its cloud has an ssh_allow, where the other has none. */
  setup: claim.extend({
    hooks: text,
    site: json(ledgerSite),
    stack: text,
    paths: json(z.array(z.string())),
    allow: text,
  }),
  node: z.object({
    token: text,
    generation: text,
    made_of: text,
    host: text,
    files: text,
    synced: text,
    container: text,
    hooks: text,
  }),
  /** The hub or a tunnel. The first of its `ends` is the hub. */
  part: z.object({ repaired: text, lane: json(lane), ends: json(z.array(z.string())), stack: text }),
  joined: z.object({ attempt: text }),
  probe: z.object({ key: text, attempt: text }),
  publish: z.object({ key: text, attempt: text, source: text, commit: text, build: text, args: text, command: text }),
  listener: z.object({ address: text, started: text }),
  build: z.object({ attempt: text }),
  /** `job` is as `key`, but is the same on any hosts. On Slurm the launch is the batch job, and `sbatch` has its options. */
  launch: z.object({ key: text, job: text, env: text, sbatch: text }),
  daemon: z.object({ duties: text, job: text, started: text }),
  wait: z.object({ key: text }),
} as const;

export type StepKind = keyof typeof FACTS;
export type Facts<Kind extends StepKind> = Partial<z.output<(typeof FACTS)[Kind]>>;

const PREFIX = "muster_";

export function variablesOf(facts: object): [string, unknown][] {
  return Object.entries(facts).map(([name, value]) => [PREFIX + name, value]);
}

export function factsIn<Kind extends StepKind>(
  kind: Kind,
  variables: Readonly<Record<string, unknown>> = {},
): Facts<Kind> {
  const named = Object.entries(variables).map(([name, value]) => [name.slice(PREFIX.length), value] as const);
  return FACTS[kind].parse(Object.fromEntries(named)) as Facts<Kind>;
}
