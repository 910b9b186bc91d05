// The few lines that `muster run` has of its own.
import { commandFor } from "../../config/advice";
import { plural } from "../../config/amounts";
import { EXIT, UserError } from "../../config/user-error";
import { lastLinesAtHome, unpublishedIn, writtenEarlier } from "../../operations/submit/hints";
import { listed } from "../../plan/host-list";
import { rankTable } from "../../plan/layout";
import { isInJob } from "../../plan/slurm";
import { describeStanding, standingAtHome } from "../../run/hosts/standing";
import { memoryNewsIn, RankFailure } from "../../run/launch/wait";
import { History, type RunEntry } from "../../store/history/history";
import { resultsPathOf } from "../../store/history/links";
import { titleOf } from "../../store/history/naming";
import { summariesOf } from "../../store/history/summaries";
import type { WaitJob } from "../../store/jobs";
import { runFolder, warningsOf } from "../../store/results/results";
import type { RunRecord } from "../../store/schema";
import { gridTables } from "../render/runs-table";

export function howToFollow(): string {
  return ` See ${commandFor("logs", "-f")}, and end it with ${commandFor("stop")}.`;
}

/** The rest of a sentence that begins with the run. */
export function describeStart(run: RunRecord): string {
  if (run.wasQueued)
    return `is queued on ${String(run.members[0]?.host)}, and starts there even if this machine is off`;
  if (!isInJob(run)) return `has started ${describePlaces(run)}`;
  const gpus = rankTable(run.members).filter(({ device }) => device !== "cpu").length;
  const nodes = `${gpus > 0 ? `${plural(gpus, "GPU")} on ` : ""}${plural(run.members.length, "node")}`;
  return `has been submitted to Slurm on ${String(run.members[0]?.host)}, for ${nodes}`;
}

/** As in "on gpu1 (GPUs 0, 1)". */
export function describePlaces({ members }: RunRecord): string {
  if (isInJob({ members })) return `on ${plural(members.length, "node")} of ${String(members[0]?.host)}`;
  const places = members.map(({ host, vendor, devices, isLate }) =>
    vendor === "cpu" || isLate ? host : `${host} (GPU${devices.length > 1 ? "s" : ""} ${devices.join(", ")})`,
  );
  return `on ${listed(places)}`;
}

/** The result is the exit status. */
export function reportEnd(
  job: WaitJob,
  outcome: string | UserError,
  history: History | undefined,
  number: number,
): number {
  const runs = history?.runs() ?? [];
  const entry = runs.find((each) => each.number === number);
  const lastLines = outcome instanceof RankFailure ? outcome.lastLines : "";
  const earlier = entry ? writtenEarlier(lastLines, runs, entry) : [];
  const hints = earlier.length > 0 || !history ? earlier : unpublishedIn(lastLines, history.project);
  const results = history && entry?.folder ? resultsPathOf(history, entry) : runFolder(job.results, job.run.id);
  const advice = [...hints, ...warningsOf(job.results, job.run.id)].join(" ");
  console.error(
    `${(typeof outcome === "string" ? outcome : outcome.message).replaceAll("\n", " ")} Its results are in ${results}`,
  );
  if (advice) console.error(advice);
  if (typeof outcome === "string") return EXIT.done;
  return (outcome instanceof RankFailure && outcome.exitCode) || EXIT.failed;
}

/** The result is the exit status. */
export async function reportBatch(history: History, entries: readonly RunEntry[]): Promise<number> {
  const numbers = new Set(entries.map(({ number }) => number));
  const runs = history.runs().filter(({ number }) => numbers.has(number));
  const summaries = await summariesOf(history, runs);
  const points = runs.map((entry) => ({ entry, standing: standingAtHome(entry), summary: summaries.get(entry.id) }));
  const [first] = points;
  const others = points.filter(({ standing }) => standing.state !== "succeeded");
  if (!first) return EXIT.done;
  const range = `${first.entry.number}-${String(runs.at(-1)?.number)}`;
  if (first.entry.grid && summaries.size > 0)
    console.log(gridTables(points.map(({ entry, standing, summary }) => ({ entry, state: standing.state, summary }))));
  const [worst] = others;
  const cause = worst && `Run ${titleOf(worst.entry)} ${describeStanding(worst.standing)}.`;
  const failed = worst?.standing.state === "failed" && worst.entry.folder ? worst.entry : undefined;
  const lastLines = failed ? lastLinesAtHome(String(failed.folder)) : "";
  const hints = failed
    ? [
        memoryNewsIn(lastLines) ?? [],
        writtenEarlier(lastLines, history.runs(), failed),
        `See muster logs --run ${failed.number}.`,
      ].flat()
    : [];
  if (points.length === 1)
    console.error(
      cause
        ? [cause, ...hints].join(" ")
        : `Run ${titleOf(first.entry)} succeeded. Its results are in ${resultsPathOf(history, first.entry)}`,
    );
  else
    console.error(
      [
        `${points.length - others.length} of ${points.length} runs succeeded.`,
        cause ?? [],
        hints,
        `To compare them: muster report ${range}`,
      ]
        .flat()
        .join(" "),
    );
  return others.length === 0 ? EXIT.done : EXIT.failed;
}
