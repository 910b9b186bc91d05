import { z } from "zod";
import { type Deployment, type StoredResource } from "../../toolchain/internals/deployment";
import { machineIn } from "../../store/record";
import { INSTANCE_TYPES } from "../../store/stored-machine";

const awsInputs = z.object({
  region: z.string(),
  tags: z.record(z.string(), z.unknown()),
  vpcId: z.string().optional(),
});
const gcpInputs = z.object({ project: z.string(), zone: z.string().optional(), name: z.string() });

/** An instance or a security group that AWS may have made, and that only its tags can find. */
export interface Unrecorded {
  readonly isInstance: boolean;
  readonly region: string;
  readonly tags: Record<string, string>;
  readonly vpcId?: string;
}

export function cloudOf({ type }: StoredResource): string | undefined {
  return /^(aws|gcp):/.exec(type)?.[1];
}

/** The names of the VMs whose create has begun and not been recorded. */
export function unrecordedMachines({ pending_operations: pending = [] }: Deployment): string[] {
  return pending
    .filter(({ type, resource }) => type === "creating" && Object.values(INSTANCE_TYPES).includes(resource.type))
    .flatMap(({ resource }) => machineIn(resource.urn) ?? []);
}

/** The URNs of which only a refresh can say how they stand in their cloud. One with no outputs has yet to have it. */
export function doubtfulOf({ pending_operations: pending = [], resources = [] }: Deployment): string[] {
  const unread = resources.filter(({ outputs = {} }) => Object.keys(outputs).length === 0);
  return [...pending.map(({ resource }) => resource), ...unread].filter(cloudOf).map(({ urn }) => urn);
}

/**
 * The state without its pending steps. A Command or the start of a VM can be repeated, so its step is just dropped. What a cloud was
 * creating is put in under the id that it has there, or would have.
 */
export function settlePending(
  { pending_operations: pending = [], resources: stored = [], ...rest }: Deployment,
  findInAws: (wanted: readonly Unrecorded[]) => string[][],
): Deployment {
  // A destroy may since have removed what it hangs on. That is then a firewall, since a VM keeps its own.
  const urns = new Set(stored.map(({ urn }) => urn));
  const created = pending
    .filter(
      ({ type, resource }) => type === "creating" && cloudOf(resource) && !resource.type.endsWith(":InstanceState"),
    )
    .map(({ resource }) => resource)
    .filter(({ parent, dependencies = [] }) => [parent ?? [], dependencies].flat().every((urn) => urns.has(urn)));
  const taken = new Set(stored.map(({ id }) => id));
  const resources = [...stored];
  for (const [resource, id] of [...awsIds(created, findInAws, taken), ...gcpIds(created)]) {
    // One that was deleted to make way for this one is still listed, ahead of what depends on it.
    const place = resources.findIndex(({ urn, delete: replaced }) => urn === resource.urn && !replaced);
    resources.splice(place < 0 ? resources.length : place, 1, { ...resource, id, created: rest.manifest?.time });
  }
  return { ...rest, resources };
}

function awsIds(
  created: readonly StoredResource[],
  find: (wanted: readonly Unrecorded[]) => string[][],
  taken: Set<string | undefined>,
): [StoredResource, string][] {
  const asked = created
    .filter((resource) => cloudOf(resource) === "aws")
    .map((resource) => ({ resource, ...awsInputs.parse(resource.inputs) }))
    // The groups of a stack differ only in their VPC, and the default one has no name.
    .sort((a, b) => Number(a.vpcId === undefined) - Number(b.vpcId === undefined));
  if (asked.length === 0) return [];
  const found = find(
    asked.map(({ resource, region, tags, vpcId }) => {
      const ours = Object.entries(tags).filter(([key]) => key.startsWith("muster-"));
      const marks = Object.fromEntries(ours.map(([key, value]) => [key, String(value)]));
      return { isInstance: resource.type === INSTANCE_TYPES.aws, region, tags: marks, vpcId };
    }),
  );
  return asked.flatMap(({ resource }, index): [StoredResource, string][] => {
    const id = found[index]?.find((each) => !taken.has(each));
    taken.add(id);
    return id ? [[resource, id]] : [];
  });
}

/** On GCP, the id follows from the name that muster chose. */
function gcpIds(created: readonly StoredResource[]): [StoredResource, string][] {
  return created
    .filter((resource) => cloudOf(resource) === "gcp")
    .map((resource) => {
      const { project, zone, name } = gcpInputs.parse(resource.inputs);
      const kind = resource.type.replace(/.*:/, "").toLowerCase();
      return [resource, `projects/${project}/${zone ? `zones/${zone}` : "global"}/${kind}s/${name}`];
    });
}
