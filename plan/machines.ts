import type { Machine } from "../config/machines";
import { digest } from "./names";

// What can change under a running VM: how muster logs in and sets it up, and how it is tagged.
const IN_PLACE = new Set([
  ...["count", "ssh_user", "ssh_private_key", "ssh_timeout", "join_tailnet"],
  ...["skip_default_setup", "setup_commands", "setup_timeout"],
  ...["TagSpecifications", "SecurityGroupIds", "labels", "tags", "metadata", "ssh_public_key", "use_os_login"],
]);

/** Stands for all that a VM is launched from. A new value replaces it. Variables in scripts count as typed. */
export function launchKey(machine: Machine): string {
  const given = Object.entries(machine.keys).filter(
    ([key, value]) => !IN_PLACE.has(key) && !(Array.isArray(value) && value.length === 0),
  );
  const where =
    machine.cloud === "aws"
      ? machine.section.region
      : [
          machine.section.project,
          machine.keys.zone ?? machine.section.zone,
          machine.network,
          machine.section.subnetwork,
        ];
  return digest([where, given.sort(([a], [b]) => (a < b ? -1 : 1))], 12);
}

export function sizeOf(machine: Machine): string {
  return machine.cloud === "aws" ? machine.keys.InstanceType : machine.keys.machine_type;
}
