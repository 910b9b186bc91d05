import { randomUUID } from "node:crypto";
import { commandFor } from "../config/advice";
import { UserError } from "../config/user-error";
import { listening } from "../host/narration";
import { assertNotMoving, isDaemonsOperation, lockOutDaemon } from "../run/hosts/advance";
import { describeBilled } from "../sources/cloud/billed";
import { currentRequest, type UpRequest } from "../store/request";
import { configure, markLatest, originOf } from "../store/stack-config";
import { logEvent } from "../store/state-file";
import type { Said } from "../toolchain/internals/event-log";
import { onceConfirmed, type Confirmation, type Proposal, type Result } from "./pulumi/confirmation";
import { operate, UP, type Onlooker } from "./pulumi/operation";
import { reviewOf } from "./pulumi/review";
import { Workspace } from "./pulumi/workspace";
import type { StackOptions } from "./stack/file-choice";
import { check, type CheckOptions } from "./stack/preflight";
import { carryOut, openStack } from "./stack/request";
import { reviveDaemon, startDaemonOf } from "./stack/revive";

export interface UpOptions extends StackOptions, CheckOptions {
  readonly add?: boolean;
  readonly rerun?: boolean;
  readonly refresh?: boolean;
  readonly queue?: boolean;
  readonly config?: Readonly<Record<string, unknown>>;
}

function asksForRun({ rerun, run, resume }: UpOptions): boolean {
  return (rerun ?? run ?? resume) !== undefined;
}

async function requestFor(file: string, stack: string, options: UpOptions): ReturnType<typeof openStack> {
  const { workspace, request } = await openStack(file, stack, { ...options, isPreview: options.dryRun });
  const { run: replay, queue, resume, add: addOnly } = options;
  const rerun = asksForRun(options) ? randomUUID() : undefined;
  return { workspace, request: { ...request, rerun, replay, queue, resume: resume?.toString(), addOnly } };
}

async function propose(
  workspace: Workspace,
  up: UpRequest,
  onlooker: Onlooker,
  flags: readonly string[] = [],
): Promise<Proposal | Result> {
  const { failure, events } = await operate(workspace, ["preview", ...flags], { up }, { ...onlooker, isPreview: true });
  return failure === undefined ? { review: reviewOf(events, up.rerun !== undefined) } : { failure };
}

/** `flags` are Pulumi's. */
export async function previewUp(
  file: string,
  stack: string,
  options: UpOptions,
  onlooker: Onlooker,
  flags: readonly string[],
): Promise<(Proposal | Result) & { workspace: Workspace }> {
  const dry = { ...options, dryRun: true };
  await check(file, stack, dry);
  const { workspace, request } = await requestFor(file, stack, dry);
  return { workspace, ...(await propose(workspace, request, onlooker, flags)) };
}

export interface UpResult extends Result {
  readonly workspace: Workspace;
  /** The run that the stack had before. */
  readonly before: string | undefined;
}

/** `user` is called once the input has been found sound. Without a `confirm`, nothing is asked. */
export async function bringUp(
  file: string,
  stack: string,
  options: UpOptions,
  user: () => Onlooker & Partial<Pick<Confirmation, "confirm">>,
): Promise<UpResult> {
  const { owned, plain } = await check(file, stack, options);
  const { confirm, ...onlooker } = user();
  const { workspace, request } = await requestFor(file, stack, options);
  let before: string | undefined;
  const act = async (agreed?: Proposal): Promise<Result> => {
    before = workspace.recall().run?.id;
    // The commands that follow need these, to read the file as this one has.
    configure(stack, { ...originOf(file), "muster:set": options.set && JSON.stringify(plain ?? {}) });
    markLatest(stack, true);
    const isNews = ({ text }: Said): boolean => !agreed?.review.warnings.includes(text);
    const outcome = await carryOut(workspace, request, owned, { ...onlooker, isNews });
    // The stack stays for as long as this command has something to say of it.
    const memory = workspace.recall();
    if (memory.step("daemon")) await lockOutDaemon(memory.ledger?.stack, "watch");
    return onlooker.interrupt?.aborted ? { failure: describeInterruption() } : outcome;
  };

  // Or it would cut the move short before it is refused.
  if (!isDaemonsOperation()) assertNotMoving(workspace.recall().ledger?.stack);
  if (options.refresh) await workspace.aheadOfDaemon(() => Promise.resolve().then(() => workspace.askClouds()));
  const { failure } = await (confirm
    ? onceConfirmed(workspace, { confirm, propose: () => propose(workspace, request, onlooker) }, act)
    : workspace.aheadOfDaemon(act));
  if (failure !== undefined) await reviveDaemon(workspace, workspace.recall());
  return { workspace, before, failure };
}

function describeInterruption(): string {
  return `Interrupted. What had started still runs: see it with ${commandFor("status")}, go on with ${commandFor("up")}, or end it with ${commandFor("down")}.`;
}

/** The daemon's `up`. The program finds what it needs in the daemon's request and in the stack's state. */
export async function upForDaemon(stack: string): Promise<void> {
  const workspace = await Workspace.open(stack);
  const { daemon } = currentRequest();
  const identity = workspace.recall().ledger?.stack;
  // The daemon of an earlier release gives none. The one that takes its place decides anew.
  if (!daemon || !identity) return startDaemonOf(workspace, workspace.recall());
  const { failure } = await listening(
    (line) => logEvent(identity, line),
    () => operate(workspace, UP, { up: { file: "" }, daemon }),
  );
  if (failure === undefined) return;
  const billed = describeBilled(workspace.recall());
  throw new UserError(billed ? `${failure}\nThe stack is billed for ${billed}.` : failure);
}
