import { existsSync, rmSync } from "node:fs";
import { plural } from "../config/amounts";
import { InputError } from "../config/problems";
import { UserError } from "../config/user-error";
import { listRuns } from "../store/results/kept-runs";
import { runFolder } from "../store/results/results";
import { noteResultsOwner } from "../store/results/results-name";
import { resultsOwnerOf } from "./stack/ownership";
import { spareOf } from "../store/spared-file";
import { chooseStack, setting, stackFile } from "../store/stack-config";
import { Workspace } from "./pulumi/workspace";
import { reservationFile } from "../store/reservation";
import { resultsOfStack } from "./stack/target";
import { remoteOf } from "./via/choice";

/** Forgets a stack that is down. Its results stay, and the result says where. */
export async function remove(named: string): Promise<string[]> {
  const stack = chooseStack("", named);
  const workspace = await Workspace.open(stack);
  const remote = await remoteOf(stack);
  if (!remote && !workspace.exists()) throw new InputError(`There is no stack ${stack}. muster ls lists them.`);
  const there = await remote?.standing();
  if (there?.isUp ?? !workspace.isEmpty())
    throw new UserError(`Stack ${stack} is not down, so nothing was removed. First run: muster down --stack ${stack}`);

  const file = setting(stack, "file") ?? "";
  const results = resultsOfStack({ file, stack, workspace, memory: workspace.recall() });
  // The config that goes now may be all that says whose they are.
  if (file && existsSync(runFolder(results, ""))) noteResultsOwner(resultsOwnerOf(stack, file), results);
  if (remote) {
    await remote.capture(["muster", "rm", stack]);
    await remote.forget();
  }
  if (workspace.exists()) workspace.remove();
  const config = stackFile(stack);
  for (const own of [setting(stack, "runFile") ?? [], config, spareOf(config), reservationFile(stack)].flat())
    rmSync(own, { force: true });
  const kept = listRuns(results).length;
  return [
    `Stack ${stack} is forgotten.`,
    ...(kept > 0 ? [`The results of its ${plural(kept, "run")} stay in ${runFolder(results, "")}`] : []),
    ...(remote && there ? [`On ${remote.host}, its results stay in ${there.results}`] : []),
  ];
}
