import * as pulumi from "@pulumi/pulumi";
import { runProgramSync } from "../../host/program";
import type { Deployment, StoredResource } from "./deployment";

/** What earlier operations left in the state of the running program's stack, with its secrets open. */
export async function ownResources(engine = "pulumi"): Promise<StoredResource[]> {
  const stackName = qualifiedStack();
  if (organizationName() === "organization" && isFirstPreview(engine)) return [];
  const { outputs = {} } = (await pulumi.runtime.invoke("pulumi:pulumi:readStackResourceOutputs", { stackName })) as {
    outputs?: Record<string, Omit<StoredResource, "urn">>;
  };
  return Object.entries(outputs).map(([urn, resource]) => ({ urn, ...resource }));
}

export function qualifiedStack(): string {
  const organization = organizationName();
  const stack = pulumi.getStack();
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
function isFirstPreview(engine: string): boolean {
  if (!pulumi.runtime.isDryRun() || !pulumi.runtime.hasEngine()) return false;
  const args = [
    "stack",
    "export",
    "--non-interactive",
    "--stack",
    `organization/${pulumi.getProject()}/${pulumi.getStack()}`,
  ];
  const { status, stdout } = runProgramSync(engine, args);
  return status === 0 && !(JSON.parse(stdout) as { deployment?: Deployment | null }).deployment?.resources;
}
