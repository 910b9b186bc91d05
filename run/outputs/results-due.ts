import * as fs from "node:fs";
import { workFolder, type StackIdentity } from "../../host/site";
import { slug } from "../../plan/names";
import { markHome, unmarkEveryHome } from "../../sources/cloud/marks";
import type { LaunchJob } from "../../store/jobs";
import { wholeMark } from "../../store/results/notes";
import { runFolder } from "../../store/results/results";

/** For a host that may be written on from now on. If it falls silent, its results no longer count as home. */
export function expectWrites(stack: StackIdentity, host: string, resultsOfRun: string | undefined): void {
  markHome(workFolder(stack), host, false);
  if (resultsOfRun) fs.rmSync(wholeMark(resultsOfRun, slug(host)), { force: true });
}

/** Comes before any rank starts. A recovery goes on under the run's id, so an earlier copy of that is no longer whole. */
export function expectResults({ stack, sites, results, runId, once }: LaunchJob): void {
  for (const { name } of sites) expectWrites(stack, name, runFolder(results, runId));
  // Its tasks may write on any node.
  if (once === "as Ray's driver") unmarkEveryHome(workFolder(stack));
}
