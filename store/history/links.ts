import * as fs from "node:fs";
import * as path from "node:path";
import { unlessGone } from "../../host/paths";
import { isLinksFolder, LINKS_FOLDER, LINKS_IGNORED } from "../project/links-folder";
import { History, type RunEntry } from "./history";
import { LATEST } from "./naming";

/** Brings the project's links up to date. A folder of that name which is the user's own is left alone. */
export function linkRuns(history: History, runs = history.runs()): void {
  const folder = path.join(history.project, LINKS_FOLDER);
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

/** The shortest way to a run's results from where the command was typed. */
export function resultsPathOf(history: History, { number, folder = "" }: RunEntry): string {
  const link = path.join(history.project, LINKS_FOLDER, String(number));
  return unlessGone(() => fs.realpathSync(link) === fs.realpathSync(folder))
    ? path.relative(process.cwd(), link)
    : folder;
}
