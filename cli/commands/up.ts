import type { Proposal } from "../../operations/pulumi/confirmation";
import { bringUp, type UpOptions } from "../../operations/up";
import { chooseStack } from "../../store/stack-config";
import { onlookerAt } from "../terminal/display";
import { onInterrupt } from "../terminal/interrupt";
import { assertCanConfirm, isConfirmed } from "../terminal/question";
import { summaryOfUp } from "../terminal/summary";
import { followUp } from "./attend";
import { conclude } from "./conclude";
import { showChanges } from "./preview";

export interface UpFlags extends UpOptions {
  readonly yes?: boolean;
  readonly verbose?: boolean;
}

export async function up(file: string, options: UpFlags): Promise<number> {
  const stack = chooseStack(file, options.stack);
  if (options.dryRun) return showChanges(file, stack, options);
  const interrupt = onInterrupt();
  // Where there is nothing to change, there is nothing to ask.
  const confirm = async ({ review }: Proposal): Promise<boolean> => {
    console.log(summaryOfUp(stack, review));
    return review.changes.length === 0 || isConfirmed("Go ahead?", interrupt);
  };
  const { workspace, before, failure } = await bringUp(file, stack, options, () => {
    if (!options.yes) assertCanConfirm();
    return { ...onlookerAt(interrupt, options.verbose), confirm: options.yes ? undefined : confirm };
  });
  if (failure !== undefined) return conclude(workspace, { failure });
  const isVaried = [options.set, options.args].some((words) => words?.length);
  return followUp(file, stack, { before, isVaried }, interrupt);
}
