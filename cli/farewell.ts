import * as fs from "node:fs";
import { tmpdir } from "node:os";
import * as path from "node:path";
import type { ClusterModel } from "../config/model";
import { assertInstalled, needsOfSites } from "../controller/checks/tools";
import { emptyMachines } from "../controller/cloud/results-due";
import { isOnErrand } from "../controller/daemon/notes";
import type { DownWishes } from "../controller/outputs/before-delete";
import { surveyOutputs } from "../controller/outputs/collect";
import { KEPT_LIST, notesIn } from "../controller/outputs/notes";
import { keepingOf, ruleOf } from "../controller/outputs/rule";
import { ADVICE, describeDiscards, STILL_RUNNING } from "../controller/outputs/stock";
import { saveFromOldDeletes } from "../controller/outputs/unguarded";
import { resultsOf, runFolder, whyNotWritable } from "../controller/run/results";
import { logInEarly } from "../host/connections";
import { installSteps } from "../host/kit";
import { workFolder, type Site } from "../host/site";
import { chosenBackend, ownBackend } from "../toolchain/internals/own-backend";
import { passphrase } from "./pulumi/project";
import { modelOf, type Recalled } from "./target";

/** Undefined unless the file is there, is sound and has a run. Nothing about it may stand in the way of a down. */
export function presentModel({ file, stack, workspace }: Recalled): ClusterModel | undefined {
  // These go by what the hosts were told at the user's last up.
  if (isOnErrand() || workspace.plain) return undefined;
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
  private readonly announced = new Map<string, string>();

  constructor(
    private readonly recalled: Recalled,
    forgotten: readonly string[] = [],
  ) {
    const { ledger, sites } = recalled.memory;
    const model = presentModel(recalled);
    const stored = ledger?.results ?? resultsOf(recalled.stack);
    // An edit of run.results is the way out of a folder that is full or gone.
    const isMoved = model && (model.run.results !== undefined || whyNotWritable(runFolder(stored, "")));
    const elsewhere = isMoved ? resultsOf(recalled.stack, model) : undefined;
    this.results = runFolder(elsewhere ?? stored, "");
    this.wishes = { keeping: model && keepingOf(model), results: elsewhere };
    this.sites = sites.filter(({ name }) => !forgotten.includes(name));
  }

  /** Gives `destroy` the variables for the deletes. The result also has the discards that were not announced. */
  async during<T>(destroy: (env: NodeJS.ProcessEnv) => Promise<T>): Promise<[T, string[]]> {
    const told = fs.mkdtempSync(path.join(tmpdir(), "muster-down-"));
    try {
      for (const [id, text] of this.announced) fs.writeFileSync(path.join(told, `${id}.said`), text);
      const result = await destroy({ MUSTER_DOWN: JSON.stringify({ ...this.wishes, told } satisfies DownWishes) });
      return [result, notesIn(told, /\.late$/).filter((line) => line && line !== ADVICE)];
    } finally {
      fs.rmSync(told, { recursive: true, force: true });
    }
  }

  assertTools(): void {
    assertInstalled(needsOfSites(this.sites, this.recalled.memory.run !== undefined));
  }

  async discards(): Promise<string[]> {
    const [{ ledger }, { keeping }] = [this.recalled.memory, this.wishes];
    if (!ledger || (keeping && ruleOf(keeping) === "all") || !this.recalled.memory.step("publish")) return [];
    const wishes = { work: workFolder(ledger.stack), results: this.results, keeping };
    const stock = await surveyOutputs(this.sites, wishes);
    for (const holding of stock.holdings) {
      const lines = describeDiscards({ holdings: [holding] }, () => true).filter((line) => line !== STILL_RUNNING);
      this.announced.set(holding.site.id, lines.join("\n"));
    }
    return describeDiscards(stock, () => true);
  }

  /** Comes before the destroy. The result has a line for each failure. */
  async prepare(): Promise<string[]> {
    const { memory } = this.recalled;
    logInEarly(this.sites);
    if (memory.ledger) installSteps(workFolder(memory.ledger.stack));
    return saveFromOldDeletes(memory, this.sites, { results: this.results, keeping: this.wishes.keeping });
  }

  /** For the VMs that have no delete to guard them. The result tells of those that must not be ended. */
  emptyUnguarded(env: NodeJS.ProcessEnv): Promise<string | undefined> {
    const { memory } = this.recalled;
    const backend = { muster_from_cli: "1", PULUMI_BACKEND_URL: chosenBackend() ?? ownBackend(), ...passphrase() };
    const ranked = memory.unguardedSites.filter(({ name }) => memory.run?.members.some(({ host }) => host === name));
    return emptyMachines(memory, ranked, {
      results: this.results,
      env: { ...process.env, ...backend, ...env },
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
