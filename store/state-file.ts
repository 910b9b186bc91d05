import * as fs from "node:fs";
import * as path from "node:path";
import writeFileAtomic from "write-file-atomic";
import { resolveLocalPath } from "../config/overlay";
import { UserError } from "../config/user-error";
import { exclusivelySync, holdersOf } from "../host/lock";
import { say } from "../host/narration";
import { unlessGone } from "../host/paths";
import { workFolder, type StackIdentity } from "../host/site";
import { isOfEarlierRelease, retireNotes, stateFromNotes } from "./migrations/notes";
import { NO_RUN_STATE, runStateSchema, type RunState } from "./run-state";

// Where the run's state is kept, with the locks of the user's commands and the daemon's log.

const stateFile = (stack: StackIdentity): string => path.join(workFolder(stack), "run-state.json");

/** A stack that is down has an empty one. */
export function readRunState(stack: StackIdentity | undefined): RunState {
  if (!stack) return NO_RUN_STATE;
  const stored = (): string | undefined => unlessGone(() => fs.readFileSync(stateFile(stack), "utf8"));
  // The notes go only once the record is there, so it is looked for again after them.
  const fromNotes = needsMigration(stack) ? stateFromNotes(workFolder(stack)) : NO_RUN_STATE;
  const text = stored();
  try {
    return runStateSchema.parse(text === undefined ? fromNotes : JSON.parse(text));
  } catch {
    if (/"format":\s*([2-9]|\d\d)/.test(text?.slice(0, 20) ?? ""))
      throw new UserError("This stack was last used by a newer release of muster. Upgrade muster.");
    // Pulumi's state and the hosts still have the run, and a down must not be held up.
    if (!damaged.has(stack.id)) say(`${stateFile(stack)} is damaged, so the daemon no longer looks after the run.`);
    damaged.add(stack.id);
    return NO_RUN_STATE;
  }
}

const damaged = new Set<string>();

export function needsMigration(stack: StackIdentity): boolean {
  return !fs.existsSync(stateFile(stack)) && isOfEarlierRelease(workFolder(stack));
}

/** One writer at a time. A stack that is down has no folder, and gets none. */
export function updateRunState<Result extends { readonly state: RunState }>(
  stack: StackIdentity,
  change: (state: RunState) => Result,
): Result {
  if (!fs.existsSync(workFolder(stack))) return change(NO_RUN_STATE);
  const hadNotes = needsMigration(stack);
  const result = exclusivelySync(stateFile(stack), () => {
    const before = readRunState(stack);
    const after = change(before);
    const text = JSON.stringify(runStateSchema.parse(after.state));
    if (hadNotes || text !== JSON.stringify(before)) writeFileAtomic.sync(stateFile(stack), text);
    return after;
  });
  if (hadNotes) retireNotes(workFolder(stack));
  return result;
}

/** A `change` is an operation. A `watch` is a command that follows the run, and only keeps the stack from going down. */
export type UserLock = "change" | "watch";

export const usersLock = (stack: StackIdentity): string => path.join(workFolder(stack), "users");

export function userLocksOn(stack: StackIdentity): UserLock[] {
  return holdersOf(usersLock(stack)).map(({ purpose }) => (purpose === "watch" ? "watch" : "change"));
}

/** The work folder has what the daemon did since the stack came up. A run that gave it duties has its own lines among its results. */
const LOG_FILE = "daemon.log";

export function logEvent(stack: StackIdentity, news: string, { launched, policy } = readRunState(stack)): void {
  const ofRun =
    launched && policy?.run === launched.run.id ? [path.join(resolveLocalPath("/", launched.results), policy.run)] : [];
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
