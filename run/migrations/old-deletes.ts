import * as fs from "node:fs";
import * as path from "node:path";
import { call, inParallel } from "../../host/call";
import { workFolder, type Site } from "../../host/site";
import { stopRuns } from "../hosts/stop";
import type { StackRecord } from "../../store/record";
import { collectOutputs, verdictsOn } from "../outputs/collect";
import { KEPT_LIST } from "../../store/results/notes";
import type { CopyOptions } from "../outputs/copy-plan";

/**
 * The deletes that an earlier release has stored take results with them. For the hosts among `leaving` that still have
 * those, this stops the ranks and saves what they wrote. The result has a line for each failure.
 */
export async function saveFromOldDeletes(
  { ledger, run, unguardedSites }: StackRecord,
  leaving: readonly Site[],
  options: Pick<CopyOptions, "results" | "collectRules">,
): Promise<string[]> {
  const asked = unguardedSites.filter((site) => leaving.some(({ id }) => id === site.id));
  const replies = await stopRuns(asked);
  const sites = asked.filter((_, index) => replies[index]?.status === 0);
  if (!ledger || sites.length === 0) return [];
  const work = workFolder(ledger.stack);
  const operation = `saving-${process.pid}`;
  const { failures } = await collectOutputs({ ...options, work, sites, run: run?.id, operation });
  const owned = sites.filter(({ id }) => ledger.sites.some((site) => site.id === id));
  await inParallel(owned, async (site) => {
    const settings = { verdicts: verdictsOn(work, site, operation), keep_rest: true };
    const { records } = await call(site, "settle_stores", settings);
    for (const folder of records.all("muster-kept"))
      fs.appendFileSync(path.join(options.results, KEPT_LIST), `${site.name} keeps outputs in ${folder}\n`);
  });
  return failures.map(({ message }) => message);
}
