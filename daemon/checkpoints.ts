import { setTimeout as sleep } from "node:timers/promises";
import { sizeText } from "../config/amounts";
import { monotonic } from "../host/clock";
import { workFolder } from "../host/site";
import { takeSet, type Quiet } from "../run/checkpoints/take";
import { transition } from "../run/hosts/advance";
import { isUndisturbed } from "../run/lifecycle/following";
import type { WatchJob } from "../store/jobs";
import { CheckpointStore } from "../store/results/checkpoints";
import { runFolder } from "../store/results/results";
import { logEvent, readRunState } from "../store/state-file";

/**
 * The shards of one checkpoint may be written some seconds apart, so a set waits for a long pause. For a program that
 * never makes one, it settles for a shorter. A file that grows piece by piece always needs a whole second.
 */
function quietFor(usual: number, since: number): Quiet {
  const sizes = new Map<string, number>();
  let grows = false;
  return (looks, isUneven) => {
    for (const { position, changed } of looks)
      for (const { path, size } of changed) {
        grows ||= size > (sizes.get(`${position} ${path}`) ?? size);
        sizes.set(`${position} ${path}`, size);
      }
    const waited = monotonic() - since;
    if (isUneven && waited < 15_000) return 10_000;
    if (waited < 4 * usual) return usual;
    return grows || waited < 4 * usual + 3000 ? 1000 : 300;
  };
}

/** Takes a whole set every so many seconds, and the first as soon as there is one, until it is aborted. */
export async function keepCheckpoints(
  watch: WatchJob,
  every: number,
  signal: AbortSignal,
  onSet: () => unknown,
): Promise<void> {
  const { stack, run, sites } = watch;
  const folder = runFolder(watch.results, run.id);
  const began = monotonic();
  const usual = Math.min(10_000, Math.max(1000, every * 100));
  const pause = (milliseconds: number): Promise<unknown> =>
    sleep(milliseconds, undefined, { signal }).catch(() => undefined);
  const hasTrouble = (): boolean => readRunState(stack).launched?.checkpointTrouble !== undefined;
  let isFirst = true;
  for (let since = began, quiet = quietFor(1000, since); !signal.aborted;) {
    if (!isUndisturbed(readRunState(stack), run)) {
      await pause(1000);
      since = monotonic();
      continue;
    }
    const taking = await takeSet({ work: workFolder(stack), folder, sites }, quiet);
    const waited = monotonic() - since;
    if (taking.kind === "refused") {
      if (!isUndisturbed(readRunState(stack), run)) {
        await pause(1000);
        continue;
      }
      if (waited > 10_000 + 5 * usual) {
        if (!hasTrouble()) logEvent(stack, `No whole checkpoint can be taken, as ${taking.why}.`);
        transition(stack, () => ({ kind: "checkpoint", run, trouble: taking.why }));
      }
      // Each try is a call to every host, so they thin out.
      await pause(
        Math.max(Math.min(taking.soon ?? 300, 1000), 50, waited > 30_000 ? Math.min(waited / 20, 10_000) : 0),
      );
      continue;
    }
    const set = taking.kind === "taken" ? new CheckpointStore(folder).latest : undefined;
    if (set && (isFirst || hasTrouble()))
      logEvent(stack, `Took a whole checkpoint of ${sizeText(set.bytes)}, and looks for another every ${every} s.`);
    transition(stack, () => ({ kind: "checkpoint", run, isNew: set !== undefined }));
    if (set) await onSet();
    isFirst &&= !set;
    await pause(Math.min(every * 1000, isFirst ? 1000 + (monotonic() - began) / 5 : Infinity));
    since = monotonic();
    quiet = quietFor(usual, since);
  }
}
