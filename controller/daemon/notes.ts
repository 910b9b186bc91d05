import * as fs from "node:fs";
import * as path from "node:path";
import writeFileAtomic from "write-file-atomic";
import { resolveLocalPath } from "../../config/overlay";
import { workFolder, type Site, type StackIdentity } from "../../host/site";
import type { Refusal } from "../../plan/refusals";
import type { MachineState } from "../state/stored-machine";
import type { Project, WatchJob } from "../jobs";
import type { RunRecord } from "../state/schema";

// What the daemon, the steps and the commands tell each other, as files in the work folder. None holds a secret.

interface Notes {
  /** The run to look after. The launch writes it, and the launch's delete removes it. */
  watch: WatchJob;
  /** What the file asks for beyond that. The orders themselves are a secret of the stack's. */
  duties: { run: string; recovers: boolean; endsDown: boolean; checkpoint?: string };
  /** A recovery has begun, and its ranks are not yet in the state. */
  recovering: { run: string; why: string };
  /** When the time of the hosts that are silent runs out. */
  due: { at: number };
  /** An `up` has begun to start this job, from the checkpoint of one of these runs. The launch removes it. */
  starting: { job: string; resumes?: readonly string[] };
  /** Recoveries that have failed in a row, and the spares that they were tried on. */
  setbacks: { run: string; count: number; at: number; spares: string[] };
  /** The run is over for good. `isCollected` once no more copies of its results will be tried. */
  ending: { run: string; how: "ended" | "stopped" | "given up"; isCollected?: boolean; host?: string; why?: string };
  /** `on_end` has begun to take the stack down. */
  leaving: { cluster: string; project?: Project };
  /** Hosts that were given up, and are cleaned if they come back. */
  retired: { results: string; sites: readonly Site[] };
  /** The stack's place in its hosts' queues. `run` is set while one waits, and `isServed` once its ranks have started. */
  ticket: {
    stack: StackIdentity;
    number: number;
    since: number;
    sites: readonly Site[];
    run?: string;
    isServed?: boolean;
  };
  /** Why no whole checkpoint can be taken. */
  trouble: { run: string; why: string; since: number };
  /** By VM, what the last `up` set out to launch. */
  trying: Record<string, Pick<Refusal, "cloud" | "type" | "choice">>;
  /** By VM, how it stood when the daemon last had the cloud asked. One that is gone has no entry. */
  machines: Record<string, MachineState>;
  /** The daemon is running an operation. */
  errand: { what: "pulumi" | "cleaning" };
  process: { pid: number };
}

/** The variable that marks an operation of the daemon's, and all that it starts on this machine but the ranks. */
export const MARKER = "muster_errand";

export const isOnErrand = (): boolean => process.env[MARKER] !== undefined;

function fileOf(stack: StackIdentity, name: keyof Notes): string {
  return path.join(workFolder(stack), `daemon.${name}`);
}

export function readNote<Name extends keyof Notes>(stack: StackIdentity, name: Name): Notes[Name] | undefined {
  try {
    return JSON.parse(fs.readFileSync(fileOf(stack, name), "utf8")) as Notes[Name];
  } catch {
    return undefined;
  }
}

/** Without a value, it is removed. A stack that is down has no folder, and gets none. */
export function writeNote<Name extends keyof Notes>(stack: StackIdentity, name: Name, value?: Notes[Name]): void {
  if (value === undefined) fs.rmSync(fileOf(stack, name), { force: true });
  else if (fs.existsSync(workFolder(stack))) writeFileAtomic.sync(fileOf(stack, name), JSON.stringify(value));
}

export function endingOf(stack: StackIdentity, { id }: Pick<RunRecord, "id">): Notes["ending"] | undefined {
  return [readNote(stack, "ending")].find((ending) => ending?.run === id);
}

/** The work folder has what the daemon did since the stack came up. A run that gave it duties has its own lines among its results. */
export const LOG_FILE = "daemon.log";

export function tell(stack: StackIdentity, news: string): void {
  const [watch, duties] = [readNote(stack, "watch"), readNote(stack, "duties")];
  const ofRun =
    watch && duties?.run === watch.run.id ? [path.join(resolveLocalPath("/", watch.results), duties.run)] : [];
  const line = `${new Date().toLocaleString("sv")} ${news.replaceAll("\n", "\n    ")}\n`;
  for (const folder of [workFolder(stack), ...ofRun]) {
    try {
      fs.appendFileSync(path.join(folder, LOG_FILE), line);
    } catch {
      // A full disk is no reason to give up on the run.
    }
  }
}

export function linesOfLog(folder: string): string[] {
  const file = path.join(folder, LOG_FILE);
  return fs.existsSync(file) ? fs.readFileSync(file, "utf8").split("\n").slice(0, -1) : [];
}
