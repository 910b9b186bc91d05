import * as fs from "node:fs";
import * as path from "node:path";
import { parseArgs } from "node:util";
import { installSteps } from "../../host/kit";
import type { Site } from "../../host/site";
import { markHome } from "../cloud/marks";
import { mirrorsIn } from "../join/server/mirror";
import { runFolder } from "../run/results";
import { collectOutputs } from "./collect";
import { notesIn, WARNINGS } from "./notes";
import type { Keeping } from "./rule";
import { describeDiscards } from "./stock";

/** What `muster down` passes to the deletes, as JSON in MUSTER_DOWN. */
export interface DownWishes {
  readonly keeping?: Keeping;
  readonly results?: string;
  /** A folder in which `SITE.said` has the discards that were announced. `SITE.late` gets them if they have changed. */
  readonly told?: string;
}

const CANNOT_STORE = 4;

const OPTIONS = {
  work: { type: "string", default: "" },
  results: { type: "string", default: "" },
  operation: { type: "string" },
  /** The run that is ending. */
  run: { type: "string" },
  /** The hosts that their cloud may have ended, with whatever they still held. */
  rented: { type: "string", multiple: true },
  joiners: { type: "boolean" },
} as const;

/** As print_site in collect.sh writes them. */
function sitesIn(text: string): Site[] {
  const [words, sites] = [text.split("\0").slice(0, -1), [] as Site[]];
  while (words.length > 0) {
    const [name = "", id = "", folder = "", here = "", count] = words.splice(0, 5);
    sites.push({ name, id, folder, here, ssh: words.splice(0, Number(count)) });
  }
  return sites;
}

/** The step that collect.sh runs. A stored ledger may call it, so later releases must go on taking these options. */
export async function collectBeforeDelete(input: string): Promise<void> {
  const { values } = parseArgs({ args: process.argv.slice(3), options: OPTIONS });
  const { work, operation, run, rented = [] } = values;
  const { keeping, results: elsewhere, told } = JSON.parse(process.env.MUSTER_DOWN ?? "{}") as DownWishes;
  const results = runFolder(elsewhere ?? values.results, "");
  const joiners = values.joiners ? mirrorsIn(work) : [];
  const sites = [...sitesIn(input), ...joiners];
  const { failures, stock } = await collectOutputs({ work, results, sites, run, operation, keeping });

  // The deletes that follow may be an earlier release's, which would end a VM with its results.
  if (run !== undefined && rented.length > 0) installSteps(work);
  for (const site of run === undefined ? [] : sites) {
    const failure = failures.find((each) => each.site === site);
    const isLive = stock.holdings.some((each) => each.site === site && each.stores.some((store) => store.isLive));
    markHome(work, site.name, !failure && !isLive);
  }
  // These cannot be asked again once they are gone, so this operation's ledger is left word.
  for (const site of sites.filter((each) => rented.includes(each.name) || (run && joiners.includes(each)))) {
    const file = path.join(work, `lost.${String(operation)}.${site.id}`);
    const failure = failures.find((each) => each.site === site);
    if (!failure) fs.rmSync(file, { force: true });
    else if (run !== undefined || failure.cause !== "silence") fs.writeFileSync(file, `${failure.message}\n`);
  }
  // The delete that discards them says so first.
  for (const holding of stock.holdings) {
    const { id } = holding.site;
    const text = describeDiscards({ holdings: [holding] }, () => true).join("\n");
    const said = told && path.join(told, `${id}.said`);
    const news = text && !(said && fs.existsSync(said) && fs.readFileSync(said, "utf8") === text) ? `${text}\n` : "";
    fs.writeFileSync(path.join(work, `discards.${id}.${String(operation)}`), news);
    if (told) fs.writeFileSync(path.join(told, `${id}.late`), news);
  }
  const lines = [...(run ? notesIn(path.join(results, run), WARNINGS) : []), ...failures.map(({ message }) => message)];
  for (const line of lines) console.error(line);
  if (failures.length > 0) process.exitCode = failures.some(({ cause }) => cause === "this machine") ? CANNOT_STORE : 1;
}
