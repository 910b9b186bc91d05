// What sbatch is asked for.
import { plural, timeText } from "../../config/amounts";
import { checkpointOf } from "../../config/job";
import type { ClusterModel } from "../../config/model";
import { gpusAskedIn, secondsIn, valueOf, optionWords, type SbatchOption } from "../../config/sbatch";
import type { SlurmNodes } from "../../config/slurm";
import { declaredCount } from "../../config/topology-rules";
import { UserError } from "../../config/user-error";
import { call } from "../../host/call";
import { say } from "../../host/narration";
import { words } from "../../host/shell";
import { isSilence } from "../../host/shell-session";
import { groupBy } from "../../plan/collections";
import { hasChoice } from "../../plan/places";
import { type ClusterOrders, type JobRequest } from "../../store/jobs";
import { gpuCountOf, kindsFor, partitionsOn, type NodeKind } from "./partitions";

export function jobRequestOf({ cluster, run }: ClusterModel, { count, gpus, options }: SlurmNodes): JobRequest {
  const ranks = Math.max(...(cluster?.groups ?? []).map(({ devices }) => declaredCount(devices) ?? 1));
  return { count, gpus, options, ranks, requeues: checkpointOf(run) !== undefined };
}

/** The options that follow from the file alone. */
export function plainOptions({ count, gpus, options, requeues }: JobRequest): string[] {
  const gres = [`gpu:${gpus}`, valueOf(options, "--gres") ?? []].flat().join(",");
  const own =
    gpus === 0 || gpusAskedIn(options)
      ? options
      : [...options.filter(({ name }) => name !== "--gres"), { name: "--gres", value: gres }];
  return [`--nodes=${count}`, "--ntasks-per-node=1", ...optionWords(own), requeues ? "--requeue" : "--no-requeue"];
}

/**
 * Slurm's own default is often one CPU for all of a node's GPUs. So each GPU gets its share of the node's CPUs and memory,
 * unless the options say. A site may keep some for itself, or forbid an option, so the later choices ask for less.
 */
export function sharesFor({ gpus, ranks, options }: JobRequest, kinds: readonly NodeKind[]): string[][] {
  const lacks = (pattern: RegExp): boolean => !options.some(({ name }) => pattern.test(name));
  const lacksCpus = lacks(/^--(cpus-per-|mincpus$|exclusive$)/);
  const able = kindsFor(kinds, options, true).filter((kind) => gpuCountOf(kind, gpusAskedIn(options)?.model) >= gpus);
  if (gpus === 0 || able.length === 0) return lacksCpus ? [[`--cpus-per-task=${ranks}`], []] : [[]];
  const share = (of: "cpus" | "memory", part: number): number =>
    Math.max(1, Math.floor(Math.min(...able.map((kind) => (kind[of] * gpus * part) / gpuCountOf(kind)))));
  const cpus = (part: number): string[] => (lacksCpus ? [`--cpus-per-task=${share("cpus", part)}`] : []);
  // A site that does not count memory has 1 MiB on record.
  const countsMemory = lacks(/^--mem($|-per-)/) && able.every((kind) => kind.memory > 1);
  const memory = (part: number): string[] => (countsMemory ? [`--mem=${share("memory", part)}M`] : []);
  const choices = [[...cpus(1), ...memory(0.9)], [...cpus(0.75), ...memory(0.7)], cpus(1), cpus(0.75), []];
  return [...groupBy(choices, String).values()].flatMap((same) => same.slice(0, 1));
}

/** sbatch accepts such a job, which then waits for ever. A QOS may lift the limit. */
function assertWithinLimit(host: string, options: readonly SbatchOption[], kinds: readonly NodeKind[]): void {
  const asked = secondsIn(valueOf(options, "--time-min") ?? valueOf(options, "--time") ?? "") ?? 0;
  const limit = Math.max(...kinds.map((kind) => kind.limit ?? Infinity));
  if (kinds.length === 0 || asked <= limit || valueOf(options, "--qos") !== undefined) return;
  throw new UserError(
    `This job could never start: it asks for ${timeText(asked)}, and on ${host} its partition allows ${timeText(limit)}. Ask for less, or name a partition or a QOS that allows more. With a checkpoint, a run goes on past the limit.`,
  );
}

export const AT_JOB_LIMIT = /MaxSubmitJob|GrpSubmitJobs/;

/** The options with which Slurm would take the job. @throws UserError if it could never start. */
export async function sizeJob({ site, request }: ClusterOrders): Promise<string[]> {
  const kinds = await partitionsOn(site);
  const asked = plainOptions(request);
  const shares = sharesFor(request, kinds);
  let said = "";
  for (const share of shares) {
    const sbatch = [...share, ...asked];
    const reply = await call(site, "try_job", { sbatch });
    said = reply.stderr;
    if (isSilence(reply)) throw new UserError(said);
    // The job that is to be replaced, or that holds the nodes, still counts.
    if (reply.status !== 0 && !AT_JOB_LIMIT.test(said)) continue;
    const chosen = /in partition (\S+)/.exec(said)?.[1];
    const named = valueOf(request.options, "--partition")?.split(",") ?? [chosen];
    assertWithinLimit(
      site.name,
      request.options,
      kinds.filter(({ partition }) => named.includes(partition)),
    );
    if (share.length === 0 && shares.length > 1)
      say(`Slurm has refused ${words(shares[0] ?? [])}, so the job has the site's default CPUs and memory.`);
    return sbatch;
  }
  throw new UserError(
    [`Slurm on ${site.name} would never start a job with ${words(asked)}:`, said, describeKinds(kinds)].join("\n  "),
  );
}

function describeKinds(kinds: readonly NodeKind[]): string {
  const each = [...groupBy(kinds, ({ partition }) => partition)].map(([name, own]) => {
    const nodes = own.reduce((sum, kind) => sum + kind.nodes, 0);
    return `${name} has ${plural(nodes, "node")} with up to ${plural(Math.max(...own.map((kind) => gpuCountOf(kind))), "GPU")}`;
  });
  return `Of its partitions, ${each.slice(0, 12).join("; ")}.`;
}

export function describeJob(model: ClusterModel): string[] {
  const slurm = model.slurm ?? (model.at ? undefined : model.cluster?.nodes);
  if (!slurm || model.isFromOptions) return [];
  const held = slurm.hold > 0 ? ` It keeps its nodes for ${timeText(slurm.hold)} after the run.` : "";
  return [
    `${hasChoice(model) && !model.at ? "If the run has to wait, this" : "This"} asks Slurm on ${slurm.host} for a job with ${words(plainOptions(jobRequestOf(model, slurm)))}.${held}`,
  ];
}
