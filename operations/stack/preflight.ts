import { existsSync } from "node:fs";
import { assertDeployable, withMoreArgs } from "../../config/load";
import type { ClusterModel } from "../../config/model";
import type { Values } from "../../config/variables";
import { say } from "../../host/narration";
import { assertDistinctContainers } from "../../plan/nodes";
import { everyTemplate, mountsIn, planCluster, type Plan, type PlannedHost } from "../../plan/plan";
import { runToResume } from "../../run/checkpoints/resume";
import { runTemplates } from "../../run/hosts/environment";
import { assertSourceExists } from "../../run/publish/source";
import { assertMountsExist } from "../../run/reconcile/mounts";
import { assertInstalled, needsOfFile } from "../../run/reconcile/tools";
import { capabilitiesOf, checkSources } from "../../sources/table";
import { replaying } from "../../store/results/kept-runs";
import { assertResultsWritable } from "../../store/results/results";
import { checkedSource } from "../../store/source/kept-source";
import { configuredVariables, stackFile } from "../../store/stack-config";
import { Workspace } from "../pulumi/workspace";
import { modelOf } from "./target";
import { valuesOf, type Variations } from "./variations";

export interface CheckOptions extends Variations {
  readonly dryRun?: boolean;
  readonly run?: string;
  readonly resume?: string | true;
}

interface Checked {
  /** The hosts to log in to early. */
  readonly owned: readonly PlannedHost[];
  /** The values of `--set` that are no secrets, which the other commands need to read the file. */
  readonly plain?: Values;
}

/** Finds bad input before Pulumi starts, so that it has its own exit status. The program checks it all again. */
export async function check(file: string, stack: string, options: CheckOptions): Promise<Checked> {
  const values = valuesOf(file, options);
  const preview = options.dryRun === true;
  if (!existsSync(stackFile(stack)) && existsSync(PACKED_COPY))
    say(
      `This folder has a Pulumi project, whose stacks take pulumi preview and pulumi up. This command is about another stack, ${stack}, which has none of their config.`,
    );
  if (!configuredVariables(stack)) return { owned: [] };
  const loaded = modelOf(file, stack, values);
  const model = withMoreArgs(options.run === undefined ? loaded : replaying(loaded, stack, options.run), options.args);
  assertDeployable(model, { preview });
  if (options.resume) runToResume(model, stack, String(options.resume), (await Workspace.open(stack)).recall().run?.id);
  const plan = planCluster(model);

  assertMountsExist(mountsIn(model, plan));
  try {
    assertDistinctContainers(plan.nodes);
  } catch (error) {
    if (!existsSync(stackFile(stack))) throw error;
    // A stack that is up may have placed its workers otherwise.
    assertDistinctContainers(planCluster(model, (await Workspace.open(stack)).recall().ledger?.seats).nodes);
  }
  if (model.machines.size > 0 || model.after !== undefined)
    checkSources(model, (await Workspace.open(stack)).recall(), { preview });
  assertSourceExists(model);
  if (model.publish?.source.kind === "local" && model.publish.source.ofRun) checkedSource(model.publish.source.ofRun);
  if (preview) return { owned: [] };
  assertResultsWritable(model);
  assertInstalled(needsOfFile(model, plan));
  return {
    owned: plan.hosts.filter(({ name }) => capabilitiesOf(model, name).keepsFiles),
    plain: plainValues(model, plan, values),
  };
}

export function plainValues(model: ClusterModel, plan: Plan, values: Values): Values {
  const secret = model.variables.usedBy([...everyTemplate(model, plan), ...runTemplates({ model, plan })]);
  return Object.fromEntries(Object.entries(values).filter(([name]) => !secret.has(name)));
}

export const PACKED_COPY = "infra/muster.tgz";
