import { spawnSync } from "node:child_process";
import { randomBytes } from "node:crypto";
import { existsSync, rmSync } from "node:fs";
import * as path from "node:path";
import * as pulumi from "@pulumi/pulumi";
import { assertDeployable } from "../config/load";
import type { ClusterModel } from "../config/model";
import { formatProblems, messageOf } from "../config/problems";
import { decide, type Intent, type Situation } from "../controller/intent";
import { Memory, type StoredCommand } from "../controller/memory";
import { digestMounts, mountOptions, type Mounted } from "../controller/mounts";
import { decideNodes, describeRestarts, findStrays } from "../controller/node-intent";
import { snapshotFolder } from "../controller/publish";
import { readSource, type SourceState } from "../controller/source";
import { isKnownClean, recordSurvey, survey } from "../controller/survey";
import { installKit } from "../host/call";
import { PACKAGE_ROOT } from "../host/shell";
import { workFolder, type Site, type StackIdentity } from "../host/site";
import { assertDistinctContainers, templatesOf } from "../plan/nodes";
import { planCluster } from "../plan/plan";

/** Everything that a Cluster's resources are declared from. `Cluster.create` works it out. */
export interface Prepared extends Situation {
  readonly stack: StackIdentity;
  readonly sites: ReadonlyMap<string, Site>;
  readonly intent: Intent;
  /** Differs in every operation. A step that is labelled with it runs again. */
  readonly attempt: string;
  readonly mounted: Mounted;
  /** Hosts that hold what is left of a node which the stack no longer has. */
  readonly hostsToSweep: ReadonlySet<string>;
  /** True in a preview that lacks a variable which the last `up` expanded into these hooks. */
  readonly lacksVariables: (templates: readonly string[]) => boolean;
}

/** Reads the stack's own state, the source and the hosts. A preview changes none of them. */
export async function prepare(name: string, model: ClusterModel, rerun: string | undefined): Promise<Prepared> {
  const preview = pulumi.runtime.isDryRun();
  if (model.warnings.length > 0) await pulumi.log.warn(formatProblems(model.warnings));
  assertDeployable(model, { preview });

  const memory = await recall(name);
  const stack = memory.ledger?.stack ?? { name: pulumi.getStack(), id: randomBytes(6).toString("hex") };
  const work = workFolder(stack);
  const usedHereBefore = existsSync(work);
  const attempt = new Date().toISOString();
  const plan = planCluster(model, memory.ledger?.seats);
  assertDistinctContainers(plan.nodes);
  const mounted = digestMounts(plan.nodes[0]?.setup.mounts ?? [], mountOptions(model));
  let inUse = memory.ledger !== undefined;
  if (!preview) process.once("exit", () => tidy(stack, inUse));
  const source = sourceOf(model, memory, stack, preview);

  const unset = (templates: readonly string[]): string[] =>
    preview
      ? templates
          .flatMap((typed) => model.variables.expand(typed).unset)
          .filter((name) => memory.ledger?.variables.includes(name))
      : [];
  const hooks = [...new Set(plan.nodes.map(({ setup }) => setup))].flatMap(templatesOf);
  const variables = [...new Set([...model.variables.usedBy(hooks).keys(), ...unset(hooks)])].sort();
  const surveyed = await survey(plan, memory.ledger, { stack, rerun: rerun ?? memory.ledger?.rerun, variables });
  const nodeIntents = decideNodes(plan, memory, surveyed, attempt);
  const salt = memory.label("ledger", "salt") ?? randomBytes(16).toString("hex");
  const situation = { model, plan, memory, survey: surveyed, nodeIntents, source, salt };
  const intent = decide(situation);
  const strays = findStrays(plan, memory, surveyed);

  const news = [...hostNews(situation, usedHereBefore), ...describeRestarts(nodeIntents), ...intent.warnings];
  if (news.length > 0) await pulumi.log.warn(news.join("\n"));
  if (!preview) {
    recordSurvey(surveyed, strays);
    installKit(work, stepProgram());
    inUse = true;
  }
  const sites = new Map(surveyed.ledger.sites.map((site) => [site.name, site]));
  return {
    ...situation,
    stack,
    sites,
    intent,
    attempt,
    mounted,
    hostsToSweep: new Set([...strays.keys()].map((site) => site.name)),
    lacksVariables: (templates) => unset(templates).length > 0,
  };
}

function hostNews({ memory, survey: { ledger, silent, leaving } }: Situation, usedHereBefore: boolean): string[] {
  const unclean = usedHereBefore
    ? (memory.ledger?.retired ?? []).filter((site) => !isKnownClean(ledger.stack, site))
    : [];
  const hadRanks = leaving.filter((site) => memory.run?.members.some(({ host }) => host === site.name));
  return [
    ...(silent.length > 0 ? [`No answer from ${silent.join(", ")}, so what runs there is taken to be as it was.`] : []),
    ...hadRanks.map(
      (site) => `This deletes ${site.folder} on ${site.name}, with the ranks' logs and MUSTER_OUTPUT_DIR.`,
    ),
    ...unclean.map(
      (site) => `${site.name} has left the file and may still hold ${site.folder}. Destroy tries it again.`,
    ),
  ];
}

/** A first `up` that fails this early has no ledger to remove its work folder. */
function tidy(stack: StackIdentity, inUse: boolean): void {
  const work = workFolder(stack);
  rmSync(inUse ? snapshotFolder(stack) : work, { recursive: true, force: true });
  const emptyParents = ["..", "../..", "../../.."].map((up) => path.join(work, up));
  if (!inUse) spawnSync("rmdir", emptyParents);
}

async function recall(name: string): Promise<Memory> {
  const [organization, stack] = [organizationName(), pulumi.getStack()];
  // "organization" is what every self-managed backend reports, and the older ones take no qualified name.
  const stackName = organization === "organization" ? stack : `${organization}/${pulumi.getProject()}/${stack}`;
  const { outputs = {} } = (await pulumi.runtime.invoke("pulumi:pulumi:readStackResourceOutputs", { stackName })) as {
    outputs?: Record<string, { type: string; outputs?: StoredCommand }>;
  };
  return new Memory(
    name,
    Object.entries(outputs).map(([urn, resource]) => ({ urn, ...resource })),
  );
}

function organizationName(): string {
  try {
    return pulumi.getOrganization();
  } catch {
    // Pulumi's mocks set none unless they are told to.
    return "organization";
  }
}

function sourceOf(
  model: ClusterModel,
  memory: Memory,
  stack: StackIdentity,
  preview: boolean,
): SourceState | undefined {
  const { publish } = model;
  if (!publish) return undefined;
  const work = workFolder(stack);
  const isRemote = publish.source.kind !== "local";
  // Whatever a first preview fetched would be left behind, and all is new anyway.
  if (preview && isRemote && !memory.ledger) return { digest: "not fetched" };
  try {
    return readSource(model, publish, path.join(work, "fetched"), preview ? undefined : snapshotFolder(stack));
  } catch (error) {
    if (!preview || !isRemote) throw error;
    void pulumi.log.warn(`${messageOf(error)}\nThis preview takes the source to be unchanged.`);
    return {
      digest: memory.label("publish", "source") ?? "not fetched",
      commit: memory.label("publish", "commit") || undefined,
    };
  }
}

/** Plain `pulumi` in a checkout runs the TypeScript itself, and its steps must be the same code. */
function stepProgram(): string[] {
  const loader = __filename.endsWith(".ts") ? ["--require", require.resolve("tsx/cjs", { paths: [PACKAGE_ROOT] })] : [];
  return [process.execPath, ...loader, require.resolve("../controller/step")];
}
