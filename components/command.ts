import { local } from "@pulumi/command";
import * as pulumi from "@pulumi/pulumi";
import type { CollectJob } from "../controller/outputs/before-delete";
import { assignments, quote, script, type Settings } from "../host/shell";
import { controllerSite, siteCommand, type Site, type StackIdentity } from "../host/site";
import type { Prepared } from "./prepare";

export interface StepArgs {
  readonly stack: StackIdentity;
  /** Bash that sets the step's variables. */
  readonly variables: pulumi.Input<string>;
  /** A line of steps.sh to run on create and update. */
  readonly apply: string;
  /** Scripts that define `remove`. They are stored with the step, so a delete needs no checkout. */
  readonly remove?: readonly string[];
  /** Shown in diffs, and read back by later operations. */
  readonly labels?: Readonly<Record<string, pulumi.Input<string>>>;
  /** As labels, but whole and in JSON. Later releases must go on reading them. */
  readonly records?: Readonly<Record<string, unknown>>;
  /** A new value deletes the step and then creates it again. */
  readonly replaceOn?: pulumi.Input<string>;
  /** On a replacement, the old step is deleted only once everything else has been created. */
  readonly deleteLast?: boolean;
  /** The variables hold a secret. */
  readonly secret?: boolean;
  /** Keep the stored inputs, so that a step that exists does not run. */
  readonly frozen?: boolean;
  /** Keep the stored variables alone, for a preview that lacks some of their values. */
  readonly keepVariables?: boolean;
}

/** What a `remove` needs to have a host undo something. */
export const UNDO = ["deadline", "controller/reach", "controller/undo"];
/** And to have results copied back first. It goes with the variable of `withCollectJob`. */
export const COLLECT = [...UNDO, "controller/collect"];

// Labels are environment variables, of which Linux limits the size.
const LONGEST_LABEL = 2000;

/** The one place where a Command is made. Only the words `apply` and `remove` reach a command line or an error. */
export function step(name: string, args: StepArgs, opts: pulumi.CustomResourceOptions): local.Command {
  const stdin = pulumi
    .output(args.variables)
    .apply((variables) =>
      [
        `work=~/${quote(controllerSite(args.stack).folder)}`,
        args.remove ? script(...args.remove) : "",
        `apply() { ${args.apply}; }`,
        '[[ $1 == remove ]] || . "$work/controller.sh" || exit',
        variables,
        '"$1" </dev/null',
      ].join("\n"),
    );
  const labels = Object.entries(args.labels ?? {}).map(
    ([label, value]) => [`muster_${label}`, typeof value === "string" ? value.slice(0, LONGEST_LABEL) : value] as const,
  );
  const records = Object.entries(args.records ?? {}).map(
    ([key, value]) => [`muster_${key}`, JSON.stringify(value)] as const,
  );
  return new local.Command(
    name,
    {
      interpreter: ["bash", "-s", "--"],
      create: "apply",
      delete: args.remove && "remove",
      stdin: args.secret ? pulumi.secret(stdin) : stdin,
      environment: Object.fromEntries([
        ...labels,
        ...records,
        ...(args.records ? [["muster_stack", args.stack.id] as const] : []),
      ]),
      triggers: args.replaceOn === undefined ? undefined : [args.replaceOn],
      addPreviousOutputInEnv: false,
      // stderr is progress. stdout is the result, or else the error, which Pulumi then shows once.
      logging: "stderr",
    },
    {
      ...opts,
      deleteBeforeReplace: !args.deleteLast,
      ignoreChanges: args.frozen ? ["stdin", "environment", "triggers"] : args.keepVariables ? ["stdin"] : undefined,
      additionalSecretOutputs: args.secret ? ["stderr"] : undefined,
    },
  );
}

/** For a step that is given these hooks. What a variable brings into one is a secret. */
export function secrecyOf(
  { model, lacksVariables }: Prepared,
  templates: readonly string[],
): Pick<StepArgs, "secret" | "keepVariables"> {
  const keepVariables = lacksVariables(templates);
  return { secret: keepVariables || model.variables.usedBy(templates).size > 0, keepVariables };
}

/** The variables of a step that acts on one site. `settings` go on to the host. */
export function onSite(site: Site, settings: Settings = {}): string {
  return `${siteCommand(site)}\n${assignments({ name: site.name, settings: assignments(settings) })}`;
}

/** The variables of a step that runs in Node. */
export function withJob(job: unknown): string {
  return assignments({ job: JSON.stringify(job) });
}

/** For the delete of a step that may be the last to see these sites. */
export function withCollectJob({ stack, results }: Prepared, job: Omit<CollectJob, "stack" | "results">): string {
  return assignments({ results, collect_job: JSON.stringify({ stack, results, ...job } satisfies CollectJob) });
}
