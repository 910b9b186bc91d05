import { resultsOf, runFolder } from "../../store/results/results";
import { resultsNameOf } from "../../store/results/results-name";
import { Workspace } from "../pulumi/workspace";
import type { Standing } from "../stack/brought";
import { occupancyOf } from "../stack/busy";
import { assertMayUse, claimantOf, resultsOwnerOf } from "../stack/ownership";

export async function standingOf(file: string, stack: string, asksHosts = false): Promise<Standing> {
  assertMayUse(stack, claimantOf(stack, file));
  const workspace = await Workspace.open(stack);
  const { ledger, run } = workspace.recall();
  const results = runFolder(
    ledger?.results ?? resultsOf(stack, undefined, resultsNameOf(resultsOwnerOf(stack, file))),
    "",
  );
  return { ...(await occupancyOf(workspace, asksHosts)), hasRun: run !== undefined, results };
}
