import * as fs from "node:fs";
import * as path from "node:path";
import { say } from "../../host/narration";
import type { Site } from "../../host/site";
import { markHome } from "../../sources/cloud/marks";
import { currentRequest } from "../../store/request";
import { notesIn, WARNINGS } from "../../store/results/notes";
import { runFolder } from "../../store/results/results";
import { collectOutputs, type Failure } from "./collect";
import { describeDiscards } from "./copy-plan";

export interface DueCopy {
  readonly work: string;
  readonly results: string;
  readonly sites: readonly Site[];
  readonly operation?: string;
  /** The run that is ending. */
  readonly run?: string;
  /** The hosts that no later delete can ask for what they still hold. */
  readonly rented?: readonly string[];
}

export async function collectBeforeDelete(due: DueCopy): Promise<readonly Failure[]> {
  const { work, sites, operation, run, rented = [] } = due;
  const { collectRules, results: elsewhere, told } = currentRequest().down ?? {};
  const results = runFolder(elsewhere ?? due.results, "");

  const { failures, copyPlan } = await collectOutputs({ work, results, sites, run, operation, collectRules });

  for (const site of run === undefined ? [] : sites) {
    const failure = failures.find((each) => each.site === site);
    const isLive = copyPlan.holdings.some((each) => each.site === site && each.stores.some((store) => store.isLive));
    markHome(work, site.name, !failure && !isLive);
  }
  // These cannot be asked again once they are gone, so this operation's ledger is left word.
  for (const site of sites.filter((each) => rented.includes(each.name))) {
    const file = path.join(work, `lost.${String(operation)}.${site.id}`);
    const failure = failures.find((each) => each.site === site);
    if (!failure) fs.rmSync(file, { force: true });
    else if (run !== undefined || failure.cause !== "silence") fs.writeFileSync(file, `${failure.message}\n`);
  }
  // The delete that discards them says so first.
  for (const holding of copyPlan.holdings) {
    const { id } = holding.site;
    const text = describeDiscards({ holdings: [holding] }, () => true).join("\n");
    const said = told && path.join(told, `${id}.said`);
    const news = text && !(said && fs.existsSync(said) && fs.readFileSync(said, "utf8") === text) ? `${text}\n` : "";
    fs.writeFileSync(path.join(work, `discards.${id}.${String(operation)}`), news);
    if (told) fs.writeFileSync(path.join(told, `${id}.late`), news);
  }
  const lines = [...(run ? notesIn(path.join(results, run), WARNINGS) : []), ...failures.map(({ message }) => message)];
  for (const line of lines) say(line);
  return failures;
}
