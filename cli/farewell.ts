import * as fs from "node:fs";
import * as path from "node:path";
import type { ClusterModel } from "../config/model";
import type { DownWishes } from "../controller/outputs/before-delete";
import { collectOutputs, surveyOutputs, verdictsOn } from "../controller/outputs/collect";
import { notesIn } from "../controller/outputs/notes";
import { keepingOf, ruleOf } from "../controller/outputs/rule";
import { describeDiscards } from "../controller/outputs/stock";
import { resultsOf, runFolder, whyNotWritable } from "../controller/results";
import { stopRuns } from "../controller/stop";
import { assertInstalled, needsOfSites } from "../controller/tools";
import { call, inParallel, installStep } from "../host/call";
import { workFolder, type Site } from "../host/site";
import { modelOf, type Recalled } from "./target";

// The deletes write here too; see release.sh.
const KEPT = "KEPT-ON-HOSTS";

/** Undefined unless the file is there, is sound and has a run. Nothing about it may stand in the way of a down. */
export function presentModel({ file, stack }: Recalled): ClusterModel | undefined {
  try {
    const model = modelOf(file, stack);
    return model.publish && model;
  } catch {
    return undefined;
  }
}

/** A stack on its way down, as far as its results go. */
export class Farewell {
  readonly results: string;
  private readonly wishes: DownWishes;
  private readonly sites: readonly Site[];

  constructor(
    private readonly recalled: Recalled,
    forgotten: readonly string[] = [],
  ) {
    const { ledger, sites } = recalled.memory;
    const model = presentModel(recalled);
    const stored = ledger?.results ?? resultsOf(recalled.stack);
    // An edit of run.results is the way out of a folder that is full or gone.
    const elsewhere = model && whyNotWritable(runFolder(stored, "")) ? resultsOf(recalled.stack, model) : undefined;
    this.results = runFolder(elsewhere ?? stored, "");
    this.wishes = { keeping: model && keepingOf(model), results: elsewhere };
    this.sites = sites.filter(({ name }) => !forgotten.includes(name));
  }

  /** For the deletes. */
  get env(): NodeJS.ProcessEnv {
    return { MUSTER_DOWN: JSON.stringify(this.wishes) };
  }

  assertTools(): void {
    assertInstalled(needsOfSites(this.sites, this.recalled.memory.run !== undefined));
  }

  async discards(): Promise<string[]> {
    const [{ ledger }, { keeping }] = [this.recalled.memory, this.wishes];
    if (!ledger || (keeping && ruleOf(keeping) === "all") || !this.recalled.memory.has("publish")) return [];
    const wishes = { work: workFolder(ledger.stack), results: this.results, keeping };
    return describeDiscards(await surveyOutputs(this.sites, wishes), () => true);
  }

  /** The deletes that an earlier release has stored would take results with them, so those are saved here. */
  async prepare(): Promise<string[]> {
    const { ledger, run, unguardedSites } = this.recalled.memory;
    if (!ledger) return [];
    const [work, operation] = [workFolder(ledger.stack), `down-${process.pid}`];
    installStep(work);
    const asked = unguardedSites.filter((site) => this.sites.some(({ id }) => id === site.id));
    const replies = await stopRuns(asked);
    const sites = asked.filter((_, index) => replies[index]?.status === 0);
    if (sites.length === 0) return [];
    const { keeping } = this.wishes;
    const { failures } = await collectOutputs({ work, results: this.results, sites, run: run?.id, operation, keeping });
    const owned = sites.filter(({ id }) => ledger.sites.some((site) => site.id === id));
    await inParallel(owned, async (site) => {
      const settings = { verdicts: verdictsOn(work, site, operation), keep_rest: true };
      const { stdout } = await call(site, "settle_stores", 3600, { settings });
      for (const [, folder = ""] of stdout.matchAll(/^muster-kept (.*)$/gm))
        fs.appendFileSync(path.join(this.results, KEPT), `${site.name} keeps outputs in ${folder}\n`);
    });
    return failures.map(({ message }) => message);
  }

  /** What the results lack, and where the hosts keep it. */
  notes(): string[] {
    const { ledger, run } = this.recalled.memory;
    const kept = notesIn(this.results, new RegExp(`^${KEPT}$`)).filter(
      (line) => ledger && line.includes(ledger.stack.id),
    );
    return [...new Set([...(run ? notesIn(path.join(this.results, run.id)) : []), ...kept])];
  }
}
