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
