import type { Settings } from "../host/shell";
import type { Site, StackIdentity } from "../host/site";
import type { Envelope } from "../plan/envelope";
import type { Member } from "../plan/layout";
import type { WorkerSettings } from "../plan/rank-environment";
import type { Lane } from "../plan/tunnels";
import type { HubFacts, Wiring } from "../plan/wiring";
import type { RunManifest } from "./manifest-file";
import type { SourceState } from "./source";

// What the program hands, as JSON, to the steps that run in Node, and what they hand back through the stack's state.

export interface PublishJob {
  readonly stack: StackIdentity;
  /** The folder of ours that holds the tree, and the folder that serves it as `tree` if the file names one. */
  readonly base: string;
  readonly to?: string;
  readonly source: SourceState;
  readonly manifest: Omit<RunManifest, "built">;
  readonly gate?: { readonly site: Site; readonly settings: Settings };
}

export interface Published {
  readonly run: string;
  readonly rustc?: string;
}

export interface LaunchJob {
  readonly runId: string;
  readonly sites: readonly Site[];
  readonly controller?: Envelope["controller"];
  readonly cwd: string;
  readonly command: readonly string[];
  readonly secrets: readonly string[];
  /** In rank order. `bash` is what the worker scripts need to know of the worker. */
  readonly workers: readonly { readonly member: Member; readonly settings: WorkerSettings; readonly bash: Settings }[];
}

/** A run that has started. It is stored in the stack's state, so later releases must go on reading it. */
export interface RunRecord {
  readonly format: 1;
  readonly id: string;
  readonly master: string;
  readonly members: readonly Member[];
}

export interface WaitJob {
  readonly run: RunRecord;
  readonly sites: readonly Site[];
  readonly unreachableSeconds: number;
  readonly secrets: readonly string[];
}

/** One end of a tunnel, with whatever it needs beside the wiring. */
export interface TunnelEnd {
  readonly site: Site;
  readonly settings?: Settings;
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
