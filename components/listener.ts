import { createHmac } from "node:crypto";
import * as pulumi from "@pulumi/pulumi";
import { workFolder } from "../host/site";
import { ClusterConfig } from "../plan/cluster-config";
import { windowOf } from "../plan/plan";
import type { ListenJob } from "../store/jobs";
import { claimSettings } from "./controller";
import { step } from "./shared/command";
import type { Prepared } from "./shared/prepare";

/** Has the daemon listen for joiners. It is declared only for a file whose window needs one. */
export function declareListener(
  name: string,
  prepared: Prepared,
  opts: pulumi.CustomResourceOptions,
): pulumi.Resource | undefined {
  const { stack, model, memory, listenerIsLost, attempt } = prepared;
  const job = listenJobOf(prepared);
  if (!job) return undefined;
  const address = `${job.bind === "0.0.0.0" ? String(model.topology?.controller.host) : job.bind}:${job.port}`;
  const command = `muster join ${address} --token-file FILE`;
  if (windowOf(model)?.discovery && prepared.intent.pending && !pulumi.runtime.isDryRun())
    void pulumi.log.info(`Each box joins with "${command}", where FILE is a copy of ${workFolder(stack)}/token.`);
  return step<"listener">(
    `${name}-listener`,
    {
      stack,
      record: job,
      apply: "listen",
      remove: "stop_listener",
      facts: {
        address,
        started: listenerIsLost ? attempt : (memory.step("listener")?.started ?? "first"),
      },
      secret: true,
      keepVariables: model.unsetInEnv.length > 0,
    },
    opts,
  );
}

export function listenJobOf(prepared: Prepared): ListenJob | undefined {
  const { stack, model, salt, results } = prepared;
  const join = windowOf(model);
  if (!join || !model.topology) return undefined;
  const config = new ClusterConfig(model.topology);
  return {
    stack,
    results,
    port: config.controller.port,
    bind: join.discovery ? config.joinWindow().bind : "127.0.0.1",
    token: join.token ?? createHmac("sha256", salt).update("join token").digest("hex").slice(0, 32),
    claim: claimSettings(prepared, ""),
  };
}
