import { toMilliseconds } from "../plan/outcome";
import { call, inParallel, type Reply } from "./call";
import type { Site } from "./site";

/** Takes one read-only look at each site, or asks only for its run's report. One that does not answer has no entry. */
export async function lookAt(
  sites: readonly Site[],
  question: "look" | "report" = "look",
  renewsGpus = false,
): Promise<Map<Site, Look>> {
  const looks = new Map<Site, Look>();
  await inParallel(sites, async (site) => {
    const asked = Date.now();
    const reply = await call(site, question, { renews_gpus: renewsGpus });
    if (reply.status !== 0) return;
    const { records } = reply;
    const now = toMilliseconds(records.one("now") ?? "");
    // The host read its clock somewhere between the two moments, so only what lies outside them is skew.
    looks.set(site, { records, clockAhead: now - Math.min(Math.max(now, asked), Date.now()) });
  });
  return looks;
}

/** What a host said of itself, and how far its clock is ahead of ours. */
export interface Look {
  readonly records: Reply<"look">["records"];
  readonly clockAhead: number;
}
