import { existsSync, mkdirSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import * as path from "node:path";
import { isDeepStrictEqual } from "node:util";
import { siteOf, workFolder, type Site, type StackIdentity } from "../host/site";
import type { Plan, PlannedHost } from "../plan/plan";
import type { Ledger, LedgerSite } from "./memory";
import { lookAt, type Look } from "./status";

export interface Survey {
  readonly ledger: Ledger;
  /** Of every site that the stack has had before and that answered. */
  readonly looks: ReadonlyMap<Site, Look>;
  /** Sites that nothing of ours can be on yet. */
  readonly untouched: readonly Site[];
}

/** The scripts leave this file once a site is known to hold nothing of the stack's. */
function cleanMark(stack: StackIdentity, site: Site): string {
  return path.join(workFolder(stack), `clean.${site.id}`);
}

export function isKnownClean(stack: StackIdentity, site: Site): boolean {
  return existsSync(cleanMark(stack, site));
}

/** Looks at the hosts that the stack already has, and works out the next ledger. It changes nothing. */
export async function survey(
  stack: StackIdentity,
  plan: Plan,
  last: Ledger | undefined,
  rerun: string | undefined,
): Promise<Survey> {
  const before = new Map(last?.sites.map((site) => [site.name, site]));
  const wanted = plan.hosts.map((host) => chooseSite(stack, host, before.get(host.name)));
  const known = [...before.values(), ...wanted.filter((site) => before.has(site.name))];
  const looks = await lookAt([...new Map(known.map((site) => [site.id, site])).values()]);

  const sites = wanted.map((site): LedgerSite => {
    const old = before.get(site.name);
    return { ...site, epoch: old && isSamePlace(old, site, looks.get(site)) ? old.epoch : site.id };
  });
  const [epochs, ids] = [new Set(sites.map((site) => site.epoch)), new Set(sites.map((site) => site.id))];
  const leaving = [...before.values()].filter((site) => !epochs.has(site.epoch));
  // Cleaned sites are dropped only when the list changes anyway, so that an unchanged `up` changes nothing.
  const settled = isDeepStrictEqual(sites, last?.sites);
  const retired = [...(last?.retired ?? []), ...leaving].filter(
    (site) => !ids.has(site.id) && (settled || !isKnownClean(stack, site)),
  );

  const seen = new Set([...(last?.retired ?? []), ...before.values()].map((site) => site.id));
  return {
    ledger: {
      format: 1,
      stack,
      sites,
      retired,
      seats: plan.workers.map(({ type, index, host }) => ({ type, index, host })),
      rerun,
    },
    looks,
    untouched: sites.filter((site) => site.epoch === site.id && !seen.has(site.id)),
  };
}

/** A site stays in its folder while any worker on the host still has that `path`. */
function chooseSite(stack: StackIdentity, host: PlannedHost, old: Site | undefined): Site {
  const choices = host.workers.map((worker) => siteOf(stack, host.name, host.login, worker.group.path));
  return choices.find((site) => site.folder === old?.folder) ?? choices[0] ?? siteOf(stack, host.name, host.login, "~");
}

/** A new port, key or address may lead to the same machine, whose workers should then be left alone. */
function isSamePlace(old: Site, site: Site, look: Look | undefined): boolean {
  if (old.id === site.id || old.folder !== site.folder) return old.id === site.id;
  return look ? look.records.one("claimed") !== undefined : old.ssh.at(-1) === site.ssh.at(-1);
}

/** Readies the work folder for an `up`. A host that is never reached will not hold up `destroy`. */
export function recordSurvey({ ledger: { stack }, untouched }: Survey): void {
  const work = workFolder(stack);
  mkdirSync(work, { recursive: true, mode: 0o700 });
  for (const name of readdirSync(work)) if (name.startsWith("silent.")) rmSync(path.join(work, name));
  for (const site of untouched) writeFileSync(cleanMark(stack, site), "");
}
