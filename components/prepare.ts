import { randomBytes } from "node:crypto";
import { existsSync, rmSync } from "node:fs";
import * as path from "node:path";
import * as pulumi from "@pulumi/pulumi";
import { assertDeployable } from "../config/load";
import type { ClusterModel } from "../config/model";
import { formatProblems, messageOf } from "../config/problems";
import { decide, type Intent, type Situation } from "../controller/intent";
import { Memory, type StoredCommand } from "../controller/memory";
import { snapshotFolder } from "../controller/publish";
import { readSource, type SourceState } from "../controller/source";
import { isKnownClean, recordSurvey, survey } from "../controller/survey";
import { installKit } from "../host/call";
import { PACKAGE_ROOT } from "../host/shell";
import { workFolder, type Site, type StackIdentity } from "../host/site";
import { planCluster } from "../plan/plan";

/** Everything that a Cluster's resources are declared from. `Cluster.create` works it out. */
export interface Prepared extends Situation {
  readonly stack: StackIdentity;
  readonly sites: ReadonlyMap<string, Site>;
  readonly intent: Intent;
  /** Differs in every operation. A step that is labelled with it runs again. */
  readonly attempt: string;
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
  const plan = planCluster(model, memory.ledger?.seats);
  process.once("exit", () => rmSync(snapshotFolder(stack), { recursive: true, force: true }));
  const source = sourceOf(model, memory, stack, preview);
  const surveyed = await survey(stack, plan, memory.ledger, rerun ?? memory.ledger?.rerun);
  const salt = memory.label("ledger", "salt") ?? randomBytes(16).toString("hex");
  const situation = { model, plan, memory, survey: surveyed, source, salt };
  const intent = decide(situation);

  const unclean = usedHereBefore ? (memory.ledger?.retired ?? []).filter((site) => !isKnownClean(stack, site)) : [];
  const leftovers = unclean.map(
    (site) => `${site.name} has left the file and may still hold ${site.folder}. Destroy tries it again.`,
  );
  for (const warning of [...intent.warnings, ...leftovers]) await pulumi.log.warn(warning);
  if (!preview) {
    recordSurvey(surveyed);
    installKit(work, stepProgram());
  }
  const sites = new Map(surveyed.ledger.sites.map((site) => [site.name, site]));
  return { ...situation, stack, sites, intent, attempt: new Date().toISOString() };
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
    if (!memory.ledger) rmSync(work, { recursive: true, force: true });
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
