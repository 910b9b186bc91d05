import type { Publish, RunOptions } from "./job";
import type { Place, Problem } from "./problems";
import type { LocalDevices, Topology } from "./topology";
import type { Variables } from "./variables";

/** How ssh reaches a host. What is left out comes from the user's ssh config. */
export interface Login {
  readonly target: string;
  readonly user?: string;
  readonly port?: number;
  readonly identityFile?: string;
  readonly options: readonly string[];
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
}

/** A cluster file, whichever dialects it is written in. */
export interface ClusterModel {
  readonly name: string;
  /** Where the file's relative paths start. */
  readonly folder: string;
  readonly files: readonly string[];
  /** In file order. */
  readonly groups: readonly WorkerGroup[];
  readonly logins: ReadonlyMap<string, Login>;
  readonly topology?: Topology;
  readonly publish?: Publish & { readonly place: Place };
  readonly run: RunOptions;
  readonly variables: Variables;
  readonly warnings: readonly Problem[];
  /** What can be planned, but not brought up. */
  readonly unsupported: readonly Problem[];
  /** Variables that `env` lacks. A preview goes on without them. */
  readonly unsetInEnv: readonly Problem[];
}
