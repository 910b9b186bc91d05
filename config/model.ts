import type { Head, WorkerGroup } from "./groups";
import type { Publish, RunOptions } from "./job";
import type { Machine } from "./machines";
import { type PlaceKind, type RunPlace } from "./places";
import type { Place, Problem } from "./problems";
import type { SlurmNodes } from "./slurm";
import type { Topology } from "./topology";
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
  /** The host through which it is reached. */
  readonly via?: Login;
}

/** What differs from one of a run's places to another. */
export type PlaceHosts = Pick<
  ClusterModel,
  "head" | "groups" | "joiner" | "logins" | "machines" | "slurm" | "tunnelled" | "cluster" | "at"
>;

/** A cluster file, whichever dialects it is written in. */
export interface ClusterModel {
  /** The file's own. Its hosts are those of the first, unless it is `at` another. */
  readonly places: readonly PlaceKind[];
  readonly at?: RunPlace;
  readonly hostsAt: (place: RunPlace) => PlaceHosts;
  readonly canMove: boolean;
  /** The seconds that a run waits before its VMs are rented. */
  readonly after?: number;
  /** The Slurm cluster that is one of its places. The stack keeps its folder there wherever the run is. */
  readonly cluster?: { readonly nodes: SlurmNodes; readonly login: Login; readonly groups: readonly WorkerGroup[] };
  /** Where the file's relative paths start. */
  readonly folder: string;
  readonly files: readonly string[];
  /** The name of the stack's folder among the results, where another stack has taken its own. */
  readonly resultsName?: string;
  /** Its file stands for the options of `muster run`. */
  readonly isFromOptions?: boolean;
  /** Its run has the stack by chance, and so must not find what the last one has left in MUSTER_OUTPUT_DIR. */
  readonly emptiesOutput?: boolean;
  readonly head?: Head;
  /** The variables for every worker and for the build gate, as typed. */
  readonly env: Readonly<Record<string, string>>;
  /** In file order. */
  readonly groups: readonly WorkerGroup[];
  /** Set where machines may join. */
  readonly joiner?: WorkerGroup;
  readonly logins: ReadonlyMap<string, Login>;
  /** The VMs to rent, by host. The target of such a host's login is known only once the VM exists. */
  readonly machines: ReadonlyMap<string, Machine>;
  /** Set where the workers are a Slurm job's nodes. */
  readonly slurm?: SlurmNodes;
  /** There is a cloud section, whatever its counts. */
  readonly mayRent: boolean;
  readonly tunnelled: Tunnelled;
  /** Patterns that mounts leave out, and the names of files in each folder that list more. */
  readonly mountFilters: { readonly exclude: readonly string[]; readonly files: readonly string[] };
  readonly topology?: Topology;
  /** `auth_mode`. */
  readonly rayAuthMode?: string;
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
