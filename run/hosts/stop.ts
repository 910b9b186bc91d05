import { call, inParallel } from "../../host/call";
import type { Ending } from "../../host/program";
import type { Site } from "../../host/site";

/** Ends the ranks on each site: those of one run, or of any. A run that is about to go on `keepsGpus`. */
export function stopRuns(sites: readonly Site[], only?: string, keepsGpus = false): Promise<Ending[]> {
  return inParallel(sites, (site) => call(site, "stop_runs", { only, keeps_gpus: keepsGpus }));
}
