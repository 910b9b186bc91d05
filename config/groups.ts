// What the file says of each node.
import type { Place } from "./problems";
import type { LocalDevices } from "./topology";

/** One shell command of the user's, as typed, and the key that it stands under. */
export interface Hook {
  readonly key: string;
  readonly typed: string;
}

export interface Mount {
  /** An absolute path on the controller. */
  readonly from: string;
  /** A folder's contents go to `to`, not the folder itself: rsync's trailing slash. */
  readonly contentsOnly: boolean;
  readonly to: string;
  readonly place: Place;
}

export interface Container {
  readonly image: string;
  /** Before a worker's index is added. */
  readonly name: string;
  readonly pull: boolean;
  readonly pullSeconds: number;
  /** For the host's shell to evaluate, as typed. */
  readonly options: readonly string[];
  readonly setup: readonly Hook[];
  /** Use NVIDIA's runtime where the host has it, as Ray's launcher does. */
  readonly detectRuntime?: boolean;
  /** It is Podman's, and not Docker's. */
  readonly podman?: boolean;
  readonly place: Place;
}

/** What brings up a node, which is the head or a worker, in the order in which it is done. */
export interface NodeSetup {
  /** CHIA runs `activate`, `setup` and `start` in one login shell. Ray gives each command an interactive one. */
  readonly shell: "chia" | "ray";
  readonly init: readonly Hook[];
  readonly mounts: readonly Mount[];
  readonly container?: Container;
  /** In its place on Slurm: the image, and then the modules that come ahead of Apptainer. */
  readonly apptainer?: readonly string[];
  /** Also runs ahead of teardown, builds and ranks. */
  readonly activate: readonly Hook[];
  readonly setup: readonly Hook[];
  readonly start: readonly Hook[];
  readonly resources: Readonly<Record<string, number>>;
  readonly teardown: readonly Hook[];
}

export interface Head {
  readonly host: string;
  /** Where this machine dials it, if `host` is only for its own network. The workers are then reached through it. */
  readonly externalAddress?: string;
  readonly place: Place;
  readonly setup: NodeSetup;
}

/** Workers that are set up alike: a node type, or one entry of `cluster.workers`. */
export interface WorkerGroup {
  readonly type: string;
  /** For an entry of `cluster.workers`, its position there. */
  readonly listedAt?: number;
  readonly place: Place;
  readonly count: number;
  readonly pool: readonly string[];
  /** In a Slurm job, each worker's node, as `@type:index`. The pool then has only the login node. */
  readonly nodes?: readonly string[];
  readonly balance: "cluster" | "worker";
  /** Set where the workers carry ranks. */
  readonly devices?: LocalDevices;
  readonly interfaceName?: string;
  readonly path: string;
  /** Stands in for it on a host that lacks its variable. */
  readonly pathIfUnset?: string;
  readonly dataPath?: string;
  readonly arch?: string;
  readonly gpuRamShare?: number;
  /** Reaches the controller through a forward on its own loopback. */
  readonly tunnel?: boolean;
  /** The cluster's variables, then the group's own, as typed. */
  readonly env: Readonly<Record<string, string>>;
  readonly setup: NodeSetup;
}
