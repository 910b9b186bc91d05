import * as fs from "node:fs";
import * as path from "node:path";
import { workFolder, type Site, type StackIdentity } from "../../host/site";
import { mirrorsOf } from "../mirror";
import { runFolder } from "../results";
import { collectOutputs } from "./collect";
import { notesIn, WARNINGS } from "./notes";
import type { Keeping } from "./rule";
import { describeDiscards } from "./stock";

/** Deletes replay this from the stack's state, so later releases must go on reading it. */
export interface CollectJob {
  readonly stack: StackIdentity;
  readonly results: string;
  readonly sites: readonly Site[];
  /** The run that is ending. Its joiners are asked too. */
  readonly run?: string;
  /** The sites that are ended whatever they still hold. */
  readonly rented?: readonly string[];
}

/** What `muster down` passes to the deletes, as JSON in MUSTER_DOWN. */
export interface DownWishes {
  readonly keeping?: Keeping;
  readonly results?: string;
  /** A folder in which `SITE.said` has the discards that were announced. `SITE.late` gets them if they have changed. */
  readonly told?: string;
}

const CANNOT_STORE = 4;

/** The step that collect.sh runs. `muster_only` is a site's id, or `joiners`. */
export async function collectBeforeDelete({ stack, run, rented = [], ...job }: CollectJob): Promise<void> {
  const { muster_operation: operation, muster_only: only, MUSTER_DOWN: given } = process.env;
  const { keeping, results: elsewhere, told } = JSON.parse(given ?? "{}") as DownWishes;
  const [work, results] = [workFolder(stack), runFolder(elsewhere ?? job.results, "")];
  const joiners = run !== undefined || only === "joiners" ? mirrorsOf(stack) : [];
  const sites = [...job.sites.filter(({ id }) => !only || id === only), ...joiners];
  const { failures, stock } = await collectOutputs({ work, results, sites, run, operation, keeping });

  // These cannot be asked again, so this operation's ledger is left word.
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
