import { plural } from "../config/amounts";
import { UserError } from "../config/user-error";
import { linesOfLog } from "../controller/daemon/notes";
import type { WaitJob } from "../controller/jobs";
import { queuedRun } from "../controller/queue/line";
import { recovers } from "../controller/run/recovery";
import { listRuns } from "../controller/run/kept-runs";
import { runFolder } from "../controller/run/results";
import { lookAt, runStatus } from "../controller/run/status";
import { AGAIN, wait } from "../controller/run/wait";
import { workFolder } from "../host/site";
import { rankTable } from "../plan/layout";
import { advise, announce } from "./advice";
import { followRanks } from "./commands/logs";
import { awaitLaunch, waitJob, warn } from "./commands/run-control";
import { EXIT } from "./exit";
import { rayAddressIn } from "./observe";
import { conclude } from "./pulumi/billing";
import { recallOwn, type Recalled } from "./target";
import { withCopyBar } from "./terminal/screen";

// What `up` and `run` do once the operation is over, and the stack's lock is free.

const LINES_OF_EARLIER_RUN = 10;

/** Shows the ranks' output until they have ended, and copies their results back. The result says how that went. */
export async function attend(job: WaitJob, tail?: number): Promise<string | UserError> {
  const passOnNews = newsOfDaemon(job);
  const timer = recovers(job.stack, job.run) ? setInterval(passOnNews, 1000) : undefined;
  const ending = withCopyBar((copying) => wait(job, { copying })).catch((error: unknown) => {
    if (error instanceof UserError) return error;
    throw error;
  });
  await followRanks(job, ending, tail).finally(() => clearInterval(timer));
  return ending;
}

/** A recovery would otherwise be a silence. */
function newsOfDaemon({ stack }: WaitJob): () => void {
  let told = linesOfLog(workFolder(stack)).length;
  return () => {
    const lines = linesOfLog(workFolder(stack));
    for (const line of lines.slice(told)) advise(line);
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
  if (queued)
    announce(
      `Run ${queued} is queued, and starts by itself. See muster gpus and muster status, and withdraw it with muster stop.`,
    );
  if (!memory.step("wait")) {
    if (!queued) describeStack(recalled);
    return EXIT.done;
  }
  const leave = (why: string): never => {
    const failure = `${why} The run goes on: follow it with muster logs -f, or end it with muster stop.`;
    process.exit(conclude(recalled.workspace, { failure }));
  };
  if (interrupt.aborted) leave("Interrupted.");
  interrupt.addEventListener("abort", () => leave("Interrupted."));
  // To end quietly, as other commands do, would report a success.
  const onClosed = (): never => leave("Nothing reads the output any more.");
  process.stdout.prependListener("error", onClosed);
  if (queued) await awaitLaunch(recalled);
  const again = upped.isVaried ? " To run it again, add --rerun to the same command." : AGAIN;
  const job = { ...waitJob(queued ? await recallOwn(file, { stack }) : recalled), again };
  const isEarlier = job.run.id === upped.before;
  const outcome =
    isEarlier && (await isOutOfSightAndDone(job))
      ? `Run ${job.run.id} succeeded.`
      : await attend(job, isEarlier ? LINES_OF_EARLIER_RUN : undefined);
  warn(job);
  if (typeof outcome !== "string") return conclude(recalled.workspace, { failure: outcome.message });
  process.stdout.off("error", onClosed);
  announce(`${outcome}${isEarlier ? again : ""}`);
  console.log(`Its results are in ${runFolder(job.results, job.run.id)}`);
  return EXIT.done;
}

async function isOutOfSightAndDone({ results, run, sites }: WaitJob): Promise<boolean> {
  if (listRuns(results).find(({ id }) => id === run.id)?.outcome !== "succeeded") return false;
  return runStatus(run, await lookAt([...sites, ...(run.joiners ?? [])], "report")).state !== "succeeded";
}

function describeStack({ stack, memory }: Recalled): void {
  const [{ run }, ray] = [memory, rayAddressIn(memory)];
  console.log(`Stack ${stack} is up on ${plural(memory.sites.length, "host")}.${ray ? ` Ray is at ${ray}.` : ""}`);
  if (run)
    announce(
      `Its run is ${run.id}, with ${plural(rankTable(run.members).length, "rank")}. See muster status and muster logs -f.`,
    );
}
