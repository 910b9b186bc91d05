import { setTimeout as sleep } from "node:timers/promises";
import { sizeText } from "../config/amounts";
import { monotonic } from "../host/clock";
import { workFolder } from "../host/site";
import { takeSet } from "../run/checkpoints/take";
import { transition } from "../run/hosts/advance";
import { isUndisturbed } from "../run/lifecycle/following";
import type { WatchJob } from "../store/jobs";
import { CheckpointStore } from "../store/results/checkpoints";
import { runFolder } from "../store/results/results";
import { logEvent, readRunState } from "../store/state-file";

/** A save takes a while, so the user is told only of a folder that has not been whole for this many milliseconds. */
const PATIENCE = 15_000;

/** Fetches the latest whole set every so many seconds, and the first two saves as soon as they are there, until it is aborted. */
export async function keepCheckpoints(
  watch: WatchJob,
  every: number,
  signal: AbortSignal,
  onSet: () => unknown,
): Promise<void> {
  const { stack, run, sites } = watch;
  const folder = runFolder(watch.results, run.id);
  let began = monotonic();
  let wasUnproven = false;
  const pause = (milliseconds: number): Promise<unknown> =>
    sleep(milliseconds, undefined, { signal }).catch(() => undefined);
  const hasTrouble = (): boolean => readRunState(stack).launched?.checkpointTrouble !== undefined;
  let isFirst = true;
  let troubleSince: number | undefined;
  while (!signal.aborted) {
    const taking =
      isUndisturbed(readRunState(stack), run) && (await takeSet({ work: workFolder(stack), folder, sites }));
    if (!taking || !isUndisturbed(readRunState(stack), run)) {
      await pause(1000);
      continue;
    }
    const set = taking.isNew ? new CheckpointStore(folder).latest : undefined;
    // The host counts the time for its folder, and this process that for a copy which fails.
    const seconds = taking.trouble?.seconds;
    troubleSince =
      taking.trouble && (seconds === undefined ? (troubleSince ?? monotonic()) : monotonic() - seconds * 1000);
    const trouble = !set && monotonic() - (troubleSince ?? Infinity) > PATIENCE ? taking.trouble?.why : undefined;
    if (trouble && !hasTrouble()) logEvent(stack, `No whole checkpoint can be taken, as ${trouble}.`);
    if (set && (isFirst || hasTrouble()))
      logEvent(stack, `Took a whole checkpoint of ${sizeText(set.bytes)}, and looks for another every ${every} s.`);
    transition(stack, () => ({ kind: "checkpoint", run, trouble, isNew: set !== undefined }));
    if (set) await onSet();
    isFirst &&= !set;
    if (set ?? (taking.isUnproven && !wasUnproven)) began = monotonic();
    wasUnproven = taking.isUnproven === true;
    // Each try is a call to every host, so they thin out.
    const soon = isFirst || wasUnproven ? 1000 + (monotonic() - began) / 5 : taking.trouble ? PATIENCE : Infinity;
    await pause(Math.min(every * 1000, soon));
  }
}
