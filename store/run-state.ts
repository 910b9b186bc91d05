import { z } from "zod";
import { PLACE_KINDS } from "../config/places";
import type { Refusal } from "../plan/refusals";
import { placeSchema, runSchema, seatsSchema, siteSchema } from "./schema";

// All that the controller knows of a stack's run beside Pulumi's state. It holds no secret. Only `next` changes it, and
// docs/internals.md draws how. Times are milliseconds of `monotonic`, unless they say otherwise.

const ending = z.object({
  how: z.enum(["ended", "stopped", "given up"]),
  /** For one that was given up. */
  why: z.string().optional(),
  host: z.string().optional(),
});

const phase = z.discriminatedUnion("name", [
  z.object({ name: z.literal("running") }),
  /** A recovery has begun, and its ranks are not yet in Pulumi's state. The hosts in `timedOut` have had their time. */
  z.object({ name: z.literal("recovering"), why: z.string(), timedOut: z.array(z.string()).readonly().optional() }),
  /** It is over for good. `failedCopies` counts the tries to bring its results home. */
  ending.extend({ name: z.literal("ended"), failedCopies: z.int() }),
  /** No more copies will be tried. */
  ending.extend({ name: z.literal("collected") }),
]);

/** A run is on its way to another place. With a `failure`, that is the one which it came from. */
const move = z.object({
  to: placeSchema,
  from: placeSchema,
  why: z.string(),
  failure: z.string().optional(),
  /** The login node at which it waits for a job's nodes. */
  bidsAt: siteSchema.optional(),
  /** Until this is set, its ranks go on where they were, and are followed as ever. */
  ranks: z.enum(["stopping", "started"]).optional(),
});

/** The ranks that were last started. */
const launched = z.object({
  run: runSchema,
  sites: z.array(siteSchema).readonly(),
  results: z.string(),
  seats: seatsSchema.optional(),
  place: placeSchema.optional(),
  /** Its number in the hosts' queues, if it has stood there. */
  number: z.number().optional(),
  move: move.optional(),
  /** The hosts of another place, where an up that did not finish may have started later ranks. */
  tried: z.array(siteSchema).readonly().optional(),
  /** Of those that nobody asked for. */
  failedMoves: z.int().optional(),
  phase,
  /** Recoveries that have failed in a row, and the spares that they were tried on. */
  failures: z.object({ count: z.int(), spares: z.array(z.string()).readonly() }).optional(),
  /** When a recovery started these ranks, until they have saved a checkpoint or have been lost again. */
  onProbationSince: z.number().optional(),
  /** Set once it has been seen in Slurm's queue, or in its host's. */
  wait: z.enum(["queued", "over"]).optional(),
  /** Why no whole checkpoint can be taken. */
  checkpointTrouble: z.string().optional(),
});

/** The stack's place in its hosts' queues. */
const ticket = z.object({
  number: z.number(),
  /** By the date, since it is shown and must outlast a reboot. */
  since: z.number(),
  sites: z.array(siteSchema).readonly(),
  /** Set once a run waits with it. */
  run: z.string().optional(),
  /** Set in its place where a run that has started looks for another place than this. */
  leaves: z.enum(PLACE_KINDS).optional(),
  /** The place that an `up` is starting the run in. */
  tries: z.enum(PLACE_KINDS).optional(),
  /** A cloud has refused a VM, and may have launched the others. */
  mayHaveVms: z.boolean().optional(),
  /** For a run with several places, how it stands in each. */
  standing: z.partialRecord(z.enum(PLACE_KINDS), z.string().optional()).optional(),
  /** Its ranks have started, and the hosts no longer have it. */
  isServed: z.boolean().optional(),
  /** The last `up` has failed because another stack took its GPUs. */
  hasLostRace: z.boolean().optional(),
});

const target = z.object({
  cluster: z.string(),
  /** Set for plain `pulumi`. */
  project: z.object({ folder: z.string(), stack: z.string() }).optional(),
});

/** What one process of the daemon has seen and tried. The next begins anew, so no time here outlasts a reboot. */
const daemon = z.object({
  process: z.string(),
  /** The last line of its log, which it does not repeat. */
  said: z.string().optional(),
  /** It tries nothing again before this. */
  retryAt: z.number().optional(),
  /** Of whichever it is at: the start of a queued run, or a down. */
  failures: z.int().optional(),
  lostRaces: z.int().optional(),
  /** It asks no cloud again before this, since one has refused. */
  rentAt: z.number().optional(),
  /** Its tries to end the VMs that the run has left. */
  ending: z.object({ failures: z.int(), retryAt: z.number() }).optional(),
  /** Since when a user's command has kept a queued run from its turn. */
  lockedOutSince: z.number().optional(),
  /** Since when the run has looked wrong. */
  troubleSince: z.number().optional(),
  /** When the time of these silent hosts runs out. */
  due: z.object({ hosts: z.array(z.string()).readonly(), at: z.number() }).optional(),
  /** When the workers were first seen to have given a host up. */
  lostAt: z.number().optional(),
  /** The silent VMs that the cloud was last asked about, and by VM what it said. One that is gone has no entry. */
  asked: z.object({ hosts: z.string(), at: z.number(), times: z.int() }).optional(),
  machines: z.record(z.string(), z.enum(["running", "stopped", "ended"])).optional(),
  /** The choices of VMs that a cloud has refused in this recovery. */
  refused: z.array(z.string()).readonly().optional(),
});

export const runStateSchema = z.object({
  format: z.literal(1),
  /** An `up` has begun to start this job, from the checkpoint of one of these runs. */
  starting: z.object({ job: z.string(), resumes: z.array(z.string()).readonly().optional() }).optional(),
  ticket: ticket.optional(),
  /** A queued run that has left the queue without starting. */
  unstarted: ending.extend({ run: z.string() }).optional(),
  launched: launched.optional(),
  /** What the file asks for. The daemon's orders, which say how, are a secret of the stack's. */
  policy: z
    .object({ run: z.string(), recovers: z.boolean(), endsDown: z.boolean(), checkpoint: z.string().optional() })
    .optional(),
  /** `on_end` has begun to take the stack down. */
  teardown: target.optional(),
  /** Hosts that were given up, and are cleaned if they come back. */
  retired: z.object({ results: z.string(), sites: z.array(siteSchema).readonly() }).optional(),
  /** An `up` of the daemon's has set out to end VMs, and is not known to have done so. */
  leavesVms: z.boolean().optional(),
  /** By VM, what the last `up` set out to launch. */
  launches: z.record(z.string(), z.custom<Pick<Refusal, "cloud" | "type" | "choice">>()).optional(),
  /** What the daemon is running. It outlives a daemon that is killed. */
  operation: z.enum(["recover", "start", "end VMs", "down", "ask clouds", "clean", "unlock"]).optional(),
  daemon: daemon.optional(),
});

export type RunState = Readonly<z.output<typeof runStateSchema>>;
export type Launched = Readonly<z.output<typeof launched>>;
export type RunEnding = Readonly<z.output<typeof ending>>;
export type QueueTicket = Readonly<z.output<typeof ticket>>;
export type Target = Readonly<z.output<typeof target>>;
export type DaemonMemory = Readonly<z.output<typeof daemon>>;
export const NO_RUN_STATE: RunState = { format: 1 };
