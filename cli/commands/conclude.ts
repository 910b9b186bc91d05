import { commandFor } from "../../config/advice";
import { EXIT } from "../../config/user-error";
import type { Outcome } from "../../operations/pulumi/operation";
import { Workspace } from "../../operations/pulumi/workspace";
import { describeBilled } from "../../sources/cloud/billed";

/** Tells of a failure, and of what is billed after it. The result is the exit status. */
export function conclude(workspace: Workspace, { failure }: Pick<Outcome, "failure">): number {
  if (failure === undefined) return EXIT.done;
  if (failure) console.error(failure);
  const billed = describeBilled(workspace.recall(), workspace.unrecordedMachines());
  if (billed !== undefined)
    console.error(
      `Stack ${workspace.stack} is still billed for ${billed}. ${commandFor("down")} ends them. If the cloud has ended one, up needs --refresh.`,
    );
  return EXIT.failed;
}
