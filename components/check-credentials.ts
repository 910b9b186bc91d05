// The program that muster doctor previews, in a stack of its own, to learn whether a cloud lets the user in.
import * as pulumi from "@pulumi/pulumi";
import { messageOf } from "../config/user-error";
import { awsSdk } from "./cloud/aws/sdk";
import { isConfigured } from "./cloud/fleet";
import { gcpSdk } from "./cloud/gcp/sdk";

async function askAws(region: string): Promise<string> {
  const { Provider, getCallerIdentity } = awsSdk();
  const provider = isConfigured("aws") ? undefined : new Provider("doctor", { region, maxRetries: 2 });
  return (await getCallerIdentity({}, { provider })).arn;
}

async function askGcp(project: string): Promise<string> {
  const { Provider, compute } = gcpSdk();
  const provider = isConfigured("gcp") ? undefined : new Provider("doctor", { project });
  await compute.getZones({ project, region: "us-central1" }, { provider });
  return `Compute Engine answers for the project ${project}`;
}

export = async (): Promise<void> => {
  const [cloud, where = ""] = process.env.muster_cloud?.split(" ") ?? [];
  try {
    await pulumi.log.warn(`identity: ${await (cloud === "aws" ? askAws : askGcp)(where)}`);
  } catch (error) {
    throw new pulumi.RunError(messageOf(error));
  }
};
