import * as pulumi from "@pulumi/pulumi";
import type { Machine } from "../../config/machines";
import { InputError, problemAt } from "../../config/problems";
import { messageOf, UserError } from "../../config/user-error";
import { keptChoice, lifetimeLeft } from "../../sources/cloud/rentals";
import type { Locations } from "../../sources/cloud/sites";
import type { Location } from "../../store/stored-machine";
import { groupBy } from "../../plan/collections";
import { isBareMetal, launchKey, type Choice } from "../../plan/machines";
import { digest } from "../../plan/names";
import { valueOf } from "../../toolchain/internals/known-value";
import type { Prepared } from "../shared/prepare";
import { announceLaunches } from "./choosing";

/** In GB. A distribution's own 8 to 10 do not hold Docker, conda and PyTorch. */
export const ROOMY_DISK = 100;

export interface Vm {
  readonly resource: pulumi.CustomResource;
  readonly location: pulumi.Output<Location>;
}

export interface Launch {
  /** The ranges that may reach sshd. */
  readonly sources: pulumi.Input<string>[];
  readonly sshPorts: readonly number[];
  /** What must have succeeded before anything is billed. The VMs are ended before any of it is undone. */
  readonly dependsOn: pulumi.Resource[];
}

/** One cloud's part of a cluster, with all that can be checked beforehand checked. */
export interface Fleet {
  /** How each of its VMs has been rented, or is about to be. */
  readonly choices: ReadonlyMap<Machine, Choice>;
  /** Declares the firewall of one network, and the fleet's VMs that are in it. */
  launch(network: string, launch: Launch): Map<Machine, Vm>;
  /** Says that no more will be declared. */
  close(): void;
}

/** What every VM is tagged with. The id tells this stack from any other of its name. */
export function stackMarks({ stack }: Prepared): Record<string, string> {
  return { "muster-project": pulumi.getProject(), "muster-stack": stack.name, "muster-id": stack.id };
}

/** Set for a VM that has been started again, or has replaced one like it. A new value gives the provider a change to make. */
export function renewalOf({ memory, attempt }: Prepared, machine: Machine): string | undefined {
  const stored = memory.machines.get(machine.name);
  const isKept = keptChoice(machine, memory) !== undefined;
  if (!stored || stored.state === "running") return isKept ? stored?.renewal : undefined;
  return `${isKept ? STARTED : "replaced"}-${digest(attempt, 6)}`;
}

const STARTED = "started";

export function isStartedAgain(prepared: Prepared, machine: Machine): boolean {
  return renewalOf(prepared, machine)?.startsWith(STARTED) === true;
}

export function lifetimeFor({ survey, isByDaemon, recovery }: Prepared, machine: Machine): number | undefined {
  return lifetimeLeft(machine, survey.ledger.rentals, isByDaemon && recovery !== undefined);
}

export function machineMarks(prepared: Prepared, machine: Machine, choice: Choice): Record<string, string> {
  const { type, index, name, host } = machine;
  const stored = prepared.memory.machines.get(name);
  const renewal = renewalOf(prepared, machine);
  return {
    ...stackMarks(prepared),
    "muster-type": type,
    "muster-index": String(index),
    "muster-launch": stored && prepared.locations.has(host) ? stored.launchKey : launchKey(machine, choice),
    ...(renewal && { "muster-renewal": renewal }),
  };
}

/**
 * A VM is launched once. While the file has the choice that it came from, only the inputs named `inPlace` may change: a provider
 * would otherwise replace it for a newer image, or for a price or a key that the cloud spells back differently.
 * Otherwise it is replaced, and the old one ends first.
 */
export function lifeCycle(
  { locations }: Prepared,
  machine: Machine,
  inputs: object,
  inPlace: string[],
): pulumi.CustomResourceOptions {
  const fixed = Object.keys(inputs).filter((key) => !inPlace.includes(key));
  return {
    deleteBeforeReplace: true,
    customTimeouts: isBareMetal(machine) ? { create: "30m", update: "30m", delete: "40m" } : undefined,
    ...(locations.has(machine.host) ? { ignoreChanges: fixed } : { replaceOnChanges: ["*"] }),
  };
}

/** A provider of our own would ignore the stack's settings for that cloud, such as a role to assume. */
export function isConfigured(cloud: Machine["cloud"]): boolean {
  return Object.keys(pulumi.runtime.allConfig()).some((key) => key.startsWith(`${cloud}:`));
}

/** Text for a VM, with its variables expanded. It is a secret if it had any. */
export function expanded({ model: { variables } }: Prepared, typed: string): pulumi.Input<string> {
  const { text } = variables.expand(typed);
  return variables.usedBy([typed]).size > 0 ? pulumi.secret(text) : text;
}

/** A rented hub's network comes first, since the others have to let its address in. */
export function launchAll(
  prepared: Prepared,
  fleets: readonly Fleet[],
  dependsOn: pulumi.Resource[],
): Map<Machine, Vm> {
  const { model, plan, publicAddresses } = prepared;
  const hub = plan.tunnels && model.machines.get(plan.tunnels.hub);
  const networks = groupBy(model.machines.values(), ({ network }) => network);
  const learnt = [...new Set(publicAddresses.values())].map((address) =>
    address === undefined ? (pulumi.output(pulumi.unknown) as pulumi.Output<string>) : `${address}/32`,
  );
  const vms = new Map<Machine, Vm>();
  if (fleets.length > 0) announceLaunches(prepared, new Map(fleets.flatMap(({ choices }) => [...choices])));
  for (const network of new Set([...(hub ? [hub.network] : []), ...networks.keys()])) {
    const machines = networks.get(network) ?? [];
    // In a preview, a hub that is stopped has no address yet.
    const fromHub = hub && vms.get(hub)?.location.apply(({ address }) => `${address || "0.0.0.0"}/32`);
    const launch = {
      sources: [...(machines[0]?.section.ssh_allow ?? learnt), ...(fromHub ? [fromHub] : [])],
      sshPorts: [...new Set(machines.map(({ host }) => model.logins.get(host)?.port ?? 22))].sort((a, b) => a - b),
      dependsOn,
    };
    for (const fleet of fleets) for (const [machine, vm] of fleet.launch(network, launch)) vms.set(machine, vm);
  }
  for (const fleet of fleets) fleet.close();
  return vms;
}

/**
 * Waits for the VMs. Which VM a host is decides what restarts, and only the engine knows that after a refresh.
 * A preview does not wait for one that it would create, and still declares everything that goes on it.
 */
export async function locate(vms: ReadonlyMap<Machine, Vm>, expected: Locations): Promise<Locations> {
  const found = await Promise.all(
    [...vms].map(async ([{ host }, { resource, location }]) => {
      const where = (await valueOf(location)) ?? ((await valueOf(resource.id)) ? expected.get(host) : undefined);
      if (!where && !pulumi.runtime.isDryRun()) throw new UserError(`${host} was not created.`);
      if (where?.address === "" && !pulumi.runtime.isDryRun())
        throw new UserError(`The cloud has stopped ${host}. Run up again, which starts or replaces it.`);
      return where ? [[host, where] as const] : [];
    }),
  );
  return new Map(found.flat());
}

/** A look-up in the cloud, whose failure is put down to the machine's type in the file. */
export async function asking<T>(machine: Machine, what: string, answer: Promise<T>): Promise<T> {
  try {
    return await answer;
  } catch (error) {
    const where = machine.cloud === "aws" ? machine.section.region : machine.section.project;
    const message = `${machine.cloud}_nodes.${machine.type}: ${what} could not be looked up in ${where}: ${messageOf(error).trim()}`;
    throw new InputError([
      problemAt(machine.place, message, "check it, where it is, and your credentials for that cloud"),
    ]);
  }
}
