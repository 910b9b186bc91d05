import * as path from "node:path";
import { commandFor } from "../../config/advice";
import { plural } from "../../config/amounts";
import { EXIT, UserError } from "../../config/user-error";
import { lookAt } from "../../host/look";
import { workFolder } from "../../host/site";
import { awaitLaunch, waitJob } from "../../operations/stack/started-run";
import { recallOwn, type Recalled } from "../../operations/stack/target";
import { rayAddressIn } from "../../operations/status";
import { rankTable } from "../../plan/layout";
import { queuedRun } from "../../run/hosts/advance";
import { howToRerun, wait } from "../../run/launch/wait";
import { recovers, waitsOnHost } from "../../run/lifecycle/queries";
import { runStatus } from "../../run/lifecycle/status";
import { History } from "../../store/history/history";
import { linkRuns } from "../../store/history/links";
import type { WaitJob } from "../../store/jobs";
import { isLinksFolder, LINKS_FOLDER } from "../../store/project/links-folder";
import { listRuns } from "../../store/results/kept-runs";
import { runFolder } from "../../store/results/results";
import { storedOwner } from "../../store/stack-config";
import { linesOfLog, readRunState } from "../../store/state-file";
import { withCopyBar } from "../terminal/screen";
import { conclude } from "./conclude";
import { followRanks } from "./logs";
import { warn } from "./run-control";
import { describeStart } from "./run-news";

// What `up` and `run` do once the operation is over, and the stack's lock is free.

const LINES_OF_EARLIER_RUN = 10;

/** Shows the ranks' output until they have ended, and copies their results back. The result says how that went. */
export async function attend(job: WaitJob, tail?: number, label?: string): Promise<string | UserError> {
  const passOnNews = newsOfDaemon(job);
  const timer = recovers(readRunState(job.stack), job.run.id) ? setInterval(passOnNews, 1000) : undefined;
  const ending = withCopyBar(
    (copying) => wait(job, { copying, queue: label === undefined ? console.error : undefined }),
    job.isWatched,
  ).catch((error: unknown) => {
    if (error instanceof UserError) return error;
    throw error;
  });
  await followRanks(job, ending, tail, label).finally(() => clearInterval(timer));
  return ending;
}

/** A recovery would otherwise be a silence. */
function newsOfDaemon({ stack }: WaitJob): () => void {
  let told = linesOfLog(workFolder(stack)).length;
  return () => {
    const lines = linesOfLog(workFolder(stack));
    for (const line of lines.slice(told)) console.error(line);
    told = lines.length;
  };
}

interface Upped {
  /** The run that the stack had before. */
  readonly before: string | undefined;
  /** It had `--set` or arguments, which hold for one `up`. */
  readonly isVaried: boolean;
}

/** The result is the exit status. */
export async function followUp(file: string, stack: string, upped: Upped, interrupt: AbortSignal): Promise<number> {
  const recalled = await recallOwn(file, { stack });
  const { memory } = recalled;
  const queued = queuedRun(memory.ledger?.stack);
  const owner = storedOwner(stack);
  if (owner && isLinksFolder(path.join(owner.folder, LINKS_FOLDER))) linkRuns(History.of(owner));
  if (queued)
    console.log(
      `Run ${queued} is queued, and starts by itself if this machine stays on. See ${commandFor("gpus")} and ${commandFor("status")}, and withdraw it with ${commandFor("stop")}.`,
    );
  if (!memory.step("wait")) {
    if (!queued) describeStack(recalled);
    return EXIT.done;
  }
  const leave = (why: string): never => {
    const failure = `${why} The run goes on: follow it with ${commandFor("logs", "-f")}, or end it with ${commandFor("stop")}.`;
    process.exit(conclude(recalled.workspace, { failure }));
  };
  if (interrupt.aborted) leave("Interrupted.");
  interrupt.addEventListener("abort", () => leave("Interrupted."));
  // To end quietly, as other commands do, would report a success.
  const onClosed = (): never => leave("Nothing reads the output any more.");
  process.stdout.prependListener("error", onClosed);
  if (queued) await awaitLaunch(recalled);
  const again = upped.isVaried ? " To run it again, add --rerun to the same command." : howToRerun();
  const job = { ...waitJob(queued ? await recallOwn(file, { stack }) : recalled), again };
  const isEarlier = job.run.id === upped.before;
  const outcome =
    isEarlier && (await isOutOfSightAndDone(job))
      ? `Run ${job.run.id} succeeded.`
      : await attend(job, isEarlier ? LINES_OF_EARLIER_RUN : undefined);
  warn(job);
  if (typeof outcome !== "string") return conclude(recalled.workspace, { failure: outcome.message });
  process.stdout.off("error", onClosed);
  console.log(`${outcome}${isEarlier ? again : ""}`);
  console.log(`Its results are in ${runFolder(job.results, job.run.id)}`);
  return EXIT.done;
}

async function isOutOfSightAndDone({ results, run, sites }: WaitJob): Promise<boolean> {
  if (listRuns(results).find(({ id }) => id === run.id)?.outcome !== "succeeded") return false;
  return runStatus(run, await lookAt(sites, "report")).state !== "succeeded";
}

function describeStack({ stack, memory }: Recalled): void {
  const { run } = memory;
  const ray = rayAddressIn(memory);
  console.log(`Stack ${stack} is up on ${plural(memory.sites.length, "host")}.${ray ? ` Ray is at ${ray}.` : ""}`);
  if (run && waitsOnHost(readRunState(memory.ledger?.stack)))
    console.log(
      `Run ${run.id} ${describeStart(run)}. See ${commandFor("status")}, and withdraw it with ${commandFor("stop")}.`,
    );
  else if (run)
    console.log(
      `Its run is ${run.id}, with ${plural(rankTable(run.members).length, "rank")}. See ${commandFor("status")} and ${commandFor("logs", "-f")}.`,
    );
}
