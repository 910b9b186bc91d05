import * as pulumi from "@pulumi/pulumi";
import { z } from "zod";
import { Cluster } from "./components/cluster";
import { currentRequest, type UpRequest } from "./store/request";
import { dropStackTraces } from "./toolchain/internals/stack-traces";

dropStackTraces();

// Stack config keeps numbers and booleans as such, and a rank takes only text.
const word = z.union([z.string(), z.number(), z.boolean()]).transform(String);

function structured<T>(config: pulumi.Config, key: string, schema: z.ZodType<T>, example: string): T | undefined {
  const result = schema.optional().safeParse(config.getObject(key));
  if (!result.success) throw new pulumi.RunError(`muster:${key} must look like ${example}`);
  return result.data;
}

/** Under plain `pulumi`, the stack's config says what to do. */
function requestIn(config: pulumi.Config): UpRequest {
  return {
    file: config.require("file"),
    moreArgs: structured(config, "moreArgs", z.array(word), '["--epochs", "3"]'),
    rerun: config.get("rerun"),
    replay: config.get("replay"),
    resume: config.get("resume") === "false" ? undefined : config.get("resume"),
    queue: config.getBoolean("queue"),
    addOnly: config.getBoolean("addOnly"),
  };
}

export = async (): Promise<Record<string, unknown>> => {
  const config = new pulumi.Config("muster");
  const request = currentRequest().up ?? requestIn(config);
  const { runId, worldSize, ranks, hosts, rayAddress } = await Cluster.create("cluster", {
    ...request,
    args: structured(config, "args", z.array(word), '["--epochs", "3"]'),
    vars: { ...structured(config, "vars", z.record(z.string(), word), '{"NAME": "value"}'), ...request.values },
    snapshot: config.get("snapshot"),
  });
  // Pulumi warns of an output that is undefined.
  const orNull = (value: string | undefined): string | null => value ?? null;
  return { runId: runId.apply(orNull), worldSize, ranks, hosts, rayAddress: rayAddress.apply(orNull) };
};
