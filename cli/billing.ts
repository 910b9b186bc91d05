import { plural } from "../config/problems";
import type { Memory } from "../controller/memory";
import { refreshOf, type Workspace } from "./workspace";

/** For the end of an operation that has failed, or been interrupted. */
export function warnOfBilling(stack: string, { machines }: Memory): void {
  if (machines.size === 0) return;
  const list = [...machines].map(([name, { size }]) => `${name} (${size})`).join(", ");
  console.error(
    `Stack ${stack} is still billed for ${plural(machines.size, "VM")}: ${list}. muster down ends them. If the cloud has ended one, up needs --refresh.`,
  );
}

/** A provider may fail to delete what is gone. Each cloud is asked by itself. True if anything was gone. */
export async function forgetWhatIsGone(workspace: Workspace): Promise<boolean> {
  const before = workspace.cloudResources();
  for (const ofCloud of before) await workspace.operate(refreshOf(ofCloud));
  return workspace.cloudResources().flat().length < before.flat().length;
}
