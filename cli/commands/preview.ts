import { advise } from "../advice";
import { EXIT } from "../exit";
import { atFirstPoint } from "../first-point";
import { onInterrupt } from "../interrupt";
import { check } from "../preflight";
import { withStack } from "../pulumi/occasion";
import { operate, showing } from "../pulumi/operation";
import { reviewOf } from "../pulumi/review";
import { chooseStack } from "../pulumi/stacks";
import type { Workspace } from "../pulumi/workspace";
import { comment } from "../render/comment";
import { pictureOf } from "../render/picture";
import { planIfSound, variablesOf, type StackOptions } from "../target";
import { summaryOfUp } from "../terminal/summary";
import { valuesOf, type Variations } from "../variations";

interface PreviewOptions extends StackOptions, Variations {
  readonly exitCode?: boolean;
  readonly verbose?: boolean;
  readonly diff?: boolean;
  readonly refresh?: boolean;
  readonly markdown?: boolean;
}

export async function preview(file: string, typed: PreviewOptions): Promise<number> {
  const stack = chooseStack(file, typed.stack);
  const options = atFirstPoint(file, typed, variablesOf(stack, {}));
  await check(file, stack, { ...options, dryRun: true });
  return withStack(file, stack, { ...options, isPreview: true }, (workspace) => showChanges(file, workspace, options));
}

export async function showChanges(
  file: string,
  workspace: Workspace,
  options: PreviewOptions,
  isRerun = false,
): Promise<number> {
  const { stack } = workspace;
  const flags = (["diff", "refresh"] as const).filter((flag) => options[flag]).map((flag) => `--${flag}`);
  const show = showing({ verbose: options.verbose ?? options.diff }, { isPreview: true });
  const { failure, events } = await operate(workspace, ["preview", ...flags], { show, interrupt: onInterrupt() });
  if (failure) advise(failure);
  if (failure !== undefined) return EXIT.failed;
  const review = reviewOf(events, isRerun);
  if (options.markdown) {
    const planned = planIfSound({ file, stack, workspace, memory: workspace.recall() }, valuesOf(file, options));
    console.log(comment(stack, review, planned && pictureOf(planned)));
  } else if (show !== "verbose") console.log(summaryOfUp(stack, review));
  return options.exitCode && review.changes.length > 0 ? EXIT.changes : EXIT.done;
}
