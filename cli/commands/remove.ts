import { existsSync, rmSync } from "node:fs";
import { plural } from "../../config/amounts";
import { InputError } from "../../config/problems";
import { UserError } from "../../config/user-error";
import { listRuns } from "../../controller/run/kept-runs";
import { runFolder } from "../../controller/run/results";
import { noteTenant } from "../../controller/run/results-name";
import { tenantOf } from "../pulumi/ownership";
import { spareOf } from "../pulumi/spared-file";
import { chooseStack, setting, stackFile } from "../pulumi/stacks";
import { Workspace } from "../pulumi/workspace";
import { reservationFile } from "../reservation";
import { resultsOfStack } from "../target";
import { remoteOf } from "../via/choice";

/** Forgets a stack that is down. Its results stay. */
export async function remove(named: string): Promise<void> {
  const stack = chooseStack("", named);
  const [workspace, remote] = [await Workspace.open(stack), await remoteOf(stack)];
  if (!remote && !workspace.exists()) throw new InputError(`There is no stack ${stack}. muster ls lists them.`);
  const there = await remote?.standing();
  if (there?.isUp ?? !workspace.isEmpty())
    throw new UserError(`Stack ${stack} is not down, so nothing was removed. First run: muster down --stack ${stack}`);

  const file = setting(stack, "file") ?? "";
  const results = resultsOfStack({ file, stack, workspace, memory: workspace.recall() });
  // The config that goes now may be all that says whose they are.
  if (file && existsSync(runFolder(results, ""))) noteTenant(tenantOf(stack, file), results);
  if (remote) {
    await remote.capture(["muster", "rm", stack]);
    await remote.forget();
  }
  if (workspace.exists()) workspace.remove();
  const config = stackFile(stack);
  for (const own of [setting(stack, "runFile") ?? [], config, spareOf(config), reservationFile(stack)].flat())
    rmSync(own, { force: true });
  const kept = listRuns(results).length;
  console.log(`Stack ${stack} is forgotten.`);
  if (kept > 0) console.log(`The results of its ${plural(kept, "run")} stay in ${runFolder(results, "")}`);
  if (remote && there) console.log(`On ${remote.host}, its results stay in ${there.results}`);
}
