import { awsSpot } from "../config/aws";
import { listOf } from "../config/cloud-keys";
import { gcpSpot, zonesOf } from "../config/gcp";
import type { Machine } from "../config/machines";
import { digest } from "./names";

/** One of the ways in which a type of VM may be rented. Without a zone, the cloud picks one. */
export interface Choice {
  readonly size: string;
  readonly zone?: string;
  readonly isSpot: boolean;
}

export function sizesOf(machine: Machine): string[] {
  return listOf(machine.cloud === "aws" ? machine.keys.InstanceType : machine.keys.machine_type);
}

export function sizeOf(machine: Machine): string {
  return sizesOf(machine).join(" or ");
}

/** In the order in which they are tried. `offered` has the zones of each size, where the file lists none. */
export function choicesOf(machine: Machine, offered?: ReadonlyMap<string, readonly string[]>): Choice[] {
  const spot = machine.cloud === "aws" ? awsSpot(machine.keys) : gcpSpot(machine.keys);
  const zones = (size: string): (string | undefined)[] =>
    machine.cloud === "aws" ? [undefined, ...(offered?.get(size) ?? [])] : zonesOf(machine.section, machine.keys);
  return (spot === "preferred" ? [true, false] : [spot]).flatMap((isSpot) =>
    sizesOf(machine).flatMap((size) => zones(size).map((zone) => ({ size, zone, isSpot }))),
  );
}

export function describeChoice({ size, zone, isSpot }: Choice): string {
  return `${size} ${isSpot ? "as spot" : "on demand"}${zone ? ` in ${zone}` : ""}`;
}

// What can change under a running VM: how muster logs in and sets it up, and how it is tagged.
const IN_PLACE = new Set([
  "count",
  "after",
  "ssh_user",
  "ssh_private_key",
  "ssh_timeout",
  "join_tailnet",
  "skip_default_setup",
  "setup_commands",
  "setup_timeout",
  "TagSpecifications",
  "SecurityGroupIds",
  "labels",
  "tags",
  "metadata",
  "ssh_public_key",
  "use_os_login",
]);

/** The machine as a file would describe it that left no choice. */
export function narrowed<M extends Machine>(machine: M, choice: Choice): M;
export function narrowed(machine: Machine, { size, zone, isSpot }: Choice): Machine {
  if (machine.cloud === "gcp") {
    const { keys, section } = machine;
    const spot = keys.spot === "preferred" ? isSpot : keys.spot;
    const own = { ...keys, machine_type: size, spot, zone: keys.zone && zone };
    return { ...machine, keys: own, section: { ...section, zone: zone ?? section.zone } };
  }
  const { spot, InstanceMarketOptions: given } = machine.keys;
  const market = isSpot ? (given ?? { MarketType: "spot" as const }) : spot ? undefined : given;
  return { ...machine, keys: { ...machine.keys, InstanceType: size, spot: undefined, InstanceMarketOptions: market } };
}

/** Stands for all that a VM is launched from. Variables in scripts count as typed. */
export function launchKey(machine: Machine, choice: Choice): string {
  const given = Object.entries(narrowed(machine, choice).keys).filter(
    ([key, value]) => !IN_PLACE.has(key) && value !== undefined && !(Array.isArray(value) && value.length === 0),
  );
  const where =
    machine.cloud === "aws"
      ? machine.section.region
      : [machine.section.project, choice.zone, machine.network, machine.section.subnetwork];
  return digest([where, given.sort(([a], [b]) => (a < b ? -1 : 1))], 12);
}

/** The choice from which a VM with this key was launched, if the file still has it. Any other VM is replaced. */
export function choiceBehind(machine: Machine, key: string): Choice | undefined {
  // A list of zones may have moved between the section and the type.
  const spellings: Machine[] =
    machine.cloud === "aws"
      ? [machine]
      : [undefined, machine.section.zone].map((zone) => ({ ...machine, keys: { ...machine.keys, zone } }));
  return choicesOf(machine).find((choice) => spellings.some((each) => launchKey(each, choice) === key));
}

/** In seconds. */
export function lifetimeOf(machine: Machine): number | undefined {
  return (
    machine.keys.max_lifetime ??
    (machine.cloud === "gcp" ? machine.keys.scheduling?.max_run_duration?.seconds : undefined)
  );
}

export function isBareMetal(machine: Machine): boolean {
  return sizesOf(machine).some((size) => /[.-]metal\b/.test(size));
}

/** Bare metal takes up to 20 minutes to boot. */
export function sshSecondsOf(machine: Machine): number {
  return machine.keys.ssh_timeout ?? (isBareMetal(machine) ? 1500 : 120);
}
