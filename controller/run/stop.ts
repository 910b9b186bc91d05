import { call, inParallel, type Ending } from "../../host/call";
import type { Site } from "../../host/site";

/** Ends the ranks on each site: those of one run, or of any. */
export function stopRuns(sites: readonly Site[], only?: string): Promise<Ending[]> {
  return inParallel(sites, (site) => call(site, "stop_runs", { only }));
}
