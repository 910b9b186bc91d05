// What one operation is asked to do. It is made once, and reaches the program and the steps whole, in the engine's
// environment. So nothing that another command can write lies between the typing and the run. It may hold secrets.
import { addressTo, type Audience } from "../config/advice";
import type { RunPlace } from "../config/places";
import { giveUpOn } from "../host/connections";
import type { CollectRules } from "../plan/collect-rules";
import type { Seat } from "../plan/placement";
import type { Refusal } from "../plan/refusals";
import type { Given } from "./jobs";
import type { Owner } from "./project/owner";

/** What `muster run` has settled beside the file that stands for its options. */
export interface Submission {
  /** The id that the run is to have. */
  readonly id?: string;
  /** By host, the GPUs that no other run of the project is about to take. */
  readonly gpus?: Readonly<Record<string, readonly number[]>>;
  /** The source as it was when the command was typed, for a run that has waited. */
  readonly point?: Given["point"];
  /** The results of a run whose packages this one is to have. */
  readonly versionsOf?: string;
  readonly isInteractive?: boolean;
  readonly emptiesOutput?: boolean;
  /** When the command was typed, in seconds. */
  readonly epoch?: number;
}

/** In place of the stack's config. Each key is that of `ClusterArgs`, or says what it is. */
export interface UpRequest {
  readonly file: string;
  readonly owner?: Owner;
  /** For the file's variables, ahead of those in the config. */
  readonly values?: Readonly<Record<string, string>>;
  readonly moreArgs?: readonly string[];
  readonly rerun?: string;
  readonly replay?: string;
  readonly resume?: string;
  readonly queue?: boolean;
  readonly addOnly?: boolean;
  readonly seats?: readonly Seat[];
  /** For `muster run`. */
  readonly submission?: Submission;
  /** The id that a new stack gets. Its connections, which are being opened already, are named after that. */
  readonly newId?: string;
  /** The choices of VMs that the clouds have refused in this command's earlier tries. */
  readonly refusals?: readonly Refusal[];
}

export interface DownRequest {
  /** As the file has them now. */
  readonly collectRules?: CollectRules;
  readonly results?: string;
  /** A folder in which `SITE.said` has the discards that were announced. `SITE.late` gets them if they have changed. */
  readonly told?: string;
  /** The hosts that the user gives up. */
  readonly forget?: readonly string[];
  /** Nothing has been mended since the last try. */
  readonly isRetry?: boolean;
}

/** The daemon's `up`. The program takes the rest from the orders in its state. */
export interface DaemonRequest {
  readonly cluster: string;
  /** The hosts that it has given up, and by their ids the sites of VMs that are to be replaced. */
  readonly silent: readonly string[];
  readonly endedSites: readonly string[];
  /** Where the run is to start, unless it stays in its place. */
  readonly place?: RunPlace;
  /** Set where it has lost no host. On the way `back`, ranks that are still running are left as they are. */
  readonly move?: "on" | "back";
  /** The run stays as it is. */
  readonly onlyEndsVms?: boolean;
}

export interface Request {
  /** Absent under plain `pulumi`. */
  readonly command?: { readonly stack: string; readonly engine: string; readonly hasOwnBackend: boolean };
  readonly audience?: Audience;
  readonly up?: UpRequest;
  readonly down?: DownRequest;
  readonly daemon?: DaemonRequest;
}

export function requestVariable(request: Request): NodeJS.ProcessEnv {
  return { muster_request: JSON.stringify(request) };
}

let own: Request | undefined;

/** Of the operation that this process is a part of. Under plain `pulumi` it is empty, unless the daemon has begun that. */
export function currentRequest(): Request {
  return (own ??= JSON.parse(process.env.muster_request ?? "{}") as Request);
}

export function isFromCommand(): boolean {
  return currentRequest().command !== undefined;
}

/** For the start of the program, or of the steps' server. */
export function heedRequest(): void {
  const { audience = {}, daemon } = currentRequest();
  addressTo(() => audience);
  if (daemon) giveUpOn([...daemon.silent, ...daemon.endedSites]);
}
