import * as fs from "node:fs";
import { tmpdir } from "node:os";
import * as path from "node:path";
import type { ClusterModel } from "../../config/model";
import { installSteps } from "../../host/kit";
import { workFolder, type Site } from "../../host/site";
import { collectRulesOf, ruleOf } from "../../plan/collect-rules";
import { isDaemonsOperation } from "../../run/hosts/advance";
import { surveyOutputs } from "../../run/outputs/collect";
import { ADVICE, describeDiscards, STILL_RUNNING } from "../../run/outputs/copy-plan";
import { saveFromOldDeletes } from "../../run/migrations/old-deletes";
import { assertInstalled, needsOfSites } from "../../run/reconcile/tools";
import { emptyMachines } from "../../run/steps/emptying";
import type { DownRequest } from "../../store/request";
import { KEPT_LIST, notesIn } from "../../store/results/notes";
import { resultsOf, runFolder, whyNotWritable } from "../../store/results/results";
import { modelOf, type Recalled } from "./target";

/** Undefined unless the file is there, is sound and has a run. Nothing about it may stand in the way of a down. */
export function presentModel({ file, stack, workspace }: Recalled): ClusterModel | undefined {
  // These go by what the hosts were told at the user's last up.
  if (isDaemonsOperation() || workspace.plain) return undefined;
  try {
    const model = modelOf(file, stack);
    return model.publish && model;
  } catch {
    return undefined;
  }
}

/** A stack on its way down, as far as its results go. */
export class Teardown {
  readonly results: string;
  private readonly request: DownRequest;
  readonly sites: readonly Site[];
  private readonly announced = new Map<string, string>();

  constructor(
    readonly recalled: Recalled,
    forget?: readonly string[],
  ) {
    const { ledger, sites } = recalled.memory;
    const model = presentModel(recalled);
    const stored = ledger?.results ?? resultsOf(recalled.stack);
    // An edit of run.results is the way out of a folder that is full or gone.
    const isMoved = model && (model.run.results !== undefined || whyNotWritable(runFolder(stored, "")));
    const elsewhere = isMoved ? resultsOf(recalled.stack, model) : undefined;
    this.results = runFolder(elsewhere ?? stored, "");
    this.request = { collectRules: model && collectRulesOf(model), results: elsewhere, forget };
    this.sites = sites.filter(({ name }) => !forget?.includes(name));
  }

  /** Gives `destroy` its request. The result also has the discards that were not announced. */
  async during<T>(destroy: (request: DownRequest) => Promise<T>): Promise<[T, string[]]> {
    const told = fs.mkdtempSync(path.join(tmpdir(), "muster-down-"));
    try {
      for (const [id, text] of this.announced) fs.writeFileSync(path.join(told, `${id}.said`), text);
      const result = await destroy({ ...this.request, told });
      return [result, notesIn(told, /\.late$/).filter((line) => line && line !== ADVICE)];
    } finally {
      fs.rmSync(told, { recursive: true, force: true });
    }
  }

  assertTools(): void {
    assertInstalled(needsOfSites(this.sites, this.recalled.memory.run !== undefined));
  }

  async discards(): Promise<string[]> {
    const { ledger } = this.recalled.memory;
    const { collectRules } = this.request;
    if (!ledger || (collectRules && ruleOf(collectRules) === "all") || !this.recalled.memory.step("publish")) return [];
    const request = { work: workFolder(ledger.stack), results: this.results, collectRules };
    const copyPlan = await surveyOutputs([...this.sites, ...(this.recalled.memory.run?.joiners ?? [])], request);
    for (const holding of copyPlan.holdings) {
      const lines = describeDiscards({ holdings: [holding] }, () => true).filter((line) => line !== STILL_RUNNING);
      this.announced.set(holding.site.id, lines.join("\n"));
    }
    return describeDiscards(copyPlan, () => true);
  }

  /** Comes before the destroy. The result has a line for each failure. */
  async prepare(): Promise<string[]> {
    const { memory } = this.recalled;

    if (memory.ledger) installSteps(workFolder(memory.ledger.stack));
    return saveFromOldDeletes(memory, this.sites, { results: this.results, collectRules: this.request.collectRules });
  }

  /** For the VMs that have no delete to guard them. The result tells of those that must not be ended. */
  emptyUnguarded(down: DownRequest): Promise<string | undefined> {
    const { memory, workspace } = this.recalled;
    const ranked = memory.unguardedSites.filter(({ name }) => memory.run?.members.some(({ host }) => host === name));
    return emptyMachines(memory, ranked, {
      results: this.results,
      env: workspace.environmentFor({ down }),
      endsOthers: true,
    });
  }

  /** What the results lack, and where the hosts keep it. */
  notes(): string[] {
    const { ledger, run } = this.recalled.memory;
    const kept = notesIn(this.results, new RegExp(`^${KEPT_LIST}$`)).filter(
      (line) => ledger && line.includes(ledger.stack.id),
    );
    return [...new Set([...(run ? notesIn(path.join(this.results, run.id)) : []), ...kept])];
  }
}
