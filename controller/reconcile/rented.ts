import type { ClusterModel } from "../../config/model";
import { baseFolder, controllerSite, siteIn, type Site, type StackIdentity } from "../../host/site";
import { lookUp } from "../../plan/collections";
import { launchKey } from "../../plan/machines";
import { slug } from "../../plan/names";
import { lookAt, type Look } from "../run/status";
import type { StackRecord } from "../state/record";
import type { LedgerSite } from "../state/schema";
import type { Location } from "../state/stored-machine";
import type { Sighting } from "./survey";

/** By host. A VM that has yet to be created has no entry. */
export type Locations = ReadonlyMap<string, Location>;

/** The VMs that this operation will find as they were, unless the cloud has ended them. */
export function expectedLocations({ machines }: ClusterModel, memory: StackRecord): Locations {
  return new Map(
    [...machines].flatMap(([host, machine]) => {
      const stored = memory.machines.get(machine.name);
      return stored?.launchKey === launchKey(machine) ? [[host, stored.location] as const] : [];
    }),
  );
}

/** Addresses pass from one VM to the next, so host keys are kept by the VM's id, in a file of the stack's. */
export function rentedSite(
  stack: StackIdentity,
  model: ClusterModel,
  host: string,
  location: Location | undefined,
): LedgerSite {
  const login = lookUp(model.logins, host);
  const epoch = location?.id ?? "not created yet";
  const options = [
    ...login.options,
    `UserKnownHostsFile=~/${controllerSite(stack).folder}/known_hosts`,
    `HostKeyAlias=${slug(epoch)}`,
    "CheckHostIP=no",
    // An agent with many keys would use up sshd's attempts first.
    ...(login.identityFile ? ["IdentitiesOnly=yes"] : []),
  ];
  const target = location?.address ?? "unknown.invalid";
  return { ...siteIn(baseFolder("~", stack, slug(host)), host, { ...login, target, options }), epoch };
}

/** As `survey` does for the owned hosts. What an `earlier` sighting has asked is not asked again. */
export async function surveyRented(
  stack: StackIdentity,
  model: ClusterModel,
  memory: StackRecord,
  locations: Locations,
  earlier?: Sighting,
): Promise<Sighting> {
  const sites = [...model.machines.keys()].map((host) => rentedSite(stack, model, host, locations.get(host)));
  const identity = ({ name, epoch }: LedgerSite): string => `${epoch} ${name}`;
  const [before, after] = [new Set(memory.rentedSites.map(identity)), new Set(sites.map(identity))];
  const staying = sites.filter((site) => before.has(identity(site)));
  const leaving = memory.rentedSites.filter((site) => !after.has(identity(site)));

  const asked = new Set([...(earlier?.sites ?? []), ...(earlier?.leaving ?? [])].map(({ id }) => id));
  const fresh = await lookAt([...staying, ...leaving].filter(({ id }) => !asked.has(id)));
  const answers = new Map([...(earlier?.looks ?? []), ...fresh].map(([{ id }, look]) => [id, look]));
  const looks = new Map<Site, Look>();
  for (const site of [...staying, ...leaving]) if (answers.has(site.id)) looks.set(site, lookUp(answers, site.id));
  return { sites, looks, leaving, silent: staying.filter((site) => !looks.has(site)).map(({ name }) => name) };
}
