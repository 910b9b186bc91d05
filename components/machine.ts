import * as pulumi from "@pulumi/pulumi";
import type { Machine } from "../config/machines";
import { hookWords } from "../run/hosts/environment";
import type { SettingsOf } from "../host/protocol";
import { quote } from "../host/shell";
import { lookUp } from "../plan/collections";
import { sshSecondsOf } from "../plan/machines";
import { digest, slug } from "../plan/names";
import { onSite, secrecyOf, step } from "./shared/command";
import { claimFacts, claimSettings } from "./controller";
import type { Prepared } from "./shared/prepare";
import { AwsNodes } from "./cloud/aws/nodes";
import type { Fleet } from "./cloud/fleet";
import { GcpNodes } from "./cloud/gcp/nodes";

/** A component for each cloud that the file rents a VM of. */
export async function fleetsOf(name: string, prepared: Prepared, parent: pulumi.Resource): Promise<Fleet[]> {
  const { model, whole, memory, recovery } = prepared;
  const machines = [...whole.machines.values()].filter(
    ({ host, name }) => model.machines.has(host) || (recovery && memory.diskZones.has(name)),
  );
  const aws = machines.filter((m) => m.cloud === "aws");
  const gcp = machines.filter((m) => m.cloud === "gcp");
  return [
    ...(aws.length > 0 ? [await AwsNodes.create(name, { prepared, machines: aws }, { parent })] : []),
    ...(gcp.length > 0 ? [await GcpNodes.create(name, { prepared, machines: gcp }, { parent })] : []),
  ];
}

function isOutsideHome(folder: string): boolean {
  return folder.startsWith("/") && !folder.startsWith("/home/");
}

/** A VM's claim, which also waits for it and sets it up. Its delete only copies results: the rest ends with the VM. */
export function declareSetup(
  cluster: string,
  prepared: Prepared,
  machine: Machine,
  opts: pulumi.CustomResourceOptions,
): pulumi.Resource {
  const { stack, model, plan, memory, sites, results } = prepared;
  const { host, keys, setup, cloud } = machine;
  const site = lookUp(sites, host);
  const templates = setup.map(({ typed }) => typed);
  const settings: SettingsOf<"run_own_setup"> = {
    ...claimSettings(prepared, host),
    name: host,
    setup: hookWords(setup, model.variables),
    setup_token: digest(templates),
    secrets: model.variables.secretsOf(templates),
  };
  const local = {
    results,
    rented: [host],
    ssh_seconds: sshSecondsOf(machine),
    setup_seconds: keys.setup_timeout,
    stages: [
      ...(cloud === "aws" && keys.max_lifetime ? ["check_lifetime"] : []),
      ...(keys.skip_default_setup ? [] : ["run_default_setup"]),
      "run_own_setup",
    ],
  };
  const { secret, keepVariables } = secrecyOf(prepared, templates);
  const hooks = secret ? JSON.stringify(templates) : undefined;
  const refusal = `muster is not here to copy the results of ${host}, so that VM is still billed. Install it in this project, or give them up by destroying with MUSTER_FORGET=${host}`;
  const mayHoldResults = model.publish !== undefined && model.run.collect?.length !== 0;
  const paths = new Set([
    // Earlier runs' results stay where they were written.
    ...(memory.onHost("setup", host)?.site?.epoch === site.epoch ? (memory.onHost("setup", host)?.paths ?? []) : []),
    ...plan.rankWorkers.flatMap(({ host: at, group }) => (at === host && isOutsideHome(group.path) ? group.path : [])),
  ]);
  return step<"setup">(
    `${cluster}-${slug(host)}-setup`,
    {
      stack,
      variables: onSite(site, settings, local),
      apply: "claim_machine",
      remove: "empty_machine",
      withoutSteps: mayHoldResults
        ? `{ [[ ,$MUSTER_FORGET, = *,${quote(host)},* ]]||! echo ${quote(refusal)};}`
        : undefined,
      facts: {
        ...claimFacts(prepared, "setup", host),
        hooks,
        site,
        stack: stack.id,
        paths: [...paths],
        allow: machine.section.ssh_allow && prepared.publicAddresses.size > 0 ? "listed" : undefined,
      },
      replaceOn: site.epoch,
      secret,
      keepVariables,
    },
    opts,
  );
}
