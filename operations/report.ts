import { inParallel } from "../host/call";
import { workFolder } from "../host/site";
import { lastLines } from "../run/hosts/last-lines";
import { isOver } from "../run/lifecycle/status";
import { collectOutputs } from "../run/outputs/collect";
import { CURVE_PATTERNS } from "../store/results/curves";
import { experimentOf } from "../store/results/experiment";
import { listRuns } from "../store/results/kept-runs";
import { runFolder } from "../store/results/results";
import { readTimeline } from "../store/timeline";
import { waitJob } from "./stack/started-run";
import { ledgerOf, planIfSound, resultsOfStack, type Recalled } from "./stack/target";
import { observe, type StackView } from "./status";

const LINES = 12;

interface Gathered {
  readonly seen: StackView;
  readonly planned: ReturnType<typeof planIfSound>;
  readonly operations: ReturnType<typeof readTimeline>;
  /** Each rank's last lines. */
  readonly tails: string[];
  readonly experiment?: Awaited<ReturnType<typeof experimentOf>>;
}

/** Of a stack that is up. It fetches the curves of a run that is going. */
export async function gatherReport(recalled: Recalled): Promise<Gathered> {
  const results = resultsOfStack(recalled);
  const { stack } = ledgerOf(recalled);
  const seen = await observe(recalled);
  const planned = planIfSound(recalled);
  const job = seen.started && { ...waitJob(recalled), sites: seen.hosts.map(({ site }) => site) };
  const tails = job ? await inParallel(seen.started.ranks, (rank) => lastLines(job, rank, LINES)) : [];
  if (job && !isOver(seen.started)) {
    const sites = seen.hosts.flatMap(({ site, state }) =>
      state === "up" && site.name === job.run.members[0]?.host ? site : [],
    );
    const order = { work: workFolder(stack), results: runFolder(results, ""), sites, run: job.run.id };
    await collectOutputs({ ...order, paths: CURVE_PATTERNS, onlyWritten: true, only: job.run.id });
  }
  const run = listRuns(results).find(({ id }) => id === job?.run.id);
  return { seen, planned, tails, operations: readTimeline(stack), experiment: run && (await experimentOf(run)) };
}
