import * as fs from "node:fs";
import * as path from "node:path";
import { unlessGone } from "../../host/paths";

/** In a project, it has a link to each run's results. */
export const LINKS_FOLDER = "muster-runs";

/** Its .gitignore, which also tells it from a folder of the user's. */
export const LINKS_IGNORED = "# muster keeps a link to each run's results here.\n*\n";

export function isLinksFolder(folder: string): boolean {
  if (!folder.endsWith(`/${LINKS_FOLDER}`)) return false;
  return unlessGone(() => fs.readFileSync(path.join(folder, ".gitignore"), "utf8")) === LINKS_IGNORED;
}

export const LATEST = "latest";

interface Linked {
  readonly number: number;
  readonly folder?: string;
  readonly isPruned?: boolean;
}

/** A folder of that name which is the user's own is left alone. */
export function linkRunsIn(project: string, runs: readonly Linked[]): void {
  const folder = path.join(project, LINKS_FOLDER);
  const kept = runs.flatMap(({ number, folder: target, isPruned }) =>
    target && !isPruned ? [[String(number), target] as const] : [],
  );
  try {
    if (!fs.existsSync(folder) && kept.length > 0) {
      fs.mkdirSync(folder);
      fs.writeFileSync(path.join(folder, ".gitignore"), LINKS_IGNORED);
    }
    if (!isLinksFolder(folder)) return;
    const wanted = new Map([...kept, ...kept.slice(-1).map(([, target]) => [LATEST, target] as const)]);
    for (const entry of fs.readdirSync(folder, { withFileTypes: true })) {
      const link = `${folder}/${entry.name}`;
      const isOurs = entry.isSymbolicLink() && /^(\d+|latest)$/.test(entry.name);
      if (isOurs && fs.readlinkSync(link) !== wanted.get(entry.name)) fs.rmSync(link, { force: true });
      else wanted.delete(entry.name);
    }
    for (const [name, target] of wanted) fs.symlinkSync(target, path.join(folder, name));
  } catch {
    // The project may be read-only, or another command may be doing this. Messages then give the whole path.
  }
}
