import * as pulumi from "@pulumi/pulumi";
import { checkpointOf } from "../config/job";
import type { ClusterModel } from "../config/model";
import { InputError, isAboutHeldGpus } from "../config/problems";
import type { SlurmNodes } from "../config/slurm";
import { UserError } from "../config/user-error";
import { baseAt } from "../host/site";
import { groupBy, lookUp } from "../plan/collections";
import { anyLinks, layOut, type Layout } from "../plan/layout";
import { slug } from "../plan/names";
import type { Link } from "../plan/network";
import { disksOn } from "../plan/shared-trees";
import { membersOfJob } from "../plan/slurm";
import { advance } from "../run/hosts/advance";
import { probeSettings } from "../run/queue/probe-settings";
import { jobRequestOf } from "../sources/slurm/request";
import { replyOfFormat1 } from "../store/migrations/steps";
import { currentRequest } from "../store/request";
import { onSite, secrecyOf, step } from "./shared/command";
import { halt } from "./shared/errors";
import type { Prepared } from "./shared/prepare";

/** Declares one probe for each host that carries ranks, and turns their answers into the layout of the run. */
export function declareProbes(
  name: string,
  prepared: Prepared,
  lastOnHost: ReadonlyMap<string, pulumi.Resource>,
  { joined, routed }: { joined?: pulumi.Resource; routed?: pulumi.Output<ReadonlyMap<string, Link>> },
  parent: pulumi.Resource,
): pulumi.Output<Layout> {
  const { stack, model, plan, sites, intent, attempt } = prepared;
  if (model.slurm)
    return declareSizing(name, prepared, model.slurm, { parent, dependsOn: lookUp(lastOnHost, model.slurm.host) });
  const frozen = isSettled(prepared);
  const probes = [...groupBy(plan.rankWorkers, (worker) => worker.host)].map(([host, workers]) => {
    const site = lookUp(sites, host);
    const disks = mayShareTrees(model) ? disksOn(host, plan.rankWorkers).map((root) => baseAt(stack, site, root)) : [];
    const preferred = currentRequest().up?.submission?.gpus?.[host]?.map(String);
    const will_wait = prepared.hostWait !== undefined && !model.run.share_devices;
    const settings = {
      ...probeSettings(model, workers, true, prepared.recovery !== undefined),
      disks,
      preferred,
      will_wait,
    };
    const hooks = settings.workers?.length ? workers.flatMap(({ group }) => group.setup.activate) : [];
    const probe = step<"probe">(
      `${name}-${slug(host)}-probe`,
      {
        stack,
        variables: onSite(site, settings),
        apply: "probe",
        facts: { key: intent.key, attempt },
        frozen,
        ...secrecyOf(
          prepared,
          hooks.map(({ typed }) => typed),
        ),
      },
      { parent, dependsOn: [lookUp(lastOnHost, host), ...(joined ? [joined] : [])] },
    );
    return probe.stdout.apply((reply) => [host, replyOfFormat1(reply)] as const);
  });
  const links = routed?.apply((byHost) => [...byHost]);
  return pulumi.all([pulumi.all(probes), links]).apply(async ([replies, known]): Promise<Layout> => {
    try {
      const layout = layOut(plan.rankWorkers, new Map(replies), known && new Map(known));
      if (!frozen) for (const note of layout.notes) void pulumi.log.info(note, parent);
      return layout;
    } catch (error) {
      const isHeld = error instanceof InputError && error.problems.some(isAboutHeldGpus);
      if (isHeld && !pulumi.runtime.isDryRun()) await advance(stack, { kind: "race lost" });
      return halt(error);
    }
  });
}

/** A run that waits has no ranks yet. If Slurm is one of its places, what could never start there is refused now. */
export function declareWait(
  name: string,
  prepared: Prepared,
  lastOnHost: ReadonlyMap<string, pulumi.Resource>,
  parent: pulumi.Resource,
): pulumi.Output<Layout> {
  const none: Layout = { members: [], notes: [], probes: [] };
  const { nodes } = prepared.model.cluster ?? {};
  if (!nodes) return pulumi.output(none);
  return declareSizing(name, prepared, nodes, { parent, dependsOn: lookUp(lastOnHost, nodes.host) }).apply(() => none);
}

/** A job has no nodes to probe yet. Slurm is asked what it has, and whether it would take the job. */
function declareSizing(
  name: string,
  { stack, model, plan, sites, intent, attempt, wait }: Prepared,
  slurm: SlurmNodes,
  opts: pulumi.CustomResourceOptions,
): pulumi.Output<Layout> {
  const record = { site: lookUp(sites, slurm.host), request: jobRequestOf(model, slurm) };
  const facts = { key: intent.key, attempt };
  const sizing = step<"probe">(
    `${name}-${slug(slurm.host)}-probe`,
    { stack, record, apply: "size_job", facts, frozen: wait ? !intent.publishes : !intent.pending },
    opts,
  );
  const members = membersOfJob(plan.rankWorkers);
  return sizing.stdout.apply((text) => ({ members, notes: [], probes: [], sbatch: JSON.parse(text) as string[] }));
}

/** Hosts are probed before each new run. With nothing to run, they are probed until their answers fit the file. */
function isSettled({ model, plan, memory, intent }: Prepared): boolean {
  if (model.publish) return !intent.pending;
  const probes = plan.rankWorkers.map(({ host }) => [host, memory.onHost("probe", host)] as const);
  if (probes.some(([, probe]) => probe?.key !== intent.key)) return false;
  try {
    layOut(plan.rankWorkers, new Map(probes.map(([host, probe]) => [host, probe?.stdout ?? ""])), anyLinks(plan));
    return true;
  } catch (error) {
    if (error instanceof UserError) return false;
    throw error;
  }
}

/** Workers that are each to have a copy of the checkpoint folder need a tree each to have it in. */
function mayShareTrees({ publish, run }: ClusterModel): boolean {
  return publish !== undefined && checkpointOf(run)?.shared !== false;
}
