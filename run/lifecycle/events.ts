// What `next` is told, and what it answers.
import { type PlaceKind, type RunPlace } from "../../config/places";
import type { Site } from "../../host/site";
import type { Reseating } from "../../plan/reseating";
import type { DaemonMemory, Launched, QueueTicket, RunState, Target } from "../../store/run-state";
import type { RunRecord } from "../../store/schema";
import type { UserLock } from "../../store/state-file";
import type { RunStatus } from "./status";

/** How the daemon's questions to one host have fared. Each time is in milliseconds, and 0 where it is otherwise. */
export interface Contact {
  readonly silentFor: number;
  readonly heardFor: number;
  /** The last question has failed, and has not only taken long. */
  readonly hasFailed: boolean;
}

export interface RunObservation {
  /** The ranks that it is about. */
  readonly run: RunRecord;
  /** By the hosts' word alone. */
  readonly status: RunStatus;
  readonly isAnySupervised: boolean;
  /** By host. Spares are there only if they were asked. */
  readonly contacts: ReadonlyMap<string, Contact>;
  /** Whether a spare can reach the workers' board. Undefined unless that was asked. */
  readonly isHeardElsewhere?: boolean;
}

export interface QueueObservation {
  readonly hasTurn: boolean;
  /** The number of jobs. */
  readonly ahead: number;
  readonly silent: readonly string[];
  /** Its Slurm job has its nodes, and waits to be given the run. */
  readonly hasNodes?: boolean;
  /** In seconds. */
  readonly waited?: number;
  readonly standing?: QueueTicket["standing"];
}

/** What the decisions need of the daemon's orders. */
export interface Rules {
  readonly run: string;
  readonly target: Target;
  /** The VMs. One whose lifetime `isOver` is neither replaced nor started. */
  readonly machines: readonly { readonly host: string; readonly name: string; readonly isOver: boolean }[];
  /** For a run with several. `after` is in seconds. */
  readonly places?: {
    readonly first: PlaceKind;
    readonly own: readonly Site[];
    readonly cluster?: Site;
    readonly after?: number;
  };
  readonly recovery?: {
    /** `run.unreachable_timeout`, in milliseconds. */
    readonly timeout: number;
    /** Every host that the file could use. */
    readonly hosts: readonly string[];
    readonly reseat: (launched: Launched, avoided: readonly string[]) => Reseating;
  };
}

export interface Observation {
  readonly kind: "observed";
  /** In milliseconds since 1970. */
  readonly date?: number;
  readonly rules?: Rules;
  readonly locks: readonly UserLock[];
  readonly run?: RunObservation;
  readonly queue?: QueueObservation;
  /** The retired hosts that answer. */
  readonly returned: readonly Site[];
}

export type OperationResult =
  | { readonly kind: "done" }
  /** A user's command or another operation has kept it from starting, or has ended it. */
  | { readonly kind: "held" }
  /** `isRefusal` if a cloud has refused a VM, and the next `up` would try another choice. */
  | { readonly kind: "failed"; readonly said: string; readonly isRefusal?: boolean };

/** The daemon's operations, of which it runs one at a time. */
export type OperationAction =
  /** The `ended` hosts are VMs that others are to replace under their names. */
  | {
      readonly kind: "recover";
      readonly target: Target;
      readonly silent: readonly string[];
      readonly ended: readonly string[];
      readonly spares: readonly string[];
      readonly place?: RunPlace;
      readonly move?: "on" | "back";
    }
  | { readonly kind: "start"; readonly target: Target; readonly silent: readonly string[]; readonly place?: RunPlace }
  | { readonly kind: "down" | "end VMs" | "ask clouds" | "unlock"; readonly target: Target }
  | { readonly kind: "clean"; readonly site: Site; readonly results: string };

export type Action =
  | OperationAction
  | { readonly kind: "log"; readonly text: string }
  | { readonly kind: "cancel operation" }
  | { readonly kind: "withdraw tickets"; readonly sites: readonly Site[] }
  | { readonly kind: "stop ranks"; readonly run: string; readonly sites: readonly Site[] }
  | { readonly kind: "free GPUs"; readonly sites: readonly Site[] }
  /** With `mayGiveUp`, the results may stay on their hosts after some tries. */
  | {
      readonly kind: "collect";
      readonly launched: Launched;
      readonly sites: readonly Site[];
      readonly mayGiveUp: boolean;
    };

/** From a command or a step. */
export type CommandEvent =
  | { readonly kind: "user locked" | "user began down" | "ticket withdrawn" | "race lost" }
  | { readonly kind: "launch removed" | "daemon dismissed" | "operation gone" }
  | { readonly kind: "user stopped"; readonly run: string }
  | { readonly kind: "move asked"; readonly run: RunRecord; readonly to: RunPlace }
  | { readonly kind: "move went on"; readonly step: Pick<NonNullable<Launched["move"]>, "bidsAt" | "ranks"> }
  | { readonly kind: "place tried"; readonly sites: readonly Site[] | undefined }
  /** A command has followed the run to its success, and has copied all of its results. */
  | { readonly kind: "user collected"; readonly run: RunRecord }
  | {
      readonly kind: "up began";
      readonly retired: RunState["retired"];
      readonly starting: RunState["starting"];
      readonly leavesVms?: boolean;
      /** Set if it starts ranks, with the reason if that is a recovery. */
      readonly launch?: { readonly recovery?: string };
    }
  | { readonly kind: "ticket taken"; readonly ticket: QueueTicket }
  | { readonly kind: "renting"; readonly launches: RunState["launches"] }
  | { readonly kind: "cloud answered"; readonly machines: NonNullable<DaemonMemory["machines"]> }
  | {
      readonly kind: "launched";
      readonly launch: Pick<Launched, "run" | "sites" | "results" | "seats" | "place">;
      readonly hasOrders: boolean;
    }
  | {
      readonly kind: "instructed";
      readonly policy: NonNullable<RunState["policy"]>;
      readonly queues: boolean;
      readonly login?: Site;
    };

export type DaemonEvent =
  | Observation
  /** Once an earlier daemon's operation has gone. */
  | { readonly kind: "daemon ready"; readonly target?: Target; readonly locks: readonly UserLock[] }
  | { readonly kind: "daemon started"; readonly process: string }
  | { readonly kind: "operation ended"; readonly action: OperationAction; readonly result: OperationResult }
  | { readonly kind: "collected"; readonly action: Action & { kind: "collect" }; readonly failures: readonly string[] }
  | { readonly kind: "checkpoint"; readonly run: RunRecord; readonly isNew?: boolean; readonly trouble?: string };

export type RunEvent = CommandEvent | DaemonEvent;

export interface Transition {
  readonly state: RunState;
  /** They follow once the state is stored. One that a kill cuts off is asked for again, or lapses by itself. */
  readonly actions: readonly Action[];
}
