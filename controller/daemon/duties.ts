import { hasKit } from "../state/work-folder";
import type { Site, StackIdentity } from "../../host/site";
import type { WatchJob } from "../jobs";
import { isKnownClean } from "../reconcile/survey";
import { endingOf, readNote } from "./notes";

// What there is for the daemon to do, beside listening for joiners. It runs only while there is something.

export function runToFollow(stack: StackIdentity): WatchJob | undefined {
  const watch = readNote(stack, "watch");
  return watch && !endingOf(stack, watch.run)?.isCollected ? watch : undefined;
}

/** `muster stop` keeps the cluster. */
export function isDueDown(stack: StackIdentity): boolean {
  const duties = readNote(stack, "duties");
  const ending =
    duties?.endsDown && readNote(stack, "watch")?.run.id === duties.run
      ? endingOf(stack, { id: duties.run })
      : undefined;
  return readNote(stack, "leaving") !== undefined || (ending?.isCollected === true && ending.how !== "stopped");
}

/** A host that the run has yet to leave may hold its latest checkpoint, or its ranks. */
export function hostsToClean(stack: StackIdentity): Site[] {
  const unclean = (readNote(stack, "retired")?.sites ?? []).filter((site) => !isKnownClean(stack, site));
  const inUse = unclean.length > 0 ? (runToFollow(stack)?.sites ?? []) : [];
  return unclean.filter(({ id }) => inUse.every((site) => site.id !== id));
}

export function hasDuty(stack: StackIdentity): boolean {
  return (
    hasKit(stack) &&
    ((runToFollow(stack) ?? readNote(stack, "ticket")?.run) !== undefined ||
      isDueDown(stack) ||
      hostsToClean(stack).length > 0)
  );
}
