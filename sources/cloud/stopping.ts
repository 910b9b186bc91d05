import { messageOf, UserError } from "../../config/user-error";
import type { StackIdentity } from "../../host/site";
import { currentRequest, isFromCommand } from "../../store/request";
import type { LedgerSite } from "../../store/schema";
import { DISK_TYPE, type MachineState, type StoredMachine } from "../../store/stored-machine";
import { reveal, type StoredResource } from "../../toolchain/internals/deployment";
import { liveStack, type CloudResource, type LiveStack } from "./live-state";
import { markStopped, wasStopped } from "./marks";
import { setPower } from "./power";
import { SideStack } from "./side-stack";
import { describeSpared, whyUnstoppable, wouldEndAtBoot, type Rented, type Standing } from "./spared";

// What a delete asks of a cloud about one VM.

export type Where = Pick<LedgerSite, "name" | "epoch">;

interface Subject {
  readonly stack: StackIdentity;
  readonly live: LiveStack;
  /** `@type:index`, which the file may call otherwise. */
  readonly name: string;
  readonly machine: StoredMachine;
  readonly instance: CloudResource;
  readonly vm: Rented;
}

/** Undefined if the stack no longer has the VM of this site. */
function subjectOf(stack: StackIdentity, live: LiveStack, { name: host, epoch }: Where): Subject | undefined {
  const { state, memory } = live;
  const [name = "", machine] = [...memory.machines].find(([, { location }]) => location.id === epoch) ?? [];
  const instance = state.resources.find(({ urn }) => urn === machine?.urn);
  if (!machine || !instance) return undefined;
  const disks = state.resources.filter(({ type, urn }) => type === DISK_TYPE && urn.includes(diskPrefix(instance)));
  const vm = {
    name: host,
    instance: reveal(instance) as StoredResource,
    disks: reveal(disks) as StoredResource[],
    paths: memory.onHost("setup", host)?.paths,
    hasLifetime: /muster-lifetime|maxRunDuration/.test(JSON.stringify(instance.inputs)),
  };
  return { stack, live, name, machine, instance, vm };
}

function diskPrefix({ urn }: CloudResource): string {
  return `${urn.slice(urn.lastIndexOf("::"))}-disk-`;
}

/** Undefined if the cloud has ended it. One that a step has stopped stays so if this `isUnasked`, since nothing has been mended. */
export async function wakeMachine(
  stack: StackIdentity,
  where: Where,
  isUnasked: boolean,
): Promise<{ state: MachineState | "started"; address: string } | undefined> {
  const subject = subjectOf(stack, await liveStack(stack), where);
  if (!subject) return undefined;
  const { live, name, machine, instance, vm } = subject;
  const isRetry = isUnasked && wasStopped(stack, name, machine);
  const { before, after } = await setPower(live.state, instance, () =>
    isRetry || wouldEndAtBoot(vm, Date.now()) ? undefined : "running",
  );
  if (after?.state !== "stopped") markStopped(stack, name, undefined);
  return after && { state: after.state === before?.state ? after.state : "started", address: after.location.address };
}

/** Undefined if the cloud has ended it. */
async function stop({ stack, live, name, machine, instance, vm }: Subject): Promise<Standing | undefined> {
  const why = whyUnstoppable(vm);
  try {
    const { after } = await setPower(live.state, instance, () => (why === undefined ? "stopped" : undefined));
    if (!after) return undefined;
    if (after.state !== "stopped") return { isStopped: false, why: why ?? "" };
    markStopped(stack, name, machine);
    const note = `Its max_lifetime is over, and it would end as soon as it started. So muster does not start it. To save the results, attach a snapshot of its disk to another instance.`;
    return { isStopped: true, note: wouldEndAtBoot(vm, Date.now()) ? note : undefined };
  } catch (error) {
    if (!wasStopped(stack, name, machine)) return { isStopped: false, why: messageOf(error) };
    return { isStopped: true, note: `The cloud could not be asked about it: ${messageOf(error)}` };
  }
}

/** Stops a VM whose results are not home. The result is what to tell the user, or undefined if the cloud has ended it. */
export async function spareMachine(stack: StackIdentity, where: Where): Promise<string | undefined> {
  const isCommand = isFromCommand();
  try {
    const live = await liveStack(stack);
    const subject = subjectOf(stack, live, where);
    const standing = subject && (await stop(subject));
    // A destroy has withdrawn the publish by now.
    const isUp = !currentRequest().down && live.memory.step("publish") !== undefined;
    return standing && describeSpared(subject.vm, standing, { stack: live.name, isCommand, isUp });
  } catch (error) {
    const vm = { name: where.name, instance: { urn: "", type: "" }, disks: [], paths: [], hasLifetime: false };
    return describeSpared(
      vm,
      { isStopped: false, why: messageOf(error) },
      { stack: stack.name, isCommand, isUp: false },
    );
  }
}

/** For a VM whose results are home, and that Pulumi may not come to. GCP's provider fails to delete one that is gone. */
export async function endMachine(stack: StackIdentity, where: Where): Promise<string | undefined> {
  const subject = subjectOf(stack, await liveStack(stack), where);
  if (!subject) return undefined;
  const { live, machine, instance, vm } = subject;
  if (machine.cloud === "aws") {
    await SideStack.with(live.state, instance, (side) => side.destroy());
    return `${vm.name} holds nothing more, and has been ended.`;
  }
  const standing = await stop({ ...subject, vm: { ...vm, paths: [] } });
  if (standing?.isStopped === false) throw new UserError(`${vm.name} could not be stopped: ${standing.why}`);
  return `${vm.name} holds nothing more. It has been stopped, and its disk is billed until Pulumi comes to end it.`;
}
