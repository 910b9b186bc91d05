import { randomUUID } from "node:crypto";
import * as fs from "node:fs";
import { InputError } from "../config/problems";
import { messageOf } from "../config/user-error";
import { say } from "../host/narration";
import { queuedRun } from "../run/hosts/advance";
import { stopRuns } from "../run/hosts/stop";
import type { WaitJob } from "../store/jobs";
import type { Submission } from "../store/request";
import { configure, isAsSaved, markLatest, originOf, setting, type StackOwner } from "../store/stack-config";
import { assertDone, type Onlooker } from "./pulumi/operation";
import { Workspace } from "./pulumi/workspace";
import { SAVED } from "./run-stack";
import { check } from "./stack/preflight";
import { carryOut, openStack } from "./stack/request";
import { awaitLaunch, waitJob } from "./stack/started-run";
import { withdrawRun } from "./stop";

export interface RunSetup {
  readonly detach?: boolean;
  readonly queue?: boolean;
  readonly resume?: string | true;
  readonly config?: Readonly<Record<string, string>>;
  readonly claimant?: StackOwner;
  readonly submission?: Submission;
  /** For the file's variables. */
  readonly values?: Readonly<Record<string, string>>;
}

export function saveRunFile(file: string, text: string, stack: string, beside: readonly string[]): void {
  const savers = [stack, ...beside].filter((each) => isAsSaved(each, file));
  if (fs.existsSync(file) && fs.readFileSync(file, "utf8") !== text && savers.length === 0)
    throw new InputError(
      `--save would overwrite ${SAVED}, so nothing was done. Rename that file, or run it with muster up.`,
    );
  try {
    fs.writeFileSync(file, text);
  } catch (error) {
    throw new InputError(`${SAVED} cannot be written: ${messageOf(error)}`);
  }
  // The file now stands for this stack, and any other goes back to the one that its options made.
  for (const other of savers.filter((each) => each !== stack)) {
    const own = originOf(setting(other, "runFile") ?? file);
    configure(other, { ...own, "muster:savedFile": undefined, "muster:savedDigest": undefined });
  }
  say(`Wrote ${SAVED}, which muster ${/^sweep:/m.test(text) ? "sweep" : "up"} runs.`);
}

export interface Submitted {
  readonly file: string;
  readonly workspace: Workspace;
  /** The run that the stack had before. */
  readonly before: string | undefined;
  readonly epoch?: number;
}

/** Brings the stack up with a new run, which starts or is queued. */
export async function submit(
  file: string,
  stack: string,
  setup: RunSetup,
  onlooker: Onlooker & { interrupt: AbortSignal },
): Promise<Submitted> {
  const { config, claimant, queue, resume, submission = {}, values = {} } = setup;
  const set = Object.entries(values).map((pair) => pair.join("="));
  const { owned } = await check(file, stack, { resume, set });
  const { workspace, request } = await openStack(file, stack, { config, claimant, set, isRun: true });
  return workspace.aheadOfDaemon(async () => {
    const { run } = workspace.recall();
    await carryOut(
      workspace,
      { ...request, submission, rerun: randomUUID(), queue, resume: resume?.toString() },
      owned,
      onlooker,
    )
      .then(assertDone)
      .catch(unlessAborted(onlooker.interrupt));
    return { file, workspace, before: run?.id, epoch: submission.epoch };
  });
}

function unlessAborted(interrupt: AbortSignal): (error: unknown) => void {
  return (error) => {
    if (!interrupt.aborted) throw error;
  };
}

/** Undefined if it was interrupted before the ranks had started. */
export type Started = WaitJob | "queued" | undefined;

export async function awaitRanks(
  { file, workspace, before, epoch }: Submitted,
  { detach }: RunSetup,
  interrupt: AbortSignal,
): Promise<Started> {
  const { stack } = workspace;
  let memory = workspace.recall();
  if (queuedRun(memory.ledger?.stack)) {
    if (detach && !interrupt.aborted) return "queued";
    markLatest(stack, true, epoch);
    await awaitLaunch({ workspace }, interrupt).catch(unlessAborted(interrupt));
    if (interrupt.aborted) await workspace.aheadOfDaemon(() => withdrawRun(memory.ledger?.stack));
    memory = workspace.recall();
  }
  if (memory.run ? memory.run.id !== before : !interrupt.aborted) return waitJob({ file, stack, workspace, memory });
  // A launch that was cut short is in no record.
  if (memory.published && memory.published.run !== before) await stopRuns(memory.sites, memory.published.run);
  say("Interrupted before the run began.");
  return undefined;
}
