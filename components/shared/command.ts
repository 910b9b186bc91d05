import { local } from "@pulumi/command";
import * as pulumi from "@pulumi/pulumi";
import { assignments, quote, type Settings } from "../../host/shell";
import { controllerSite, siteCommand, type Site, type StackIdentity } from "../../host/site";
import type { CreateName, DeleteName } from "../../run/steps/server";
import { variablesOf, type Facts, type StepKind } from "../../store/schema";
import type { Prepared } from "./prepare";

export interface StepArgs<Kind extends StepKind> {
  readonly stack: StackIdentity;
  /** Bash that sets the step's variables. */
  readonly variables?: pulumi.Input<string>;
  /** It is the first line of the input, in JSON: the job of a step that runs in Node, or the ledger. */
  readonly record?: pulumi.Input<object>;
  /** What it does on create and update. Without one, it is only a mark. */
  readonly apply?: CreateName;
  readonly remove?: DeleteName;
  /** Bash for a delete that finds neither the work folder nor muster. By default it leaves its work to the ledger's. */
  readonly withoutSteps?: string;
  /** The whole script, for the one step that must do without the work folder. */
  readonly script?: string;
  /** Shown in diffs, and read back by later operations. */
  readonly facts: { readonly [Name in keyof Facts<Kind>]: Facts<Kind>[Name] | pulumi.Output<string> };
  /** A new value deletes the step and then creates it again. */
  readonly replaceOn?: pulumi.Input<string>;
  /** On a replacement, the old step is deleted only once everything else has been created. */
  readonly deleteLast?: boolean;
  /** The input holds a secret. */
  readonly secret?: boolean;
  /** Keep the stored inputs, so that a step that exists does not run. */
  readonly frozen?: boolean;
  /** Keep the stored input alone, for a preview that lacks some of its values. */
  readonly keepVariables?: boolean;
}

// Facts are environment variables, of which Linux limits the size.
const LONGEST_TEXT = 2000;

const PLAIN = ["bash", "-ps"];
const WITH_RECORD = ["bash", "--norc", "-pc", 'IFS= read -r muster_record && eval "$(cat)"', "-"];

/** The state has it twice for each step, and is rewritten at each, so it is short. */
function loader<Kind extends StepKind>({ stack, remove, withoutSteps = ":" }: StepArgs<Kind>): string {
  const file = `~/${quote(`${controllerSite(stack).folder}/steps.sh`)}`;
  if (!remove) return `. ${file}||exit`;
  return `set $1 ${file};[ -s "$2" ]||node -e 'require("muster/restore-steps")' "$2" 2>&-;. "$2"||{ [ $1 = remove ]&&${withoutSteps};exit;}`;
}

/** The one place where a Command is made. Only the words `apply` and `remove` reach a command line or an error. */
export function step<Kind extends StepKind>(
  name: string,
  args: StepArgs<Kind>,
  opts: pulumi.CustomResourceOptions,
): local.Command {
  const { remove, script } = args;
  // Any other text would be a change to each step that is stored.
  const apply = !args.apply ? ":" : args.record ? `in_node ${args.apply}` : `${args.apply} 2>&1`;
  const stdin = pulumi.all([args.record, args.variables]).apply(([record, variables]) => {
    const lines = script
      ? [script, variables, '"$1" </dev/null']
      : [loader(args), variables, `step $1 ${quote(apply)} ${remove ?? ""}`.trim()];
    return [record && JSON.stringify(record), ...lines].filter(Boolean).join("\n");
  });
  const asVariable = (value: unknown): pulumi.Input<string> =>
    typeof value === "string"
      ? value.slice(0, LONGEST_TEXT)
      : pulumi.Output.isInstance<string>(value)
        ? value
        : JSON.stringify(value);
  const facts = variablesOf(args.facts).flatMap(([variable, value]) =>
    value === undefined ? [] : [[variable, asVariable(value)] as const],
  );
  const kept = args.frozen ? ["environment", "triggers"] : [];
  return new local.Command(
    name,
    {
      interpreter: args.record ? WITH_RECORD : PLAIN,
      create: "apply",
      delete: (remove ?? script) && "remove",
      stdin: args.secret ? pulumi.secret(stdin) : stdin,
      environment: Object.fromEntries(facts),
      triggers: args.replaceOn === undefined ? undefined : [args.replaceOn],
      addPreviousOutputInEnv: false,
      // stderr is progress. stdout is the result, or else the error, which Pulumi then shows once.
      logging: "stderr",
    },
    {
      ...opts,
      deleteBeforeReplace: !args.deleteLast,
      ignoreChanges: args.frozen === true || args.keepVariables ? ["stdin", "interpreter", ...kept] : undefined,
      additionalSecretOutputs: args.secret ? ["stderr"] : undefined,
    },
  );
}

/** For a step that is given these hooks. What a variable brings into one is a secret. */
export function secrecyOf(
  { model, lacksVariables }: Prepared,
  templates: readonly string[],
): { secret: boolean; keepVariables: boolean } {
  const keepVariables = lacksVariables(templates);
  return { secret: keepVariables || model.variables.usedBy(templates).size > 0, keepVariables };
}

/** As `assignments`, less what is empty. A sealed shell starts with none of these variables. */
export function stored(settings: Settings): string {
  const isEmpty = (value: Settings[string]): boolean =>
    value === undefined || value === false || (typeof value !== "number" && value !== true && value.length === 0);
  return assignments(Object.fromEntries(Object.entries(settings).filter(([, value]) => !isEmpty(value))));
}

/** The variables of a step that acts on one site. `settings` go on to the host. */
export function onSite(site: Site, settings: Settings & { readonly name?: string }, local: Settings = {}): string {
  return `${siteCommand(site)}\n${stored({ name: site.name, ...local, settings: stored(settings) })}`;
}
