import * as pulumi from "@pulumi/pulumi";
import type { Machine } from "../config/machines";
import { hookWords } from "../controller/environment";
import { GUARDS } from "../controller/memory";
import { assignments } from "../host/shell";
import { lookUp } from "../plan/collections";
import { digest, slug } from "../plan/names";
import { AwsNodes } from "./aws-nodes";
import { COLLECT, onSite, secrecyOf, step, withCollectJob } from "./command";
import { claimSettings, sweptLabel } from "./controller";
import type { Fleet } from "./fleet";
import { GcpNodes } from "./gcp-nodes";
import type { Prepared } from "./prepare";

/** A component for each cloud that the file rents a VM of. */
export async function fleetsOf(name: string, prepared: Prepared, parent: pulumi.Resource): Promise<Fleet[]> {
  const machines = [...prepared.model.machines.values()];
  const [aws, gcp] = [machines.filter((m) => m.cloud === "aws"), machines.filter((m) => m.cloud === "gcp")];
  return [
    ...(aws.length > 0 ? [await AwsNodes.create(name, { prepared, machines: aws }, { parent })] : []),
    ...(gcp.length > 0 ? [await GcpNodes.create(name, { prepared, machines: gcp }, { parent })] : []),
  ];
}

/** A VM's claim, which also waits for it and sets it up. Its delete only copies results: the rest ends with the VM. */
export function declareSetup(
  cluster: string,
  prepared: Prepared,
  { host, keys, setup, cloud }: Machine,
  opts: pulumi.CustomResourceOptions,
): pulumi.Resource {
  const { stack, model, sites } = prepared;
  const [site, role] = [lookUp(sites, host), `${slug(host)}-setup`];
  const templates = setup.map(({ typed }) => typed);
  const settings = {
    ...claimSettings(prepared, host),
    name: host,
    setup: hookWords(setup, model.variables),
    setup_token: digest(templates),
    secrets: model.variables.secretsOf(templates),
  };
  const local = assignments({
    ssh_seconds: keys.ssh_timeout,
    setup_seconds: keys.setup_timeout,
    stages: [
      ...(cloud === "aws" && keys.max_lifetime ? ["check_lifetime"] : []),
      ...(keys.skip_default_setup ? [] : ["run_default_setup"]),
      "run_own_setup",
    ],
  });
  const { secret, keepVariables } = secrecyOf(prepared, templates);
  return step(
    `${cluster}-${role}`,
    {
      stack,
      variables: `${onSite(site, settings)}\n${local}\n${withCollectJob(prepared, { sites: [site], rented: [host] })}`,
      apply: "claim_machine 2>&1",
      remove: [...COLLECT, "controller/rented"],
      labels: {
        ...GUARDS,
        swept: sweptLabel(prepared, host, role),
        ...(secret ? { hooks: JSON.stringify(templates) } : {}),
      },
      records: { site },
      replaceOn: site.epoch,
      secret,
      keepVariables,
    },
    opts,
  );
}
