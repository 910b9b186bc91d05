import { say } from "../host/narration";
import { advance, isDaemonsOperation } from "../run/hosts/advance";
import { configure, markLatest } from "../store/stack-config";
import { readRunState } from "../store/state-file";
import type { Said } from "../toolchain/internals/event-log";
import { forgetWhatIsGone } from "./pulumi/billing";
import { onceConfirmed, type Proposal, type Result } from "./pulumi/confirmation";
import { DESTROY, operate, type Onlooker } from "./pulumi/operation";
import { reviewOf } from "./pulumi/review";
import { Workspace } from "./pulumi/workspace";
import type { Recalled } from "./stack/target";
import { Teardown } from "./stack/teardown";

export interface DownResult extends Result {
  /** The folder of the stack's results. */
  readonly results: string;
  /** What was discarded beyond that which was announced. */
  readonly lateDiscards: readonly string[];
  /** A line for each copy that has failed outside the destroy. */
  readonly unsaved: readonly string[];
  /** What the results lack, and where the hosts keep it. */
  readonly notes: readonly string[];
}

/** Works from the state alone, so the file may be broken or gone. The result has only a failure if nothing was done. */
export async function takeDown(
  recalled: Recalled,
  forget: readonly string[] | undefined,
  { confirm, ...onlooker }: Onlooker & { confirm?: (proposal: Proposal, results: string) => Promise<boolean> },
): Promise<DownResult | Result> {
  const { workspace } = recalled;
  configure(workspace.stack, {});
  workspace.installPlugins(workspace.clouds());
  let teardown = new Teardown(recalled, forget);
  teardown.assertTools();
  const findDiscards = (): Promise<string[]> => {
    // The daemon may have got further with an operation of its own.
    if (recalled.memory.step("daemon") ?? confirm)
      teardown = new Teardown({ ...recalled, memory: workspace.recall() }, forget);
    return teardown.discards();
  };
  const propose = async (): Promise<Proposal | Result> => {
    const discards = await findDiscards();
    const { failure, events } = await operate(
      workspace,
      ["destroy", "--preview-only"],
      {},
      { ...onlooker, isPreview: true },
    );
    return failure === undefined ? { review: reviewOf(events), discards } : { failure };
  };
  const act = (): Promise<DownResult> => destroy(workspace, teardown, onlooker);

  const result = await (confirm
    ? onceConfirmed(
        workspace,
        { propose, confirm: (proposal) => confirm(proposal, teardown.results), needsLock: true },
        act,
      )
    : workspace.aheadOfDaemon(async () => {
        (await findDiscards()).forEach(say);
        return act();
      }, recalled.memory.ledger?.stack));
  if (result.failure === undefined) markLatest(workspace.stack, false);
  return result;
}

async function destroy(workspace: Workspace, teardown: Teardown, onlooker: Onlooker): Promise<DownResult> {
  const { ledger } = teardown.recalled.memory;
  const { results } = teardown;
  if (ledger && !isDaemonsOperation() && readRunState(ledger.stack).teardown)
    await advance(ledger.stack, { kind: "user began down" });
  // For when the file can no longer say where they are.
  if (ledger) configure(workspace.stack, { "muster:results": results });
  const unsaved = await teardown.prepare();
  const hasClouds = workspace.clouds().length > 0;
  // One cloud's refusal must not spare the other's VMs.
  const args = [...DESTROY, ...(hasClouds ? ["--continue-on-error"] : [])];
  // What the deletes have to say of the results is told afterwards, once.
  const quiet = { ...onlooker, earlySites: ledger && teardown.sites, isNews: ({ kind }: Said) => kind !== "status" };
  const [{ failure }, lateDiscards] = await teardown.during(async (down): Promise<Result> => {
    const refusal = await teardown.emptyUnguarded(down);
    if (refusal !== undefined) return { failure: refusal };
    const first = await operate(workspace, args, { down }, quiet);
    const mayRetry = first.failure !== undefined && hasClouds && !onlooker.interrupt?.aborted;
    if (!mayRetry || !(await forgetWhatIsGone(workspace))) return first;
    return operate(workspace, args, { down: { ...down, isRetry: true } }, quiet);
  });
  return { failure, results, lateDiscards, unsaved, notes: teardown.notes() };
}
