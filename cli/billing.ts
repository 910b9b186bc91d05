import { plural } from "../config/problems";
import type { Memory } from "../controller/memory";
import { groupBy } from "../plan/collections";
import type { Workspace } from "./workspace";

/** For the end of an operation that has failed, or been interrupted. */
export function warnOfBilling(stack: string, { machines }: Memory): void {
  if (machines.size === 0) return;
  const list = [...machines].map(([name, { size }]) => `${name} (${size})`).join(", ");
  console.error(
    `Stack ${stack} is still billed for ${plural(machines.size, "VM")}: ${list}. muster down ends them. If the cloud has ended one, up needs --refresh.`,
  );
}

/** A provider may fail to delete a VM that is gone. Each cloud is asked by itself. True if any was gone. */
export async function forgetEndedVms(workspace: Workspace): Promise<boolean> {
  const { machines } = workspace.recall();
  for (const ofCloud of groupBy(machines.values(), ({ cloud }) => cloud).values())
    await workspace.operate(["refresh", "--yes", "--skip-preview", ...ofCloud.flatMap(({ urn }) => ["--target", urn])]);
  return machines.size > 0 && workspace.recall().machines.size < machines.size;
}
