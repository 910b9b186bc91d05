import { outputPattern } from "../config/job";
import { InputError } from "../config/problems";
import { workFolder } from "../host/site";
import { collectRulesOf, normalised } from "../plan/collect-rules";
import { collectOutputs } from "../run/outputs/collect";
import { assertInstalled, needsOfSites } from "../run/reconcile/tools";
import type { WatchJob } from "../store/jobs";
import { runFolder, warningsOf } from "../store/results/results";
import { readRunFile } from "../store/run-json";
import { startedRun } from "./stack/started-run";
import { ledgerOf, recallStack, resultsOfStack, type Recalled, type StackOptions } from "./stack/target";
import { presentModel } from "./stack/teardown";

/** Copies what the rules name, or only `typed`, whether or not the ranks are running. */
export async function pullOutputs(
  file: string,
  typed: readonly string[],
  options: StackOptions & { readonly run?: string },
  tell: (line: string) => void,
): Promise<{ folder: string; warnings: string[]; problems: string[] }> {
  const bad = typed.find((each) => !outputPattern.safeParse(each).success);
  if (bad !== undefined)
    throw new InputError(
      `${JSON.stringify(bad)} is not a path from the top of the working folder or of MUSTER_OUTPUT_DIR.\n  fix: write it as in run.collect, such as checkpoints or '**/*.pt'`,
    );
  const paths = typed.length > 0 ? typed.map(normalised) : undefined;
  const recalled = await recallStack(file, options);
  const { stack, results, run, sites } =
    options.run === undefined || options.run === recalled.memory.run?.id
      ? startedRun(recalled)
      : earlierRun(recalled, options.run);
  assertInstalled(needsOfSites(sites, true));
  const model = presentModel(recalled);
  const { failures, copyPlan } = await collectOutputs({
    tell,
    work: workFolder(stack),
    results: runFolder(results, ""),
    sites,
    run: run.id,
    ...(paths ? { paths, only: run.id } : { collectRules: model && collectRulesOf(model), only: options.run }),
  });

  const unmatched =
    paths && failures.length === 0 && (run.id === recalled.memory.run?.id || copyPlan.unmatched.has(run.id))
      ? (copyPlan.unmatched.get(run.id) ?? paths)
      : [];
  const problems = [
    ...failures.map(({ message }) => message),
    ...unmatched.map((pattern) => `${JSON.stringify(pattern)} matches nothing on any host.`),
  ];
  return { folder: runFolder(results, run.id), warnings: paths ? [] : warningsOf(results, run.id), problems };
}

/** A host holds a stack's last few runs. */
function earlierRun(recalled: Recalled, id: string): Omit<WatchJob, "run"> & { run: { id: string } } {
  const results = resultsOfStack(recalled);
  const { ranks } = readRunFile(runFolder(results, id));
  const sites = recalled.memory.sites.filter(({ name }) => ranks.some(({ host }) => host === name));
  return { stack: ledgerOf(recalled).stack, results, run: { id }, sites };
}
