import { UserError } from "../../config/user-error";
import { describeBilled } from "../../controller/cloud/billed";
import { tell } from "../../controller/daemon/notes";
import { noteMachines } from "../../controller/daemon/operations";
import { resultsOf, runFolder } from "../../controller/run/results";
import { resultsNameOf } from "../../controller/run/results-name";
import { occupancyOf } from "../busy";
import { operate, UP } from "../pulumi/operation";
import { assertMayUse, claimantOf, tenantOf } from "../pulumi/ownership";
import { Workspace } from "../pulumi/workspace";
import type { Standing } from "../via/brought";
import { listFolder } from "../via/listing";

// The commands that only muster itself gives.

/** The daemon's `up`. The program finds what it needs in its summons and in the stack's state. */
export async function recover({ stack }: { stack: string }): Promise<void> {
  const workspace = await Workspace.open(stack);
  const identity = workspace.recall().ledger?.stack;
  const noteRefusal = (line: string): void => identity && tell(identity, line);
  const { failure } = await operate(workspace, UP, { noteRefusal });
  if (failure === undefined) return;
  const billed = describeBilled(workspace.recall());
  throw new UserError(billed ? `${failure}\nThe stack is billed for ${billed}.` : failure);
}

/** Leaves the daemon word of how the VMs stand. */
export async function askClouds({ stack }: { stack: string }): Promise<void> {
  const workspace = await Workspace.open(stack);
  workspace.askClouds();
  noteMachines(workspace.recall());
}

async function standingOf(file: string, stack: string, asksHosts = false): Promise<Standing> {
  assertMayUse(stack, claimantOf(stack, file));
  const workspace = await Workspace.open(stack);
  const { ledger, run } = workspace.recall();
  const results = runFolder(ledger?.results ?? resultsOf(stack, undefined, resultsNameOf(tenantOf(stack, file))), "");
  return { ...(await occupancyOf(workspace, asksHosts)), hasRun: run !== undefined, results };
}

/** For the machine that has named this one with `--via`. */
export async function standing(file: string, options: { stack: string; askHosts?: boolean }): Promise<void> {
  console.log(JSON.stringify(await standingOf(file, options.stack, options.askHosts)));
}

/** For that machine's `pull`. */
export async function listResults(file: string, { stack }: { stack: string }): Promise<void> {
  console.log(JSON.stringify({ listed: listFolder((await standingOf(file, stack)).results) }));
}
