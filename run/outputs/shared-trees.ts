import * as fs from "node:fs";
import * as path from "node:path";
import type { Site } from "../../host/site";
import { slug } from "../../plan/names";
import type { CopyPlan, HostCopy } from "./copy-plan";
import type { Store } from "./inventory";

const LANDINGS = ["", ".outside", ".above", ...[2, 3, 4, 5, 6, 7, 8].map((level) => `.above-${level}`)];

/** A tree that was shared is copied once, as its owner's. Each sharer's places among the results lead there. */
export async function linkToOwners(results: string, { site, stores }: HostCopy): Promise<void> {
  for (const { run, place, owner } of stores) {
    if (owner === undefined) continue;
    for (const landing of LANDINGS) {
      const link = path.join(results, run, slug(site.name), place + landing);
      if (!fs.existsSync(path.join(results, run, owner + landing))) continue;
      const there = fs.lstatSync(link, { throwIfNoEntry: false });
      const target = `../${owner}${landing}`;
      // A recovery may have moved the sharer to another owner's tree.
      const isFormer = there?.isSymbolicLink() && /^\.\.\/[^/]+\/[^/]+$/.test(fs.readlinkSync(link));
      if (there && (!isFormer || fs.readlinkSync(link) === target)) continue;
      fs.mkdirSync(path.dirname(link), { recursive: true, mode: 0o700 });
      fs.rmSync(link, { force: true });
      await fs.promises.symlink(target, link);
    }
  }
}

/** The workers that have run in a tree of this host's. */
export function sharersOf(
  owner: Site,
  { holdings }: CopyPlan,
  run: string | undefined,
): { site: Site; store: Store }[] {
  return holdings.flatMap(({ site, stores }) =>
    stores
      .filter((store) => store.run === run && store.owner?.startsWith(`${slug(owner.name)}/`))
      .map((store) => ({ site, store })),
  );
}

/** For each of these hosts, one that can read its tree. */
export function standInsFor(silent: readonly Site[], copyPlan: CopyPlan, run: string | undefined): Site[] {
  return [...new Set(silent.flatMap((owner) => sharersOf(owner, copyPlan, run)[0]?.site ?? []))];
}
