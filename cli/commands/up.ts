import { randomUUID } from "node:crypto";
import { holdDaemon } from "../../controller/daemon/errand";
import type { PlannedHost } from "../../plan/plan";
import { followUp } from "../attend";
import { EXIT } from "../exit";
import { onInterrupt } from "../interrupt";
import { check, type CheckOptions } from "../preflight";
import { conclude } from "../pulumi/billing";
import { headStart, withStack } from "../pulumi/occasion";
import { operate, showing, UP, type Outcome } from "../pulumi/operation";
import { reviewOf } from "../pulumi/review";
import { chooseStack, markLatest } from "../pulumi/stacks";
import type { Workspace } from "../pulumi/workspace";
import { reviveDaemon } from "../revive";
import type { StackOptions } from "../target";
import { assertCanConfirm, isConfirmed } from "../terminal/question";
import { summaryOfUp } from "../terminal/summary";
import { showChanges } from "./preview";

export interface UpOptions extends StackOptions, CheckOptions {
  readonly yes?: boolean;
  readonly verbose?: boolean;
  readonly add?: boolean;
  readonly rerun?: boolean;
  readonly refresh?: boolean;
  readonly queue?: boolean;
  readonly config?: Readonly<Record<string, unknown>>;
}

const INTERRUPTED =
  "Interrupted. What had started still runs: see it with muster status, go on with muster up, or end it with muster down.";

function asksForRun({ rerun, run, resume }: UpOptions): boolean {
  return (rerun ?? run ?? resume) !== undefined;
}

export async function up(file: string, options: UpOptions): Promise<number> {
  const stack = chooseStack(file, options.stack);
  const { owned, plain } = await check(file, stack, options);
  const wishes = {
    "muster:rerun": asksForRun(options) ? randomUUID() : undefined,
    "muster:replay": options.run,
    "muster:queue": options.queue ? "true" : undefined,
    "muster:resume": options.resume?.toString(),
    "muster:addOnly": options.add ? "true" : undefined,
  };
  if (options.dryRun)
    return withStack(file, stack, { ...options, wishes, isPreview: true }, (own) =>
      showChanges(file, own, options, asksForRun(options)),
    );
  if (!options.yes) assertCanConfirm();
  const config = { ...options.config, "muster:set": options.set && JSON.stringify(plain ?? {}) };
  const interrupt = onInterrupt();
  const [status, before] = await withStack(file, stack, { ...options, config, wishes }, async (workspace) => {
    const { run } = workspace.recall();
    markLatest(stack, true);
    if (options.refresh) workspace.askClouds();
    const outcome = await bringUp(workspace, owned, options, interrupt);
    const memory = workspace.recall();
    // The stack stays for as long as this command has something to say of it.
    if (memory.step("daemon")) await holdDaemon(memory.ledger?.stack, "watch");
    if (outcome.failure !== undefined) await reviveDaemon(workspace, memory);
    return [conclude(workspace, outcome), run?.id] as const;
  });
  const isVaried = [options.set, options.args].some((words) => words?.length);
  return status === EXIT.done ? followUp(file, stack, { before, isVaried }, interrupt) : status;
}

/** Where there is nothing to change, there is nothing to ask. */
async function bringUp(
  workspace: Workspace,
  owned: readonly PlannedHost[],
  options: UpOptions,
  interrupt: AbortSignal,
): Promise<Pick<Outcome, "failure">> {
  const told = new Set<string>();
  if (!options.yes) {
    const preview = await operate(workspace, ["preview"], { interrupt, show: showing(options, { isPreview: true }) });
    if (preview.failure !== undefined) return preview;
    const review = reviewOf(preview.events, asksForRun(options));
    console.log(summaryOfUp(workspace.stack, review));
    if (review.changes.length > 0 && !(await isConfirmed("Go ahead?", interrupt))) return { failure: "" };
    for (const warning of review.warnings) told.add(warning);
  }
  const show = showing(options, { isNews: ({ text }) => !told.has(text) });
  const outcome = await operate(workspace, UP, { env: headStart(workspace, owned), interrupt, show });
  return interrupt.aborted ? { failure: INTERRUPTED } : outcome;
}
