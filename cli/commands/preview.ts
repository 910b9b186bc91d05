import { EXIT } from "../../config/user-error";
import { atFirstPoint } from "../../operations/stack/first-point";
import { planIfSound, variablesOf, type StackOptions } from "../../operations/stack/target";
import { valuesOf, type Variations } from "../../operations/stack/variations";
import { previewUp, type UpOptions } from "../../operations/up";
import { chooseStack } from "../../store/stack-config";
import { comment } from "../render/comment";
import { pictureOf } from "../render/picture";
import { onlookerAt } from "../terminal/display";
import { onInterrupt } from "../terminal/interrupt";
import { summaryOfUp } from "../terminal/summary";

interface PreviewOptions extends StackOptions, Variations {
  readonly exitCode?: boolean;
  readonly verbose?: boolean;
  readonly diff?: boolean;
  readonly refresh?: boolean;
  readonly markdown?: boolean;
}

export function preview(file: string, typed: PreviewOptions): Promise<number> {
  const stack = chooseStack(file, typed.stack);
  return showChanges(file, stack, atFirstPoint(file, typed, variablesOf(stack, {})));
}

export async function showChanges(file: string, stack: string, options: PreviewOptions & UpOptions): Promise<number> {
  const flags = (["diff", "refresh"] as const).filter((flag) => options[flag]).map((flag) => `--${flag}`);
  const isVerbose = options.verbose ?? options.diff;
  const result = await previewUp(file, stack, options, onlookerAt(onInterrupt(), isVerbose), flags);
  if (!("review" in result)) {
    if (result.failure) console.error(result.failure);
    return EXIT.failed;
  }
  const { review, workspace } = result;
  if (options.markdown) {
    const planned = planIfSound({ file, stack, workspace, memory: workspace.recall() }, valuesOf(file, options));
    console.log(comment(stack, review, planned && pictureOf(planned)));
  } else if (!isVerbose) console.log(summaryOfUp(stack, review));
  return options.exitCode && review.changes.length > 0 ? EXIT.changes : EXIT.done;
}
