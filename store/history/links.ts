import * as fs from "node:fs";
import * as path from "node:path";
import { unlessGone } from "../../host/paths";
import { linkRunsIn, LINKS_FOLDER } from "../project/links-folder";
import { History, type RunEntry } from "./history";

/** Brings the project's links up to date. */
export function linkRuns(history: History, runs = history.runs()): void {
  linkRunsIn(history.project, runs);
}

/** The shortest way to a run's results from where the command was typed. */
export function resultsPathOf(history: History, { number, folder = "" }: RunEntry): string {
  const link = path.join(history.project, LINKS_FOLDER, String(number));
  return unlessGone(() => fs.realpathSync(link) === fs.realpathSync(folder))
    ? path.relative(process.cwd(), link)
    : folder;
}
