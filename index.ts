import * as pulumi from "@pulumi/pulumi";
import { z } from "zod";
import { Cluster } from "./components/cluster";
import { dropStackTraces } from "./toolchain/internals/stack-traces";

dropStackTraces();

// Stack config keeps numbers and booleans as such, and a rank takes only text.
const word = z.union([z.string(), z.number(), z.boolean()]).transform(String);

function structured<T>(config: pulumi.Config, key: string, schema: z.ZodType<T>, example: string): T | undefined {
  const result = schema.optional().safeParse(config.getObject(key));
  if (!result.success) throw new pulumi.RunError(`muster:${key} must look like ${example}`);
  return result.data;
}

export = async (): Promise<Record<string, unknown>> => {
  const config = new pulumi.Config("muster");
  const { runId, worldSize, ranks, hosts, rayAddress } = await Cluster.create("cluster", {
    file: config.require("file"),
    args: structured(config, "args", z.array(word), '["--epochs", "3"]'),
    moreArgs: structured(config, "moreArgs", z.array(word), '["--epochs", "3"]'),
    vars: {
      // The muster command runs Pulumi in a folder of its own, which is not what the user means by ${PWD}.
      ...(process.env.MUSTER_PWD ? { PWD: process.env.MUSTER_PWD } : {}),
      ...structured(config, "vars", z.record(z.string(), word), '{"NAME": "value"}'),
      // From --set. It is not in the config, since it may hold a secret.
      ...(JSON.parse(process.env.muster_set ?? "{}") as Record<string, string>),
    },
    rerun: config.get("rerun"),
    replay: config.get("replay"),
    resume: config.get("resume") === "false" ? undefined : config.get("resume"),
    queue: config.getBoolean("queue"),
    addOnly: config.getBoolean("addOnly"),
    snapshot: config.get("snapshot"),
    seats: config.getObject("seats"),
  });
  // Pulumi warns of an output that is undefined.
  const orNull = (value: string | undefined): string | null => value ?? null;
  return { runId: runId.apply(orNull), worldSize, ranks, hosts, rayAddress: rayAddress.apply(orNull) };
};
