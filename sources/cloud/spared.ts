import { z } from "zod";
import { quote } from "../../host/shell";
import type { StoredResource } from "../../toolchain/internals/deployment";

// What can be done with a VM whose results are not home, and what its user is told. It is all pure.

const size = z.number().optional().catch(undefined);
const volume = z.object({ volumeSize: size });
const instanceSchema = z.object({
  rootBlockDevice: volume.optional().catch(undefined),
  ebsBlockDevices: z.array(volume).catch([]),
  bootDisk: z
    .object({ initializeParams: z.object({ size }) })
    .optional()
    .catch(undefined),
  instanceMarketOptions: z
    .object({ marketType: z.string(), spotOptions: z.object({ spotInstanceType: z.string() }).nullish().catch(null) })
    .optional()
    .catch(undefined),
  userData: z.string().catch(""),
});

export interface Rented {
  readonly name: string;
  /** With its secrets open, as are the `disks` that are resources of their own. */
  readonly instance: StoredResource;
  readonly disks: readonly StoredResource[];
  /** The `path` of each of its workers that has one outside the home folder. Format 2 did not store them. */
  readonly paths?: readonly string[];
  readonly hasLifetime: boolean;
}

function settingsOf({ instance: { inputs, outputs } }: Rented): z.output<typeof instanceSchema>[] {
  return [outputs, inputs].map((values) => instanceSchema.parse(values ?? {}));
}

/** Undefined if it is for the cloud to say. */
export function whyUnstoppable(vm: Rented): string | undefined {
  const market = settingsOf(vm).find((each) => each.instanceMarketOptions)?.instanceMarketOptions;
  if (market?.marketType === "spot" && market.spotOptions?.spotInstanceType !== "persistent")
    return "EC2 cannot stop a one-time spot instance";
  // GCP itself refuses to stop a VM that has a local disk.
  if (!vm.paths)
    return vm.instance.type.startsWith("aws:")
      ? "an earlier release has brought it up, so it is not known whether its workers write on a local disk"
      : undefined;
  return vm.paths.length > 0
    ? `its workers write in ${vm.paths.join(", ")}, which a stop would wipe if it is on a local disk`
    : undefined;
}

/** An instance keeps the lifetime.sh that it was launched with, and one that gives no grace ends it as it boots. */
export function wouldEndAtBoot(vm: Rented, now: number): boolean {
  const hook = settingsOf(vm).find(({ userData }) => userData.includes("muster-lifetime"))?.userData;
  const [, lifetime] = /^lifetime=(\d+)$/m.exec(hook ?? "") ?? [];
  if (lifetime === undefined || /^grace=/m.test(hook ?? "")) return false;
  return !(Date.parse(vm.instance.created ?? "") + 1000 * (Number(lifetime) - 300) > now);
}

function disksText(vm: Rented): string {
  const own = settingsOf(vm).map(({ rootBlockDevice, ebsBlockDevices, bootDisk }) => [
    rootBlockDevice?.volumeSize ?? bootDisk?.initializeParams.size,
    ...ebsBlockDevices.map(({ volumeSize }) => volumeSize),
  ]);
  const data = vm.disks.map(({ outputs }) => size.parse(outputs?.size));
  const sizes = [...(own.find(([boot]) => boot !== undefined) ?? [undefined]), ...data];
  if (sizes.includes(undefined)) return sizes.length > 1 ? "its disks" : "its disk";
  return `its ${sizes.length > 1 ? "disks" : "disk"} of ${sizes.join(" GB and ")} GB`;
}

/** What the user has typed. */
export interface Asker {
  readonly stack: string;
  readonly isCommand: boolean;
  readonly isUp: boolean;
}

export type Standing =
  { readonly isStopped: true; readonly note?: string } | { readonly isStopped: false; readonly why: string };

export function describeSpared(vm: Rented, standing: Standing, asker: Asker): string {
  const { name, hasLifetime } = vm;
  const lines = standing.isStopped
    ? [
        `The results of ${name} are not home, so that VM is stopped and was not ended.`,
        `You are still billed for ${disksText(vm)}, until the VM is ended.${hasLifetime ? " Its max_lifetime does not end it while it is stopped." : ""}`,
        ...(standing.note ? [standing.note] : []),
      ]
    : [
        `The results of ${name} are not home, and that VM could not be stopped: ${standing.why.replace(/\.$/, "")}.`,
        `It is left running, and is billed in full.${hasLifetime ? " At its max_lifetime it ends, with its results." : ""}`,
      ];
  return [...lines, ...waysOut(name, standing.isStopped, asker)].join("\n");
}

function waysOut(name: string, isStopped: boolean, { stack, isCommand, isUp }: Asker): string[] {
  const aim = `Once the cause is mended, this ${isStopped ? "starts it, " : ""}copies the results and ends it`;
  const forget = `MUSTER_FORGET=${quote(name)}`;
  if (isUp) return [`${aim}: the same up again.`, `To give its results up, run that up with ${forget} set.`];
  const destroy = `${isCommand ? "muster down" : "pulumi destroy --continue-on-error"} --stack ${quote(stack)}`;
  return [
    `${aim}: ${destroy}`,
    `To give its results up: ${isCommand ? `${destroy} --forget ${quote(name)}` : `${forget} ${destroy}`}`,
  ];
}
