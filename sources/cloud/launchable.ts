import { awsLaunchFaults } from "../../config/aws";
import { formatPath } from "../../config/reader";
import type { ClusterModel } from "../../config/model";
import { InputError, problemAt } from "../../config/problems";
import type { StackRecord } from "../../store/record";
import { assertCanLogIn } from "./access";
import { keptChoice } from "./rentals";

/** What can be known of the file's VMs with the stack's state, and without asking a cloud. */
export function assertLaunchable(model: ClusterModel, memory: StackRecord, options: { preview: boolean }): void {
  assertCanLogIn(model, memory, options);
  for (const machine of model.machines.values()) {
    const faults = machine.cloud === "aws" ? awsLaunchFaults(machine.keys) : [];
    if (faults.length === 0 || keptChoice(machine, memory)) continue;
    throw new InputError(
      faults.map(({ path, message, fix }) =>
        problemAt(machine.placeOfKey(path), `${formatPath(["aws_nodes", machine.type, ...path])} ${message}`, fix),
      ),
    );
  }
}
