import { describeBilled } from "../../controller/cloud/billed";
import { advise } from "../advice";
import { EXIT } from "../exit";
import { operate, type Outcome } from "./operation";
import { refreshOf } from "./recovery";
import type { Workspace } from "./workspace";

/** Tells of a failure, and of what is billed after it. The result is the exit status. */
export function conclude(workspace: Workspace, { failure }: Pick<Outcome, "failure">): number {
  if (failure === undefined) return EXIT.done;
  if (failure) advise(failure);
  const billed = describeBilled(workspace.recall(), workspace.unrecordedMachines());
  if (billed !== undefined)
    advise(
      `Stack ${workspace.stack} is still billed for ${billed}. muster down ends them. If the cloud has ended one, up needs --refresh.`,
    );
  return EXIT.failed;
}

/** A provider may fail to delete what is gone. Each cloud is asked by itself. True if anything was gone. */
export async function forgetWhatIsGone(workspace: Workspace): Promise<boolean> {
  const before = workspace.cloudResources();
  for (const ofCloud of before) await operate(workspace, refreshOf(ofCloud));
  return workspace.cloudResources().flat().length < before.flat().length;
}
