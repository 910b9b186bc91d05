import type { Checkpoint } from "../config/job";
import type { MergedDocument } from "../config/overlay";
import { type PlaceKind, type RunPlace } from "../config/places";
import type { Place } from "../config/problems";
import type { SlurmNodes } from "../config/slurm";
import type { ClusterJoin } from "../config/topology";
import type { Values } from "../config/variables";
import type { SettingsOf, WorkerValues } from "../host/protocol";
import type { Site, StackIdentity } from "../host/site";
import type { Envelope } from "../plan/envelope";
import type { Member } from "../plan/layout";
import type { Seat } from "../plan/placement";
import type { WorkerSettings } from "../plan/rank-environment";
import type { Lane } from "../plan/tunnels";
import type { HubFacts, Wiring } from "../plan/wiring";
import type { RunFile } from "./run-json";
import type { RunRecord } from "./schema";

// What the program hands, as JSON, to the steps that run in Node, and what they hand back through the stack's state.

export interface LaunchWorker {
  readonly member: Member;
  readonly settings: WorkerSettings;
  /** What the worker scripts need to know of the worker. */
  readonly bash: WorkerValues;
}

export interface WindowJob {
  /** Without the token. */
  readonly join: ClusterJoin;
  readonly place: Place;
  /** Each listed host and its probe's reply. */
  readonly probes: readonly (readonly [string, string])[];
  readonly joiner?: JoinerJob;
}

/** What makes a joiner ready, but for who and where it is. */
export interface JoinerJob {
  readonly settings: Pick<WorkerSettings, "env" | "gpuRamShare">;
  readonly claim: SettingsOf<"claim">;
  readonly node?: SettingsOf<"node_start">;
  readonly mounts: readonly { readonly from: string; readonly to: string }[];
  readonly mountOptions: readonly string[];
  readonly build: Omit<SettingsOf<"build">, "nonce" | "workers">;
  readonly worker: WorkerValues;
}

/** The run goes on under its own id. */
export interface Recovery {
  readonly of: RunRecord;
  readonly why: string;
  /** Of `max_restarts`, how many it has used. */
  readonly restarts: number;
  /** The hosts that are down or do not answer, and by when on `monotonic` those have stopped their own ranks. */
  readonly silent: readonly string[];
  readonly notBefore: number;
  readonly move?: "on" | "back";
}

/** What run.json has of a run that only the program knows. */
export type Particulars = Pick<RunFile, "gpus" | "env">;

export interface LaunchJob {
  readonly stack: StackIdentity;
  readonly runId: string;
  readonly sites: readonly Site[];
  readonly controller?: Envelope["controller"];
  /** The rest of the command is in the manifest. */
  readonly interpreter: readonly string[];
  /** What the manifest's script holds, with its variables' values. */
  readonly line?: string;
  readonly secrets: readonly string[];
  /** The listed ones, in rank order. */
  readonly workers: readonly LaunchWorker[];
  /** Set where the ranks are a Slurm job's. */
  readonly sbatch?: readonly string[];
  /** Set where the one worker waits on its host. */
  readonly hostWait?: HostWait & { readonly candidates?: readonly string[] };
  readonly flodl: boolean;
  /** Set where the program is not started once for each rank. */
  readonly once?: "per worker" | "per run" | "as Ray's driver";
  /** Its one process waits for the user's terminal. */
  readonly isInteractive?: boolean;
  readonly emptiesOutput?: boolean;
  readonly particulars?: Particulars;
  /** For floDl's own window. */
  readonly joinTimeouts?: Pick<ClusterJoin, "join_timeout" | "max_join_timeout">;
  readonly maxRestarts: number;
  readonly unreachableSeconds: number;
  readonly shareDevices: boolean;
  readonly results: string;
  readonly window?: WindowJob;
  readonly timeouts?: Pick<SettingsOf<"start">, "stop_seconds" | "stall_seconds" | "recovers">;
  /** The ranks start with the last whole set of the first run in `from` that has one. */
  readonly checkpoint?: { readonly path: string; readonly shared?: boolean; readonly from?: readonly string[] };
  readonly recovery?: Recovery;
  readonly minRanks?: number;
  /** Of every worker, for the daemon to work out a recovery from. */
  readonly seats?: readonly Seat[];
  readonly place?: RunPlace;
  /** A later step starts the daemon, with its orders. */
  readonly hasOrders?: boolean;
}

export interface ListenJob {
  readonly stack: StackIdentity;
  readonly results: string;
  readonly port: number;
  readonly bind: string;
  readonly token: string;
  /** For a joiner that has a run. */
  readonly claim?: SettingsOf<"claim">;
}

export interface WatchJob {
  readonly stack: StackIdentity;
  readonly run: RunRecord;
  readonly sites: readonly Site[];
  readonly results: string;
  readonly seats?: readonly Seat[];
}

/** A Pulumi project of the user's. */
export interface Project {
  readonly folder: string;
  readonly stack: string;
}

export interface RecoveryOrders {
  readonly given: Given<string>;
  readonly rerun?: string;
  readonly mounted: Mounted;
  /** Every host that the file could use. */
  readonly hosts: readonly Site[];
  /** `run.unreachable_timeout`. */
  readonly seconds: number;
}

export interface QueueOrders extends Pick<RecoveryOrders, "given" | "rerun" | "mounted"> {
  readonly wait: Wait;
}

export interface ClusterOrders {
  readonly site: Site;
  readonly request: JobRequest;
}

/** What sbatch is to be asked for. */
export interface JobRequest extends Pick<SlurmNodes, "count" | "gpus" | "options"> {
  /** The most that any node has. */
  readonly ranks: number;
  readonly requeues: boolean;
}

/** For a run with several places. Its `wait` is for the user's own hosts. */
export interface PlaceOrders extends QueueOrders {
  readonly first: PlaceKind;
  readonly own: readonly Site[];
  readonly cluster?: ClusterOrders;
  /** In seconds. */
  readonly after?: number;
}

/** What the daemon needs to know when a queued run's turn has come. */
export interface Wait {
  readonly seats: readonly Seat[];
  /** The positions among them of the workers that may go to another host. */
  readonly movable: readonly number[];
}

/** A run that waits on its host. One that first waits for its inputs takes its place in the queue only then. */
export interface HostWait {
  readonly place?: { readonly number: number; readonly since: number };
}

/** `run.notify`, with its variables' values. */
export interface Notifier {
  readonly hook: string;
  /** Where it runs. */
  readonly folder: string;
}

/** What the file asks of the daemon for one run. They are stored, so later releases must go on reading them. */
export interface Orders {
  readonly cluster: string;
  readonly run: string;
  readonly checkpoint?: Checkpoint;
  readonly recovery?: RecoveryOrders;
  readonly queue?: QueueOrders;
  readonly places?: PlaceOrders;
  readonly endsDown: boolean;
  readonly notify?: Notifier;
  /** The VMs. After `renewableUntil`, in seconds, a recovery does not replace one. */
  readonly machines?: readonly { readonly host: string; readonly name: string; readonly renewableUntil?: number }[];
  /** Set for plain `pulumi`. */
  readonly project?: Project;
}

export interface DaemonJob {
  readonly stack: StackIdentity;
  readonly listen?: ListenJob;
  readonly orders?: Orders;
  /** Pulumi's, which are never stored. */
  readonly variables?: NodeJS.ProcessEnv;
  readonly isRevived?: boolean;
}

export interface WaitJob extends WatchJob {
  /** It is a step of an operation, whose lock keeps the daemon from beginning one. */
  readonly holdsLock?: boolean;
  /** How to run it again, where the usual words would not do. */
  readonly again?: string;
  /** It is a sweep's, which is not run again by itself. */
  readonly isPoint?: boolean;
  /** The user is shown the ranks' output, and will type the command again to repeat it. */
  readonly isWatched?: boolean;
  readonly unreachableSeconds: number;
  readonly secrets: readonly string[];
}

/** One end of a tunnel, with whatever it needs beside the wiring. */
export interface TunnelEnd {
  readonly site: Site;
  readonly settings?: Pick<SettingsOf<"open_gate">, "prepare" | "prepare_token" | "secrets">;
}

export interface LinkJob {
  readonly part: string;
  readonly hub: TunnelEnd;
  readonly spoke: TunnelEnd;
  readonly wiring: Wiring;
  readonly spokeDials: boolean;
  /** Where to dial, if the two ends are on one network. */
  readonly privateAddress?: string;
}

export interface NeighbourJob {
  readonly part: string;
  readonly hub: Site;
  readonly neighbour: Site;
  readonly lane: Lane;
  readonly facts: HubFacts;
}

/** A node that has been brought up, and what it said of its Ray. */
export interface StartedNode {
  readonly site: Site;
  readonly title: string;
  readonly key: string;
  readonly container?: string;
  readonly resources: Readonly<Record<string, number>>;
  readonly report: string;
}

export interface JoinJob {
  readonly head: StartedNode;
  readonly workers: readonly StartedNode[];
}

/** A cluster as the user has given it to one `up`. A recovery works from this, and not from what is on disk by then. */
export interface Given<Document = MergedDocument> {
  readonly document: Document;
  /** Where its relative paths start. */
  readonly folder: string;
  readonly values: Values;
  /** For a point of a sweep. */
  readonly point?: {
    readonly sources: Readonly<
      Record<string, { readonly digest: string; readonly commit?: string; readonly folder: string }>
    >;
    readonly metrics?: string;
  };
  readonly args?: readonly string[];
  readonly moreArgs?: readonly string[];
  readonly replay?: string;
  readonly resultsName?: string;
  /** Its file stands for the options of `muster run`. */
  readonly isFromOptions?: boolean;
  readonly emptiesOutput?: boolean;
}

export interface Mounted {
  readonly digest: string;
  /** Small enough for rsync to compare by content. By size and date it would miss some edits. */
  readonly small: boolean;
}

/** As check_needs in build.sh takes them: each variable's name, the files that may set it, and what to say if it is unset. */
export interface VariableNeeds {
  readonly build_needs?: readonly string[];
  readonly run_needs?: readonly string[];
}
