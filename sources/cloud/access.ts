import { existsSync, readFileSync } from "node:fs";
import { isIPv4 } from "node:net";
import { userInfo } from "node:os";
import type { GcpMachine } from "../../config/machines";
import type { ClusterModel } from "../../config/model";
import { resolveLocalPath } from "../../config/overlay";
import { InputError, problemAt } from "../../config/problems";
import { call, inParallel } from "../../host/call";
import type { Site } from "../../host/site";
import { lookUp } from "../../plan/collections";
import type { Plan } from "../../plan/plan";
import type { StackRecord } from "../../store/record";
import { letsInWithoutUser } from "./sites";

/** The owned hosts that dial a VM. */
export function diallersOf({ machines }: ClusterModel, { tunnels }: Plan): string[] {
  if (!tunnels) return [];
  if (!machines.has(tunnels.hub)) return tunnels.spokes.some(({ host }) => machines.has(host)) ? [tunnels.hub] : [];
  return tunnels.spokes.filter(({ dials }) => dials).map(({ host }) => host);
}

/**
 * The public address of each site, by its name, for the VMs' firewalls. One that cannot be learnt now is taken from
 * `remembered`. A preview asks nobody, so it may lack some.
 */
export async function publicAddresses(
  model: ClusterModel,
  sites: readonly Site[],
  remembered: Readonly<Record<string, string | undefined>> | undefined,
  preview: boolean,
): Promise<Map<string, string | undefined>> {
  const open = [...model.machines.values()].find(({ section }) => !section.ssh_allow);
  if (!open) return new Map();
  const found = await inParallel(sites, async (site) => {
    const reply = preview ? undefined : await call(site, "public_address", {});
    const said = reply?.stdout.trim().split("\n")[0] ?? "";
    const address = isIPv4(said) ? said : remembered?.[site.name];
    if (address !== undefined || !reply) return [site.name, address] as const;
    const message = `The VMs must let in ${site.name}, whose public address could not be learnt: ${reply.stderr}`;
    const fix = `list the addresses of this machine and of the head as ${open.cloud}_nodes.ssh_allow`;
    throw new InputError([problemAt(open.place, message, fix)]);
  });
  return new Map(found);
}

const PUBLIC_KEY = /^(ssh-|ecdsa-|sk-)\S+ [A-Za-z\d+/=]+/;
const USUAL_KEYS = ["ed25519", "ecdsa", "rsa"].map((kind) => `~/.ssh/id_${kind}.pub`);

/** A VM's line of GCP's `ssh-keys`, or undefined under OS Login. */
export function metadataKey(model: ClusterModel, { host, keys, type, place }: GcpMachine): string | undefined {
  if (keys.use_os_login) return undefined;
  const { user = userInfo().username, identityFile } = lookUp(model.logins, host);
  const given = keys.ssh_public_key ?? (identityFile && `${identityFile}.pub`);
  const file = (given ? [given] : USUAL_KEYS).map((name) => resolveLocalPath(model.folder, name)).find(existsSync);
  const [key] = PUBLIC_KEY.exec(file ? readFileSync(file, "utf8").trim() : (given ?? "")) ?? [];
  if (key) return `${user}:${key} ${user}`;
  const message = `gcp_nodes.${type} needs a public key, and ${file ? `${file} is not one` : `there is no ${given ?? USUAL_KEYS.join(" or ")}`}`;
  throw new InputError([problemAt(place, message, "set ssh_public_key to a .pub file, or set use_os_login: true")]);
}

/** OS Login makes a name up from the account, which is not the one that ssh would try. */
function assertNamesUser({ logins }: ClusterModel, memory: StackRecord, { host, keys, type, place }: GcpMachine): void {
  if (!keys.use_os_login || lookUp(logins, host).user || letsInWithoutUser(memory, host)) return;
  const fix =
    "set it to what this prints: gcloud compute os-login describe-profile --format='value(posixAccounts[0].username)'";
  throw new InputError([problemAt(place, `gcp_nodes.${type} has use_os_login, and no ssh_user`, fix)]);
}

/** A preview needs no private key. */
export function assertCanLogIn(model: ClusterModel, memory: StackRecord, { preview }: { preview: boolean }): void {
  for (const machine of model.machines.values()) {
    if (machine.cloud === "gcp") assertNamesUser(model, memory, machine);
    if (machine.cloud === "gcp") metadataKey(model, machine);
    const { identityFile } = lookUp(model.logins, machine.host);
    if (preview || identityFile === undefined || existsSync(resolveLocalPath(model.folder, identityFile))) continue;
    const message = `the key for ${machine.name}, ${identityFile}, does not exist`;
    throw new InputError([
      problemAt(machine.place, message, "correct ssh_private_key, or remove it to use ssh's own keys"),
    ]);
  }
}
