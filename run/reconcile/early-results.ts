import { workFolder } from "../../host/site";
import { collectRulesOf } from "../../plan/collect-rules";
import { capabilitiesOf } from "../../sources/table";
import { outcomeIn } from "../../store/results/kept-runs";
import { runFolder } from "../../store/results/results";
import { stopRuns } from "../hosts/stop";
import { isOver, runStatus } from "../lifecycle/status";
import { surveyOutputs } from "../outputs/collect";
import { collect } from "../outputs/collect-run";
import { describeDiscards, type HostCopy } from "../outputs/copy-plan";
import type { Store } from "../outputs/inventory";
import { saveFromOldDeletes } from "../migrations/old-deletes";
import type { Intent, Situation } from "./run-changes";

/**
 * For the start of an `up`: collects a run that has ended meanwhile. A VM that is replaced is ended before the run's
 * own delete, so a run that is on one is stopped and collected here. The result has a line for each failure.
 */
export async function collectEarly({
  model,
  memory,
  intent,
  recovery,
  survey: { ledger, looks, leaving },
}: Situation & { readonly intent: Intent }): Promise<string[]> {
  const { run } = memory;
  if (!run || !ledger.results) return [];
  const collectRules = collectRulesOf(model);
  const unsaved = await saveFromOldDeletes(memory, leaving, { results: runFolder(ledger.results, ""), collectRules });
  const answering = [...looks].filter(([, { records }]) => records.one("run") === run.id).map(([site]) => site);
  // In a recovery, one that does not answer is the lost one.
  const losesVm = leaving.some(
    (site) =>
      !capabilitiesOf(model, site.name).keepsFiles &&
      run.members.some(({ host }) => host === site.name) &&
      (!recovery || looks.has(site)),
  );
  // What has changed since it was collected can wait for its own delete.
  const isReplaced =
    intent.pending && !intent.held && !outcomeIn(runFolder(ledger.results, run.id)).endsWith("started");
  if (recovery && !losesVm) return unsaved;
  if (losesVm) await stopRuns(answering, run.id);
  else if (isReplaced || !isOver(runStatus(run, looks))) return unsaved;
  return [...unsaved, ...(await collect(ledger.stack, ledger.results, run, answering, { collectRules }))];
}

// As prune_runs in results.sh has it.
const EARLIER_RUNS_KEPT = 2;

/** What an `up` deletes uncopied: on the hosts that it gives up, and in the runs that a new one pushes out. */
export async function discardNews(situation: Situation & { readonly intent: Intent }): Promise<string[]> {
  const { model, plan, intent, survey } = situation;
  const { ledger, looks, leaving } = survey;
  if (!ledger.results || !model.run.collect) return [];
  const starting = intent.pending && !intent.held && !situation.recovery ? plan.rankWorkers : [];
  const isLeaving = ({ id }: { id: string }): boolean => leaving.some((site) => site.id === id);
  const sites = [...looks]
    .filter(([, { records }]) => records.one("run") !== undefined)
    .map(([site]) => site)
    .filter((site) => isLeaving(site) || starting.some(({ host }) => host === site.name));
  const isDoomed = (store: Store, { site, stores }: HostCopy): boolean =>
    isLeaving(site) ||
    (starting.some(({ host, key }) => host === site.name && key === store.worker) &&
      stores.filter(({ base, worker }) => base === store.base && worker === store.worker).indexOf(store) >=
        EARLIER_RUNS_KEPT);
  const options = {
    work: workFolder(ledger.stack),
    results: runFolder(ledger.results, ""),
    collectRules: collectRulesOf(model),
  };
  return describeDiscards(await surveyOutputs(sites, options), isDoomed);
}
