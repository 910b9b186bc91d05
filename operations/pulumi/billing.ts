import { operate } from "./operation";
import { refreshOf } from "./recovery";
import type { Workspace } from "./workspace";

/** A provider may fail to delete what is gone. Each cloud is asked by itself. True if anything was gone. */
export async function forgetWhatIsGone(workspace: Workspace): Promise<boolean> {
  const before = workspace.cloudResources();
  for (const ofCloud of before) await operate(workspace, refreshOf(ofCloud), {});
  return workspace.cloudResources().flat().length < before.flat().length;
}
