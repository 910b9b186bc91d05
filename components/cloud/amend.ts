// The program of a side stack. It declares what that stack has been given, with only the inputs that are to change.
import * as pulumi from "@pulumi/pulumi";
import type { Amendment } from "../../sources/cloud/side-stack";

class Provider extends pulumi.ProviderResource {}
class Resource extends pulumi.CustomResource {}

export = (): void => {
  const { provider: own, resources } = JSON.parse(process.env.MUSTER_AMENDMENT ?? "") as Amendment;
  const provider = new Provider(own.cloud, own.name, {}, { version: own.version, ignoreChanges: own.kept });
  // Protected, it cannot be replaced, whatever the provider makes of the change.
  for (const { type, name, inputs, kept } of resources)
    new Resource(type, name, inputs, { provider, version: own.version, ignoreChanges: kept, protect: true });
};
