import { setTimeout as sleep } from "node:timers/promises";
import { UserError } from "../../config/user-error";
import { History, type RunEntry } from "../../store/history/history";
import { titleOf } from "../../store/history/naming";
import { notesIn } from "../../store/results/notes";
import { runFolder } from "../../store/results/results";
import { readRunState } from "../../store/state-file";
import { describeStanding, isOpen, standingAtHome, standingOfRun, type RunStanding } from "../hosts/standing";
import { recovers } from "../lifecycle/queries";
import { wait } from "./wait";

const POLL_PAUSE = 300;
/** Whether the run is given up is for its own stack to say. */
const PATIENCE_SECONDS = 600;

/** Returns once `isReady` accepts how the run stands, or it is over and its results are home. */
export async function awaitRun(
  history: History,
  number: number,
  isReady: (standing: RunStanding) => boolean = () => false,
): Promise<{ entry: RunEntry; standing: RunStanding }> {
  for (;;) {
    const entry = history.entry(number);
    if (!entry || entry.isPruned)
      throw new UserError(`Run ${number} ${entry ? "has been pruned" : "was refused, and never started"}.`);
    const standing = standingOfRun(entry);
    if (!isOpen(standing) || isReady(standing)) return { entry, standing };
    if (standing.state === "running") {
      const job = { ...standing.job, unreachableSeconds: PATIENCE_SECONDS, secrets: [], isWatched: true };
      await wait(job, { copying: () => undefined }).catch((error: unknown) => {
        if (!(error instanceof UserError)) throw error;
      });
      // The daemon may take a while to see that too.
      const folder = runFolder(job.results, entry.id);
      const atHome = standingAtHome({ ...entry, folder });
      const mayChange =
        atHome.state === "succeeded"
          ? notesIn(folder, /^NOT-COPIED-/).length > 0
          : recovers(readRunState(job.stack), entry.id);
      if (!isOpen(atHome) && !mayChange) return { entry: { ...entry, folder }, standing: atHome };
    }
    await sleep(POLL_PAUSE);
  }
}

/** @throws UserError as soon as one of them has ended in any other way. */
export async function awaitSuccess(history: History, runs: readonly RunEntry[]): Promise<void> {
  await Promise.all(
    runs.map(async ({ number }) => {
      const { entry, standing } = await awaitRun(history, number);
      if (standing.state !== "succeeded")
        throw new UserError(`It needs run ${titleOf(entry)}, which ${describeStanding(standing)}.`);
    }),
  );
}
