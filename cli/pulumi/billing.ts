import { describeBilled } from "../../controller/cloud/billed";
import { EXIT } from "../exit";
import { refreshOf } from "./recovery";
import type { Workspace } from "./workspace";

export function outcome(workspace: Workspace, succeeded: boolean): number {
  if (!succeeded) warnOfBilling(workspace);
  return succeeded ? EXIT.done : EXIT.failed;
}

/** For the end of an operation that has failed, or been interrupted. */
export function warnOfBilling(workspace: Workspace): void {
  const billed = describeBilled(workspace.recall(), workspace.unrecordedMachines());
  if (billed === undefined) return;
  console.error(
    `Stack ${workspace.stack} is still billed for ${billed}. muster down ends them. If the cloud has ended one, up needs --refresh.`,
  );
}

/** A provider may fail to delete what is gone. Each cloud is asked by itself. True if anything was gone. */
export async function forgetWhatIsGone(workspace: Workspace): Promise<boolean> {
  const before = workspace.cloudResources();
  for (const ofCloud of before) await workspace.operate(refreshOf(ofCloud));
  return workspace.cloudResources().flat().length < before.flat().length;
}
