import { mkdirSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import * as path from "node:path";
import { isDeepStrictEqual } from "node:util";
import writeFileAtomic from "write-file-atomic";
import { hasHostVariable } from "../../config/values";
import { inParallel } from "../../host/call";
import { lookAt, type Look } from "../../host/look";
import { identityAt, siteIn, siteOf, workFolder, type Site, type StackIdentity } from "../../host/site";
import { digest } from "../../plan/names";
import type { Plan, PlannedHost } from "../../plan/plan";
import { FORMAT, type Ledger, type LedgerSite } from "../../store/schema";
import { cleanMark, isKnownClean } from "../../store/work-folder";
import { rootsOn } from "./roots";

// In brackets, since a node type may be called head.
const HEAD_SEAT = "(head)";

/** What an operation has seen of some of the stack's hosts. */
export interface HostSurvey {
  readonly sites: readonly LedgerSite[];
  /** Of every site that the stack has had before and that answered. */
  readonly looks: ReadonlyMap<Site, Look>;
  /** Hosts that stay in the stack and did not answer. */
  readonly silent: readonly string[];
  /** Sites that this operation gives up. */
  readonly leaving: readonly Site[];
}

export interface Survey extends HostSurvey {
  readonly ledger: Ledger;
  /** Sites that nothing of ours can be on yet. */
  readonly untouched: readonly Site[];
}

export function merged(owned: Survey, rented: HostSurvey): Survey {
  return {
    ...owned,
    sites: [...owned.sites, ...rented.sites],
    looks: new Map([...owned.looks, ...rented.looks]),
    silent: [...owned.silent, ...rented.silent],
    leaving: [...owned.leaving, ...rented.leaving],
  };
}

/** Those that have lost the stack's folder, or hold another release's scripts. */
export function unclaimedSites({ sites, looks }: HostSurvey): Site[] {
  const bare = new Set(
    [...looks].flatMap(([{ id }, { records }]) =>
      records.one("claimed") === undefined || records.one("outdated") !== undefined ? [id] : [],
    ),
  );
  return sites.filter(({ id }) => bare.has(id));
}

/** Looks at the owned hosts that the stack already has, and works out the next ledger. It changes nothing. */
export async function survey(
  plan: Plan,
  last: Ledger | undefined,
  rest: Pick<Ledger, "stack" | "rerun" | "variables" | "results" | "place">,
  preview = false,
): Promise<Survey> {
  const { stack } = rest;
  const before = new Map(last?.sites.map((site) => [site.name, site]));
  const hadNodes = new Set(last?.seats.map(({ node, host }) => `${String(node)} ${host}`));
  const anchored = new Set(
    plan.nodes.filter(({ key, host }) => hadNodes.has(`${key} ${host}`)).map(({ host }) => host),
  );
  const wanted = await inParallel(plan.hosts, async (host) => {
    const old = before.get(host.name);
    // A preview works with no access.
    const roots = await rootsOn(stack, host, old).catch((error: unknown) => {
      if (!preview) throw error;
      return old?.roots;
    });
    const chosen = chooseSite(old ? identityAt(stack, old) : stack, host, old, roots);
    // The folder holds the records of the host's nodes, so it stays while one of them does.
    const site = old && anchored.has(host.name) ? { ...chosen, ...siteIn(old.folder, host.name, host.login) } : chosen;
    return { host, old, site };
  });
  const known = [...before.values(), ...wanted.flatMap(({ old, site }) => (old?.folder === site.folder ? [site] : []))];
  const looks = await lookAt([...new Map(known.map((site) => [site.id, site])).values()]);

  const silent: string[] = [];
  const sites = wanted.map(({ host, old, site }): LedgerSite => {
    if (!old) return { ...site, epoch: site.id };
    if (isSamePlace(old, site, looks.get(site))) {
      if (!looks.has(site)) silent.push(site.name);
      return { ...site, epoch: old.epoch };
    }
    // The old site is released only after the new one is at work, so the two must share no folder and no mark.
    const moved = chooseSite(
      { ...stack, id: `${stack.id}-${digest([old.epoch, site.id], 4)}` },
      host,
      undefined,
      site.roots,
    );
    return { ...moved, epoch: moved.id };
  });
  const epochs = new Set(sites.map((site) => site.epoch));
  const ids = new Set(sites.map((site) => site.id));
  const leaving = [...before.values()].filter((site) => !epochs.has(site.epoch));
  // Cleaned sites are dropped only when the list changes anyway, so that an unchanged `up` changes nothing.
  const settled = isDeepStrictEqual(sites, last?.sites);
  const retired = [...(last?.retired ?? []), ...leaving].filter(
    (site) => !ids.has(site.id) && (settled || !isKnownClean(stack, site)),
  );

  const seen = new Set([...(last?.retired ?? []), ...before.values()].map((site) => site.id));
  const keys = new Map(plan.nodes.map(({ worker, key }) => [worker, key]));
  const seats = [
    ...plan.nodes.flatMap(({ worker, host, key }) => (worker ? [] : [{ type: HEAD_SEAT, index: 0, host, node: key }])),
    ...plan.workers.map((worker) => ({
      type: worker.type,
      index: worker.index,
      host: worker.host,
      node: keys.get(worker),
    })),
    ...plan.lost,
  ];
  return {
    ledger: { format: FORMAT, ...rest, sites, retired, seats },
    sites,
    looks,
    silent,
    leaving,
    untouched: sites.filter((site) => site.epoch === site.id && !seen.has(site.id)),
  };
}

/** A site stays in its folder while any node on the host still has that `path`. The head has `~`. */
export function chooseSite(
  stack: StackIdentity,
  host: PlannedHost,
  old: Site | undefined,
  roots?: Site["roots"],
): Site {
  // Until its host has been asked, a path with a variable is good only for a look.
  const at = (root: string): Site => {
    const filledIn = roots?.[root] ?? old?.roots?.[root] ?? (hasHostVariable(root) ? "~" : root);
    return { ...siteOf(stack, host.name, host.login, filledIn), ...(roots && { roots }) };
  };
  const choices = host.groups.map(({ path }) => at(path));
  if (host.isHead) choices.unshift(at("~"));
  return choices.find((site) => site.folder === old?.folder) ?? choices[0] ?? at("~");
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
  for (const name of readdirSync(work))
    if (/^(silent|strays|steps|verdicts|discards)\./.test(name)) rmSync(path.join(work, name));
  for (const site of untouched) writeFileSync(cleanMark(stack, site), "");
}

/** Not in the claim's inputs, which a later update would replay against nodes that have come back since. */
export function recordStrays(stack: StackIdentity, strays: ReadonlyMap<Site, readonly string[]>): void {
  for (const [site, keys] of strays)
    writeFileAtomic.sync(path.join(workFolder(stack), `strays.${site.id}`), keys.join(" "), { fsync: false });
}
