import { setTimeout as sleep } from "node:timers/promises";
import { isDeepStrictEqual } from "node:util";
import { sizeText } from "../../config/amounts";
import { workFolder } from "../../host/site";
import { Shelf } from "../checkpoint/shelf";
import { takeSet, type Quiet } from "../checkpoint/take";
import type { WatchJob } from "../jobs";
import { runFolder } from "../run/results";
import { readNote, tell, writeNote } from "./notes";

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
    const waited = Date.now() - since;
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
  const [folder, began] = [runFolder(watch.results, run.id), Date.now()];
  const usual = Math.min(10_000, Math.max(1000, every * 100));
  const pause = (milliseconds: number): Promise<unknown> =>
    sleep(milliseconds, undefined, { signal }).catch(() => undefined);
  let isFirst = true;
  for (let since = began, quiet = quietFor(1000, since); !signal.aborted;) {
    if (readNote(stack, "recovering")) {
      await pause(1000);
      since = Date.now();
      continue;
    }
    const taking = await takeSet({ work: workFolder(stack), folder, sites }, quiet);
    const waited = Date.now() - since;
    if (taking.kind === "refused") {
      if (readNote(stack, "recovering") || !isDeepStrictEqual(readNote(stack, "watch"), watch)) {
        await pause(1000);
        continue;
      }
      const isNews = waited > 10_000 + 5 * usual && readNote(stack, "trouble")?.run !== run.id;
      if (isNews) tell(stack, `No whole checkpoint can be taken, as ${taking.why}.`);
      if (waited > 10_000 + 5 * usual) writeNote(stack, "trouble", { run: run.id, why: taking.why, since });
      // Each try is a call to every host, so they thin out.
      await pause(
        Math.max(Math.min(taking.soon ?? 300, 1000), 50, waited > 30_000 ? Math.min(waited / 20, 10_000) : 0),
      );
      continue;
    }
    const set = taking.kind === "taken" ? new Shelf(folder).latest : undefined;
    if (set && (isFirst || readNote(stack, "trouble")))
      tell(stack, `Took a whole checkpoint of ${sizeText(set.bytes)}, and looks for another every ${every} s.`);
    writeNote(stack, "trouble");
    if (set) await onSet();
    isFirst &&= !set;
    await pause(Math.min(every * 1000, isFirst ? 1000 + (Date.now() - began) / 5 : Infinity));
    since = Date.now();
    quiet = quietFor(usual, since);
  }
}
