// The program that the muster command previews to learn the ids of what AWS created for a Pulumi that was then killed.
import { writeFileSync } from "node:fs";
import type * as pulumi from "@pulumi/pulumi";
import type { Unrecorded } from "../../../sources/cloud/interrupted";
import { isConfigured } from "../fleet";
import { awsSdk } from "./sdk";

async function idsOf({ isInstance, region, tags, vpcId }: Unrecorded, opts: pulumi.InvokeOptions): Promise<string[]> {
  const { ec2 } = awsSdk();
  const instanceStateNames = ["pending", "running", "stopping", "stopped"];
  if (isInstance) return (await ec2.getInstances({ region, instanceTags: tags, instanceStateNames }, opts)).ids;
  const filters = vpcId ? [{ name: "vpc-id", values: [vpcId] }] : undefined;
  return (await ec2.getSecurityGroups({ region, tags, filters }, opts)).ids;
}

export = async (): Promise<void> => {
  const { wanted, file } = JSON.parse(process.env.MUSTER_UNRECORDED ?? "") as { wanted: Unrecorded[]; file: string };
  const { Provider } = awsSdk();
  const provider = isConfigured("aws") ? undefined : new Provider("finder", { region: wanted[0]?.region });
  writeFileSync(file, JSON.stringify(await Promise.all(wanted.map((each) => idsOf(each, { provider })))));
};
