import * as path from "node:path";
import { InputError } from "../../config/problems";
import { isOnErrand, writeNote } from "../../controller/daemon/notes";
import { advise, announce } from "../advice";
import { EXIT } from "../exit";
import { Farewell } from "../farewell";
import { onInterrupt } from "../interrupt";
import { conclude, forgetWhatIsGone } from "../pulumi/billing";
import { DESTROY, operate, showing, type Outcome } from "../pulumi/operation";
import { reviewOf } from "../pulumi/review";
import { configure, markLatest } from "../pulumi/stacks";
import { reviveDaemon } from "../revive";
import { recallStack, type Recalled, type StackOptions } from "../target";
import { assertCanConfirm, isConfirmed } from "../terminal/question";
import { summaryOfDown } from "../terminal/summary";
import { forgetBrought } from "../via/brought";

interface DownOptions extends StackOptions {
  readonly yes?: boolean;
  readonly verbose?: boolean;
  readonly forget?: string;
}

/** Works from the state alone, so the file may be broken or gone. */
export async function down(file: string, options: DownOptions): Promise<number> {
  const recalled = await recallStack(file, options, true);
  const { workspace, memory } = recalled;
  if (workspace.plain)
    throw new InputError(
      `Stack ${workspace.stack} belongs to the Pulumi project in ${workspace.plain.folder}. To destroy it, with anything else that it has, run this there: pulumi destroy --stack ${workspace.plain.stack}`,
    );
  // The daemon may have got further with an operation of its own.
  const now = (): Recalled => (memory.step("daemon") ? { ...recalled, memory: workspace.recall() } : recalled);
  const status = await workspace.aheadOfDaemon(() => takeDown(now(), options), memory.ledger?.stack);
  if (status === EXIT.done) forgetBrought(file);
  else await reviveDaemon(workspace, workspace.recall());
  return status;
}

async function takeDown(recalled: Recalled, options: DownOptions): Promise<number> {
  const { workspace, memory, hint } = recalled;
  if (hint && options.stack === undefined) throw new InputError(`Stack ${workspace.stack} is not up. ${hint}`);
  if (!workspace.exists()) {
    console.log(`There is no stack ${workspace.stack}, so there is nothing to take down. ${hint ?? ""}`.trim());
    return hint ? EXIT.badInput : EXIT.done;
  }
  if (!options.yes) assertCanConfirm();
  configure(workspace.stack, {});
  const clouds = workspace.clouds();
  workspace.installPlugins(clouds);
  const farewell = new Farewell(recalled, options.forget?.split(","));
  farewell.assertTools();
  const discards = await farewell.discards();
  const interrupt = onInterrupt();
  if (options.yes) for (const line of discards) advise(line);
  else {
    const show = showing(options, { isPreview: true });
    const preview = await operate(workspace, ["destroy", "--preview-only"], { interrupt, show });
    if (preview.failure !== undefined) return conclude(workspace, preview);
    const summary = summaryOfDown(workspace.stack, reviewOf(preview.events), memory.run && farewell.results);
    announce([summary, ...discards].join("\n"));
    if (!(await isConfirmed("Go ahead?", interrupt))) return conclude(workspace, { failure: "" });
  }

  // Or it would go on with an on_end that the user has taken over.
  if (memory.ledger && !isOnErrand()) writeNote(memory.ledger.stack, "leaving");
  // For when the file can no longer say where they are.
  if (memory.ledger) configure(workspace.stack, { "muster:results": farewell.results });
  const unsaved = await farewell.prepare();
  const [{ failure }, late] = await farewell.during(async (wishes) => {
    const env = {
      ...wishes,
      muster_stack_name: workspace.stack,
      ...(options.forget && { MUSTER_FORGET: options.forget }),
    };
    const refusal = await farewell.emptyUnguarded(env);
    if (refusal !== undefined) return { failure: refusal };
    // What the deletes have to say of the results is told here, once.
    const show = showing(options, { isNews: ({ kind }) => kind !== "status" });
    // One cloud's refusal must not spare the other's VMs.
    const args = [...DESTROY, ...(clouds.length > 0 ? ["--continue-on-error"] : [])];
    const destroy = (more = {}): Promise<Outcome> =>
      operate(workspace, args, { env: { ...env, ...more }, interrupt, show });
    const first = await destroy();
    const mayRetry = first.failure !== undefined && clouds.length > 0 && !interrupt.aborted;
    return mayRetry && (await forgetWhatIsGone(workspace)) ? destroy({ muster_retry: "1" }) : first;
  });
  if (failure === undefined) markLatest(workspace.stack, false);
  if (late.length > 0) advise(["By the time the ranks had stopped:", ...late].join("\n"));
  if (memory.run) console.log(`The last run's results are in ${path.join(farewell.results, memory.run.id)}`);
  if (failure === undefined && !isOnErrand())
    console.log(`Stack ${workspace.stack} is down. To forget it as well: muster rm ${workspace.stack}`);
  for (const line of new Set([...unsaved, ...farewell.notes()])) advise(line);
  if (interrupt.aborted && failure !== undefined) advise("Interrupted. muster down goes on from here.");
  return conclude(workspace, { failure: failure ?? (unsaved.length > 0 ? "" : undefined) });
}
