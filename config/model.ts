import type { Publish, RunOptions } from "./job";
import type { Machine } from "./machines";
import type { Place, Problem } from "./problems";
import type { LocalDevices, Topology } from "./topology";
import type { Tunnelled } from "./tunnelled";
import type { Variables } from "./variables";

/** How ssh reaches a host. What is left out comes from the user's ssh config. */
export interface Login {
  readonly target: string;
  readonly user?: string;
  readonly port?: number;
  readonly identityFile?: string;
  readonly options: readonly string[];
  readonly forwardAgent?: boolean;
}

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
  readonly place: Place;
}

/** What brings up a node, which is the head or a worker, in the order in which it is done. */
export interface NodeSetup {
  /** CHIA runs `activate`, `setup` and `start` in one login shell. Ray gives each command an interactive one. */
  readonly shell: "chia" | "ray";
  readonly init: readonly Hook[];
  readonly mounts: readonly Mount[];
  readonly container?: Container;
  /** Also runs ahead of teardown, builds and ranks. */
  readonly activate: readonly Hook[];
  readonly setup: readonly Hook[];
  readonly start: readonly Hook[];
  readonly resources: Readonly<Record<string, number>>;
  readonly teardown: readonly Hook[];
}

export interface Head {
  readonly host: string;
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
  readonly balance: "cluster" | "worker";
  /** Set where the workers carry ranks. */
  readonly devices?: LocalDevices;
  readonly interfaceName?: string;
  readonly path: string;
  readonly dataPath?: string;
  readonly arch?: string;
  readonly gpuRamShare?: number;
  /** Reaches the controller through a forward on its own loopback. */
  readonly tunnel?: boolean;
  /** The cluster's variables, then the group's own, as typed. */
  readonly env: Readonly<Record<string, string>>;
  readonly setup: NodeSetup;
}

/** A cluster file, whichever dialects it is written in. */
export interface ClusterModel {
  /** Where the file's relative paths start. */
  readonly folder: string;
  readonly files: readonly string[];
  readonly head?: Head;
  /** The variables for every worker and for the build gate, as typed. */
  readonly env: Readonly<Record<string, string>>;
  /** In file order. */
  readonly groups: readonly WorkerGroup[];
  readonly logins: ReadonlyMap<string, Login>;
  /** The VMs to rent, by host. The target of such a host's login is known only once the VM exists. */
  readonly machines: ReadonlyMap<string, Machine>;
  /** There is a cloud section, whatever its counts. */
  readonly mayRent: boolean;
  readonly tunnelled: Tunnelled;
  /** Patterns that mounts leave out, and the names of files in each folder that list more. */
  readonly mountFilters: { readonly exclude: readonly string[]; readonly files: readonly string[] };
  readonly topology?: Topology;
  readonly publish?: Publish & { readonly place: Place };
  /** `place` is that of `results`. */
  readonly run: RunOptions & { readonly place: Place };
  readonly variables: Variables;
  readonly warnings: readonly Problem[];
  /** What can be planned, but not brought up. */
  readonly unsupported: readonly Problem[];
  /** Variables that `env` lacks. A preview goes on without them. */
  readonly unsetInEnv: readonly Problem[];
}
