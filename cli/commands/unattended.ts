import { UserError } from "../../config/user-error";
import { describeBilled } from "../../controller/cloud/billed";
import { tell } from "../../controller/daemon/notes";
import { noteMachines } from "../../controller/daemon/operations";
import { resultsOf, runFolder } from "../../controller/run/results";
import { operate, UP } from "../pulumi/operation";
import { Workspace } from "../pulumi/workspace";
import { assertNotAnothers, type Standing } from "../via/brought";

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

/** For the machine that has named this one with `--via`. */
export async function standing(file: string, { stack }: { stack: string }): Promise<void> {
  const workspace = await Workspace.open(stack);
  assertNotAnothers(file, workspace);
  const { ledger, run } = workspace.recall();
  const results = runFolder(ledger?.results ?? resultsOf(stack), "");
  console.log(JSON.stringify({ isUp: ledger !== undefined, hasRun: run !== undefined, results } satisfies Standing));
}
