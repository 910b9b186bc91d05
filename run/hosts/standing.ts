// How a run of the history stands, by what this machine knows. It asks neither Pulumi nor a host.
import * as fs from "node:fs";
import { isAlive } from "../../host/process-identity";
import type { StackIdentity } from "../../host/site";
import { slug } from "../../plan/names";
import type { RunEntry } from "../../store/history/history";
import type { WatchJob } from "../../store/jobs";
import { outcomeIn, type KeptRun } from "../../store/results/kept-runs";
import { wholeMark } from "../../store/results/notes";
import { runFolder } from "../../store/results/results";
import { hasRunFile, readRunFile } from "../../store/run-json";
import type { Launched, RunEnding, RunState } from "../../store/run-state";
import { metadataIn, publishedTree } from "../../store/source/published";
import { readRunState } from "../../store/state-file";
import { stacksWithWork } from "../../store/work-folder";
import { endingOf, recovers, runToFollow } from "../lifecycle/queries";
import { isBeingChanged } from "./advance";

export type RunStanding =
  /** For other runs, or for GPUs, with no stack yet. */
  | { readonly state: "waiting" | "starting" }
  | { readonly state: "queued"; readonly stack: StackIdentity }
  /** Its results have yet to come home. */
  | { readonly state: "running"; readonly stack: StackIdentity; readonly job: WatchJob }
  /** Another machine is its controller. */
  | { readonly state: "elsewhere" }
  /** One that is `unfinished` has left no word of its end. */
  | {
      readonly state: "succeeded" | "failed" | "stopped" | "not started" | "unfinished" | "damaged";
      readonly why?: string;
    };

export function isOpen({ state }: RunStanding): boolean {
  return ["waiting", "starting", "queued", "running"].includes(state);
}

/** Its ranks have been launched, by this machine. */
export function hasStarted(entry: RunEntry): boolean {
  return entry.folder !== undefined && hasRunFile(entry.folder);
}

export function hasStarter({ starter }: RunEntry): boolean {
  return starter !== undefined && isAlive(starter);
}

/** By name, the stacks that are up. A long history reads each of them once. */
export type StackStates = (name: string) => readonly { readonly stack: StackIdentity; readonly state: RunState }[];

export const statesOfStack: StackStates = (name) =>
  stacksWithWork(name).map((stack) => ({ stack, state: readRunState(stack) }));

/** A command that has followed it to its end knows that sooner than the daemon does. */
function isHome({ results, run, sites }: Launched, state: RunState): boolean {
  const folder = runFolder(results, run.id);
  if (!sites.every(({ name }) => fs.existsSync(wholeMark(folder, slug(name))))) return false;
  const outcome = outcomeIn(folder);
  return outcome === "succeeded" || ((outcome === "failed" || outcome === "stopped") && !recovers(state, run.id));
}

/** `outcome` gives what its results say. */
export function standingOfRun(
  entry: RunEntry,
  statesOf = statesOfStack,
  outcome = (): KeptRun["outcome"] => (entry.folder ? outcomeIn(entry.folder) : "not started"),
): RunStanding {
  const { id, unstarted } = entry;
  // An `up` may have started it after all.
  if (unstarted && !hasStarted(entry))
    return unstarted.why === undefined ? { state: "stopped" } : { state: "not started", why: unstarted.why };
  // It is asked first, so that a starter which ends meanwhile has left its run in the state.
  const isStarting = hasStarter(entry);
  const stacks = entry.stack === undefined ? [] : statesOf(entry.stack);
  let ending: RunEnding | undefined;
  for (const { stack, state } of stacks) {
    const followed = runToFollow(state);
    if (followed?.run.id === id && !isHome(followed, state))
      return { state: "running", stack, job: { ...followed, stack } };
    if (state.ticket?.run === id) return { state: "queued", stack };
    ending ??= endingOf(state, id);
  }
  const known = outcome();
  if (known !== "started" && known !== "not started") return endedAs(known, entry);
  if (ending?.how === "stopped") return { state: "stopped" };
  if (ending?.how === "given up") return { state: known === "started" ? "failed" : "not started", why: ending.why };
  if (isStarting) return { state: entry.isWaiting ? "waiting" : "starting" };
  if (entry.via !== undefined) return { state: "elsewhere" };
  if (stacks.some(({ stack }) => isBeingChanged(stack) && metadataIn(publishedTree(stack)).run === id))
    return { state: "starting" };
  if (known === "started") return { state: "unfinished" };
  return { state: "not started", why: entry.starter && "the process that was to start it has ended, as at a reboot" };
}

/** For a run whose results the caller has just brought home. */
export function standingAtHome(entry: RunEntry): RunStanding {
  const state = entry.folder && outcomeIn(entry.folder);
  return state === "succeeded" || state === "failed" || state === "stopped"
    ? endedAs(state, entry)
    : standingOfRun(entry);
}

/** The host of a run that has missed its turn records that as a failure. */
function endedAs(state: "succeeded" | "failed" | "stopped" | "damaged", { folder }: RunEntry): RunStanding {
  const why = state === "failed" && folder ? readRunFile(folder).unstarted : undefined;
  return why === undefined ? { state } : { state: "not started", why };
}

/** The rest of a sentence that begins with the run. */
export function describeStanding(standing: RunStanding): string {
  const why = "why" in standing && standing.why ? `: ${standing.why.replace(/\.$/, "")}` : "";
  const words = {
    waiting: "is waiting to start",
    starting: "is starting",
    queued: "is queued",
    running: "is running",
    elsewhere: "has another machine as its controller",
    succeeded: "succeeded",
    failed: "failed",
    stopped: "was stopped",
    "not started": "never started",
    unfinished: "has left no word of its end",
    damaged: "has a damaged record",
  };
  return words[standing.state] + why;
}
