import { writeFileSync } from "node:fs";
import * as path from "node:path";
import { timeText } from "../../config/amounts";
import { InputError } from "../../config/problems";
import { messageOf, UserError } from "../../config/user-error";
import { inParallel } from "../../host/call";
import { listProjectRuns } from "../../operations/history/list";
import { gatherReport } from "../../operations/report";
import { recallStack, resultsOfStack, type Recalled, type StackOptions } from "../../operations/stack/target";
import { readMetrics } from "../../operations/sweep/metrics";
import { pointsOf, sweepNameOf, SweepRecord } from "../../operations/sweep/record";
import { listed } from "../../plan/host-list";
import type { Snapshot } from "../../run/publish/sweep-snapshot";
import { History, type RunEntry } from "../../store/history/history";
import { titleOf } from "../../store/history/naming";
import { experimentOf } from "../../store/results/experiment";
import { keptRun, listRuns, runIn } from "../../store/results/kept-runs";
import { chooseStack } from "../../store/stack-config";
import { comparisonPage, MOST_DRAWN, type ComparedRun } from "../render/comparison-page";
import { keptPage, page } from "../render/page";
import { pictureOf } from "../render/picture";
import { commitText, metricsOf, secondsOf } from "../render/runs-table";

export interface ReportOptions extends StackOptions {
  readonly output?: string;
  readonly run?: string;
}

export async function report(file: string, options: ReportOptions): Promise<void> {
  const recalled = await recallStack(file, options);
  const sweep = options.stack === undefined ? sweepNameOf(file) : chooseStack(file, options.stack);
  const snapshot = (recalled.memory.ledger ?? options.run) ? undefined : new SweepRecord(sweep).snapshot;
  const html = await (snapshot ? ofSweep(sweep, snapshot) : ofStack(recalled, options.run));
  writePage(options.output ?? `${snapshot ? sweep : recalled.stack}-report.html`, html);
}

/** It fetches the curves of those that are going. */
export async function reportRuns(
  history: History,
  entries: readonly RunEntry[],
  { output }: ReportOptions,
): Promise<void> {
  const runs = await listProjectRuns(history, entries);
  const [only] = runs;
  if (!runs.some(({ summary }) => summary)) throw new UserError("None of those runs has results yet.");
  if (runs.length === 1 && only?.entry.folder) {
    const html = keptPage(`Run ${titleOf(only.entry)}`, await experimentOf(runIn(only.entry.folder)));
    writePage(output ?? `${String(only.entry.stack)}-report.html`, html);
    return;
  }
  const compared: ComparedRun[] = [];
  for (const [index, run] of runs.entries()) {
    const { entry, state, summary } = run;
    const curves = entry.folder && index < MOST_DRAWN ? (await experimentOf(runIn(entry.folder))).curves : [];
    const seconds = secondsOf(run);
    const facts = {
      Host: listed(summary?.hosts ?? []),
      Time: seconds === undefined ? "" : timeText(seconds),
      Commit: commitText(summary) ?? "",
    };
    const command = summary?.command ?? entry.typed?.command;
    compared.push({
      title: titleOf(entry),
      values: entry.grid ?? {},
      grid: entry.batch,
      state,
      facts,
      command,
      metrics: metricsOf(run),
      curves,
    });
  }
  writePage(output ?? "runs-report.html", comparisonPage(path.basename(history.project), "run", compared));
}

function writePage(output: string, html: string): void {
  try {
    writeFileSync(output, html);
  } catch (error) {
    throw new InputError(`${output} cannot be written: ${messageOf(error)}`);
  }
  console.log(`Wrote ${output}`);
}

async function ofStack(recalled: Recalled, prefix: string | undefined): Promise<string> {
  const { memory, hint } = recalled;
  const results = resultsOfStack(recalled);
  const last = (memory.ledger ?? hint) ? undefined : listRuns(results)[0];
  const kept = prefix === undefined ? last : keptRun(results, prefix);
  if (kept && kept.id !== memory.run?.id) return keptPage(recalled.stack, await experimentOf(kept));

  const { seen, planned, operations, tails, experiment } = await gatherReport(recalled);
  const cluster = { seen, picture: planned && pictureOf(planned), operations, tails };
  return page(recalled.stack, cluster, experiment);
}

async function ofSweep(name: string, snapshot: Snapshot): Promise<string> {
  const record = new SweepRecord(name);
  const points = await inParallel([...pointsOf(name, snapshot).entries()], async ([index, point]) => {
    const { state = "pending", results } = record.outcomeOf(point) ?? {};
    const run =
      results && index < MOST_DRAWN
        ? listRuns(path.dirname(results)).find(({ folder }) => folder === results)
        : undefined;
    const { metrics = {} } = results && snapshot.metrics ? readMetrics(results, snapshot.metrics) : {};
    return {
      title: point.stack,
      values: point.values,
      state,
      metrics,
      curves: run ? (await experimentOf(run)).curves : [],
    };
  });
  return comparisonPage(name, "point", points);
}
