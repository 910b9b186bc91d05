import * as path from "node:path";
import { messageOf, UserError } from "../../config/user-error";
import type { StackIdentity } from "../../host/site";
import { reveal, type StoredResource } from "../../toolchain/internals/deployment";
import { isOnErrand } from "../daemon/notes";
import type { LedgerSite } from "../state/schema";
import { DISK_TYPE, type StoredMachine } from "../state/stored-machine";
import { renewRules, restoreRules } from "./firewall";
import { isUnderCommand, liveStack, type CloudResource, type LiveStack } from "./live-state";
import { markStopped, wasStopped } from "./marks";
import { setPower } from "./power";
import { SideStack } from "./side-stack";
import { describeSpared, whyUnstoppable, wouldEndAtBoot, type Rented, type Standing } from "./spared";

// What rented.sh asks of a cloud. Each verb prints its answer.

type Where = Pick<LedgerSite, "name" | "epoch">;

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

/** "gone", or "started", "running" or "stopped" and its address. */
async function wake({ stack, live, name, machine, instance, vm }: Subject): Promise<string> {
  // Nothing has been mended between two tries that no person has asked for.
  const isRetry = (isOnErrand() || process.env.muster_retry !== undefined) && wasStopped(stack, name, machine);
  const { before, after } = await setPower(live.state, instance, () =>
    isRetry || wouldEndAtBoot(vm, Date.now()) ? undefined : "running",
  );
  if (after?.state !== "stopped") markStopped(stack, name, undefined);
  return after ? `${after.state === before?.state ? after.state : "started"} ${after.location.address}` : "gone";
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

/** "gone", or what to tell the user. */
async function spare(subject: Subject): Promise<string> {
  const { live, vm } = subject;
  const standing = await stop(subject);
  // A destroy has withdrawn the publish by now.
  const isUp = process.env.MUSTER_DOWN === undefined && live.memory.step("publish") !== undefined;
  return standing ? describeSpared(vm, standing, { stack: live.name, isCommand: isUnderCommand(), isUp }) : "gone";
}

/** For a VM whose results are home, and that Pulumi may not come to. GCP's provider fails to delete one that is gone. */
async function end(subject: Subject): Promise<string> {
  const { live, machine, instance, vm } = subject;
  if (machine.cloud === "aws") {
    await SideStack.with(live.state, instance, (side) => side.destroy());
    return `${vm.name} holds nothing more, and has been ended.`;
  }
  const standing = await stop({ ...subject, vm: { ...vm, paths: [] } });
  if (standing?.isStopped === false) throw new UserError(`${vm.name} could not be stopped: ${standing.why}`);
  return `${vm.name} holds nothing more. It has been stopped, and its disk is billed until Pulumi comes to end it.`;
}

const ON_MACHINE: Readonly<Record<string, (subject: Subject) => Promise<string>>> = { wake, spare, end };

async function answer(verb: string, stack: StackIdentity, where: Where): Promise<string | undefined> {
  const live = await liveStack(stack);
  if (verb === "renew") return renewRules(live);
  if (verb === "restore") return restoreRules(live).then(() => undefined);
  const subject = subjectOf(stack, live, where);
  return subject ? ON_MACHINE[verb]?.(subject) : "gone";
}

/** `step machine VERB WORK_FOLDER [SITE]`. The site is a setup step's fact. */
export async function machineStep(): Promise<void> {
  const [verb = "", work = "", site] = process.argv.slice(3);
  const stack = { name: path.basename(path.join(work, "../..")), id: path.basename(work) };
  const { name = "", epoch = "" } = JSON.parse(site || "{}") as Partial<Where>;
  const said = await answer(verb, stack, { name, epoch }).catch((error: unknown) => {
    if (verb !== "spare") throw error;
    const vm = { name, instance: { urn: "", type: "" }, disks: [], paths: [], hasLifetime: false };
    const occasion = { stack: stack.name, isCommand: isUnderCommand(), isUp: false };
    return describeSpared(vm, { isStopped: false, why: messageOf(error) }, occasion);
  });
  if (said !== undefined) console.log(said);
}
