import { randomUUID } from "node:crypto";
import * as fs from "node:fs";
import * as path from "node:path";
import { InputError } from "../config/problems";
import { messageOf } from "../config/user-error";
import { say } from "../host/narration";
import { queuedRun } from "../run/hosts/advance";
import { stopRuns } from "../run/hosts/stop";
import type { WaitJob } from "../store/jobs";
import { selectFiles } from "../store/source/select-files";
import { configure, isAsSaved, markLatest, originOf, setting, type StackOwner } from "../store/stack-config";
import { assertDone, type Onlooker } from "./pulumi/operation";
import { Workspace } from "./pulumi/workspace";
import { SAVED } from "./run-stack";
import { adviseOn } from "./stack/audience";
import { check } from "./stack/preflight";
import { carryOut, openStack } from "./stack/request";
import { awaitLaunch, waitJob } from "./stack/started-run";
import { withdrawRun } from "./stop";

export interface RunSetup {
  readonly detach?: boolean;
  readonly queue?: boolean;
  readonly resume?: string | true;
  /** The file that stands for the options. */
  readonly own?: string;
  readonly config?: Readonly<Record<string, string>>;
  readonly claimant?: StackOwner;
  /** The folder's other stacks. */
  readonly beside?: readonly string[];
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
  say(`Wrote ${SAVED}, which muster up runs.`);
}

export interface Submitted {
  readonly file: string;
  readonly workspace: Workspace;
  /** The run that the stack had before. */
  readonly before: string | undefined;
}

/** Brings the stack up with a new run, which starts or is queued. */
export async function submit(
  file: string,
  stack: string,
  setup: RunSetup,
  onlooker: Onlooker & { interrupt: AbortSignal },
): Promise<Submitted> {
  const { own = file, beside, config, claimant, queue, resume } = setup;
  adviseOn(stack, { optionsFile: own, neighbours: beside });
  const { owned } = await check(file, stack, { resume });
  const { workspace, request } = await openStack(file, stack, { config, claimant, isRun: true });
  return workspace.aheadOfDaemon(async () => {
    const { run } = workspace.recall();
    await carryOut(workspace, { ...request, rerun: randomUUID(), queue, resume: resume?.toString() }, owned, onlooker)
      .then(assertDone)
      .catch(unlessAborted(onlooker.interrupt));
    return { file, workspace, before: run?.id };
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
  { file, workspace, before }: Submitted,
  { detach }: RunSetup,
  interrupt: AbortSignal,
): Promise<Started> {
  const { stack } = workspace;
  let memory = workspace.recall();
  if (queuedRun(memory.ledger?.stack)) {
    if (detach && !interrupt.aborted) return "queued";
    markLatest(stack, true);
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

/** A program that runs when it is typed here may count on a file that git ignores. */
export function unpublishedIn(lastLines: string, folder: string): string[] {
  const named = lastLines.split("\n").filter((line) => /no such file|not found|not exist|NotFound/i.test(line));
  const paths = named.flatMap((line) => line.match(/[\w.-][\w./-]*/g) ?? []).map((word) => path.normalize(word));
  const here = paths.filter((each) => !/^\.\.?(\/|$)/.test(each) && fs.existsSync(path.join(folder, each)));
  const { entries } =
    here.length > 0 ? selectFiles(folder, { except: [], kind: "repository" }) : { entries: new Map() };
  const firstLeftOut = (file: string): string | undefined =>
    file
      .split("/")
      .map((_, index, parts) => parts.slice(0, index + 1).join("/"))
      .find((part) => !entries.has(part.replace(/\/$/, "")));
  return [...new Set(here.flatMap((file) => firstLeftOut(file) ?? []))].map(
    (each) => `${each} is ignored, so it was not published. To send it, add this line to .musterignore: !/${each}`,
  );
}
