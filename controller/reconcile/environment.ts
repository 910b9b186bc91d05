import type { Hook } from "../../config/groups";
import type { ClusterModel } from "../../config/model";
import type { Variables } from "../../config/variables";
import type { Plan } from "../../plan/plan";

// What hosts are given of the file's hooks and `env`, and what must be masked in their answers.

/** The form in which hooks.sh takes a list of hooks. */
export function hookWords(hooks: readonly Hook[], variables: Variables): string[] {
  return hooks.flatMap(({ key, typed }) => [key, typed, variables.expand(typed).text]);
}

/** The values of `env`, as typed. */
export function envTemplates({ env }: ClusterModel, plan: Plan): string[] {
  return [
    ...new Set([env, ...plan.rankWorkers.map(({ group }) => group.env)].flatMap((values) => Object.values(values))),
  ];
}

/** Whether the steps of the run are handed anything that a variable brought in, and what to mask in their output. */
export function runSecrets({ model, plan }: { model: ClusterModel; plan: Plan }): {
  secret: boolean;
  secrets: string[];
} {
  const hooks = plan.rankWorkers.flatMap(({ group }) => group.setup.activate.map(({ typed }) => typed));
  const templates = [...envTemplates(model, plan), ...new Set(hooks), model.publish?.build || ""];
  return { secret: model.variables.usedBy(templates).size > 0, secrets: model.variables.secretsOf(templates) };
}
