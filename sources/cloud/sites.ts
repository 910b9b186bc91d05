import { hasDefaultImage } from "../../config/aws";
import type { ClusterModel } from "../../config/model";
import { lookAt, type Look } from "../../host/look";
import { baseFolder, controllerSite, siteIn, type Site, type StackIdentity } from "../../host/site";
import { lookUp } from "../../plan/collections";
import { slug } from "../../plan/names";
import type { StackRecord } from "../../store/record";
import type { LedgerSite } from "../../store/schema";
import type { Location } from "../../store/stored-machine";
import type { HostSurvey } from "../owned/survey";
import { keptChoice } from "./rentals";

/** By host. A VM that has yet to be created has no entry. */
export type Locations = ReadonlyMap<string, Location>;

/** The VMs that this operation will find as they were, unless the cloud has ended them. */
export function expectedLocations({ machines }: ClusterModel, memory: StackRecord): Locations {
  return new Map(
    [...machines].flatMap(([host, machine]) => {
      const stored = memory.machines.get(machine.name);
      return stored && keptChoice(machine, memory) ? [[host, stored.location] as const] : [];
    }),
  );
}

/** It has been set up under whichever name ssh chose by itself. */
export function letsInWithoutUser(memory: StackRecord, host: string, epoch?: string): boolean {
  const site = memory.onHost("setup", host)?.site;
  return site !== undefined && site.epoch === (epoch ?? site.epoch) && site.ssh[0] !== "-l";
}

/** Addresses pass from one VM to the next, so host keys are kept by the VM's id, in a file of the stack's. */
export function rentedSite(
  stack: StackIdentity,
  model: ClusterModel,
  memory: StackRecord,
  host: string,
  location: Location | undefined,
): LedgerSite {
  const login = lookUp(model.logins, host);
  const machine = lookUp(model.machines, host);
  const epoch = location?.id ?? "not created yet";
  const isUbuntu = machine.cloud === "aws" && hasDefaultImage(machine.keys);
  const user = login.user ?? (isUbuntu && !letsInWithoutUser(memory, host, epoch) ? "ubuntu" : undefined);
  const options = [
    ...login.options,
    `UserKnownHostsFile=~/${controllerSite(stack).folder}/known_hosts`,
    `HostKeyAlias=${slug(epoch)}`,
    "CheckHostIP=no",
    // An agent with many keys would use up sshd's attempts first.
    ...(login.identityFile ? ["IdentitiesOnly=yes"] : []),
  ];
  const target = location?.address || "unknown.invalid";
  return { ...siteIn(baseFolder("~", stack, slug(host)), host, { ...login, user, target, options }), epoch };
}

/** As `survey` does for the owned hosts. What an `earlier` rentedSurvey has asked is not asked again. */
export async function surveyRented(
  stack: StackIdentity,
  model: ClusterModel,
  memory: StackRecord,
  locations: Locations,
  earlier?: HostSurvey,
): Promise<HostSurvey> {
  const sites = [...model.machines.keys()].map((host) => rentedSite(stack, model, memory, host, locations.get(host)));
  const identity = ({ name, epoch }: LedgerSite): string => `${epoch} ${name}`;
  const before = new Set(memory.rentedSites.map(identity));
  const after = new Set(sites.map(identity));
  const staying = sites.filter((site) => before.has(identity(site)));
  const leaving = memory.rentedSites.filter((site) => !after.has(identity(site)));

  const asked = new Set([...(earlier?.sites ?? []), ...(earlier?.leaving ?? [])].map(({ id }) => id));
  const fresh = await lookAt([...staying, ...leaving].filter(({ id }) => !asked.has(id)));
  const answers = new Map([...(earlier?.looks ?? []), ...fresh].map(([{ id }, look]) => [id, look]));
  const looks = new Map<Site, Look>();
  for (const site of [...staying, ...leaving]) if (answers.has(site.id)) looks.set(site, lookUp(answers, site.id));
  return { sites, looks, leaving, silent: staying.filter((site) => !looks.has(site)).map(({ name }) => name) };
}
