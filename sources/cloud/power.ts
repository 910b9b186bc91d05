import { UserError } from "../../config/user-error";
import { storedMachine, type StoredMachine } from "../../store/stored-machine";
import type { CloudResource, State } from "./live-state";
import { SideStack } from "./side-stack";

// The SDK has it in this module by mistake.
const EC2_STATE = "aws:ec2transitgateway/instanceState:InstanceState";
const GCP_STATUS = { running: "RUNNING", stopped: "TERMINATED" };

/**
 * Asks the cloud how a VM stands, and has it started or stopped if `choose` says so of what was found. The result is the VM
 * before and after, each undefined if the cloud has ended it.
 */
export function setPower(
  state: State,
  instance: CloudResource,
  choose: (found: StoredMachine) => keyof typeof GCP_STATUS | undefined,
): Promise<{ before?: StoredMachine; after?: StoredMachine }> {
  const own = machineOf(instance)?.location.id;
  return SideStack.with(state, instance, async (side) => {
    const look = async (): Promise<[CloudResource, StoredMachine] | []> => {
      const resource = await side.read(instance.type);
      if (!resource) return [];
      const machine = machineOf(resource);
      if (!machine) throw new UserError("it has lost muster's tags");
      return machine.state !== "ended" && machine.location.id === own ? [resource, machine] : [];
    };
    const [resource, before] = await look();
    const wanted = before && choose(before);
    if (!resource || !wanted || wanted === before.state) return { before, after: before };
    if (before.cloud === "gcp") await side.amend(resource, { desiredStatus: GCP_STATUS[wanted] });
    else {
      const inputs = { region: instance.inputs?.region, instanceId: instance.id, state: wanted };
      await side.amend(resource, {}, { type: EC2_STATE, inputs });
    }
    const [, after] = await look();
    if (after && after.state !== wanted) throw new UserError(`the cloud still has it as ${after.state}`);
    return { before, after };
  });
}

function machineOf({ type, id, outputs }: CloudResource): StoredMachine | undefined {
  return storedMachine(type, { id, ...outputs });
}
