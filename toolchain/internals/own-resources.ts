import { spawnSync } from "node:child_process";
import * as pulumi from "@pulumi/pulumi";
import type { Deployment, StoredResource } from "./deployment";

/** What earlier operations left in the state of the running program's stack, with its secrets open. */
export async function ownResources(): Promise<StoredResource[]> {
  const stackName = qualifiedStack();
  if (organizationName() === "organization" && isFirstPreview()) return [];
  const { outputs = {} } = (await pulumi.runtime.invoke("pulumi:pulumi:readStackResourceOutputs", { stackName })) as {
    outputs?: Record<string, Omit<StoredResource, "urn">>;
  };
  return Object.entries(outputs).map(([urn, resource]) => ({ urn, ...resource }));
}

export function qualifiedStack(): string {
  const [organization, stack] = [organizationName(), pulumi.getStack()];
  // "organization" is what every self-managed backend reports, and the older ones take no qualified name.
  return organization === "organization" ? stack : `${organization}/${pulumi.getProject()}/${stack}`;
}

function organizationName(): string {
  try {
    return pulumi.getOrganization();
  } catch {
    // Pulumi's mocks set none unless they are told to.
    return "organization";
  }
}

/** An older engine crashes when it is asked for the resources of a stack that it has never updated. */
function isFirstPreview(): boolean {
  if (!pulumi.runtime.isDryRun() || !pulumi.runtime.hasEngine()) return false;
  const args = [
    "stack",
    "export",
    "--non-interactive",
    "--stack",
    `organization/${pulumi.getProject()}/${pulumi.getStack()}`,
  ];
  const { status, stdout } = spawnSync(process.env.MUSTER_ENGINE ?? "pulumi", args, {
    encoding: "utf8",
    maxBuffer: Infinity,
  });
  return status === 0 && !(JSON.parse(stdout) as { deployment?: Deployment | null }).deployment?.resources;
}
