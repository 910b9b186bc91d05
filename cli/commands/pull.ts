import { randomBytes } from "node:crypto";
import { outputPattern } from "../../config/job";
import { InputError } from "../../config/problems";
import { UserError } from "../../config/user-error";
import { assertInstalled, needsOfSites } from "../../controller/checks/tools";
import { askForOutputs } from "../../controller/join/server/mirror";
import { collectOutputs } from "../../controller/outputs/collect";
import { keepingOf, normalised } from "../../controller/outputs/rule";
import { runFolder } from "../../controller/run/results";
import { workFolder } from "../../host/site";
import { presentModel } from "../farewell";
import { recallStack, type StackOptions } from "../target";
import { withCopyBar } from "../terminal/screen";
import { startedRun, warn } from "./run-control";

/** Copies what the rules name, or only `typed`, whether or not the ranks are running. */
export async function pull(file: string, typed: readonly string[], options: StackOptions): Promise<void> {
  const bad = typed.find((each) => !outputPattern.safeParse(each).success);
  if (bad !== undefined)
    throw new InputError(
      `${JSON.stringify(bad)} is not a path from the top of the working folder or of MUSTER_OUTPUT_DIR.\n  fix: write it as in run.collect, such as checkpoints or '**/*.pt'`,
    );
  const paths = typed.length > 0 ? typed.map(normalised) : undefined;
  const recalled = await recallStack(file, options);
  const { stack, results, run, sites } = startedRun(recalled);
  assertInstalled(needsOfSites(sites, true));
  const [joiners, id] = [run.joiners ?? [], randomBytes(8).toString("hex")];
  const answers = await Promise.all(
    joiners.map(({ name }) => askForOutputs(stack, { name, run: run.id }, { id, paths })),
  );
  const model = presentModel(recalled);
  const { failures, stock } = await withCopyBar((tell) =>
    collectOutputs({
      tell,
      ...{ work: workFolder(stack), results: runFolder(results, ""), sites: [...sites, ...joiners], run: run.id },
      ...(paths ? { paths, only: run.id } : { keeping: model && keepingOf(model) }),
    }),
  );
  if (!paths) warn({ results, run });
  // What a joiner has matched is not known here.
  const unmatched =
    paths && joiners.length === 0 && failures.length === 0 ? (stock.unmatched.get(run.id) ?? paths) : [];
  const problems = [
    ...failures.map(({ message }) => message),
    ...joiners.filter((_, index) => !answers[index]).map(({ name }) => `${name} has not sent its outputs.`),
    ...unmatched.map((pattern) => `${JSON.stringify(pattern)} matches nothing on any host.`),
  ];
  if (problems.length > 0) throw new UserError(problems.join("\n"));
  console.log(`The results of run ${run.id} are in ${runFolder(results, run.id)}`);
}
