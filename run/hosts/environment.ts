import type { Hook } from "../../config/groups";
import type { ClusterModel } from "../../config/model";
import type { Variables } from "../../config/variables";
import { templatesOf } from "../../plan/nodes";
import type { Plan } from "../../plan/plan";

// What hosts are given of the file's hooks and `env`, and what must be masked in their answers.

export type Expander = Pick<Variables, "expand">;

/** The form in which hooks.sh takes a list of hooks. */
export function hookWords(hooks: readonly Hook[], variables: Expander): string[] {
  return hooks.flatMap(({ key, typed }) => [key, typed, variables.expand(typed).text]);
}

/** The values of `env`, as typed. */
export function envTemplates({ env }: ClusterModel, plan: Plan): string[] {
  return [
    ...new Set([env, ...plan.rankWorkers.map(({ group }) => group.env)].flatMap((values) => Object.values(values))),
  ];
}

/** All that the steps of the run are handed with its variables expanded, as typed. */
export function runTemplates({ model, plan }: { model: ClusterModel; plan: Plan }): string[] {
  const hooks = plan.rankWorkers.flatMap(({ group }) => group.setup.activate.map(({ typed }) => typed));
  const { build, command } = model.publish ?? {};
  const ofJoiners = model.joiner ? templatesOf(model.joiner.setup) : [];
  return [...envTemplates(model, plan), ...new Set(hooks), ...ofJoiners, build || "", command ?? ""];
}

/** Whether a variable has brought anything into those, and what to mask in their output. */
export function runSecrets(planned: { model: ClusterModel; plan: Plan }): { secret: boolean; secrets: string[] } {
  const { variables } = planned.model;
  const templates = runTemplates(planned);
  return { secret: variables.usedBy(templates).size > 0, secrets: variables.secretsOf(templates) };
}

/** A command is what its user would type, so it gets the variables that a terminal on its host has. */
export function isAsAtTerminal({ publish }: ClusterModel): boolean {
  return publish?.command !== undefined;
}

/** A `~` in it is the host's. A Python file of a tree that has its own environment needs none. */
export function interpreterOf({ publish, run }: ClusterModel): string[] {
  if (publish?.command) return [];
  if (run.interpreter.length === 0 && publish?.python && publish.bin.endsWith(".py")) return ["python"];
  return run.interpreter.map((word) => word.replace(/^(~|\$HOME)(?=\/)/, () => "${host:HOME}"));
}
