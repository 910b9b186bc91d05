import { call, inParallel, type Reply } from "../host/call";
import type { Site } from "../host/site";

// A box that has dialled in has stopped only once it has sent its results.
const SECONDS = 7200;

/** Ends the ranks on each site. */
export function stopRuns(sites: readonly Site[]): Promise<Reply[]> {
  return inParallel(sites, (site) => call(site, "stop_runs", SECONDS));
}
