import { writeFileSync } from "node:fs";
import * as path from "node:path";
import { InputError } from "../../config/problems";
import { messageOf } from "../../config/user-error";
import { inParallel } from "../../host/call";
import { gatherReport } from "../../operations/report";
import { recallStack, resultsOfStack, type Recalled, type StackOptions } from "../../operations/stack/target";
import { readMetrics } from "../../operations/sweep/metrics";
import { pointsOf, sweepNameOf, SweepRecord } from "../../operations/sweep/record";
import type { Snapshot } from "../../run/publish/sweep-snapshot";
import { experimentOf } from "../../store/results/experiment";
import { keptRun, listRuns } from "../../store/results/kept-runs";
import { chooseStack } from "../../store/stack-config";
import { keptPage, page } from "../render/page";
import { pictureOf } from "../render/picture";
import { MOST_DRAWN, sweepPage } from "../render/sweep-page";

interface ReportOptions extends StackOptions {
  readonly output?: string;
  readonly run?: string;
}

export async function report(file: string, options: ReportOptions): Promise<void> {
  const recalled = await recallStack(file, options);
  const sweep = options.stack === undefined ? sweepNameOf(file) : chooseStack(file, options.stack);
  const snapshot = (recalled.memory.ledger ?? options.run) ? undefined : new SweepRecord(sweep).snapshot;
  const html = await (snapshot ? ofSweep(sweep, snapshot) : ofStack(recalled, options.run));
  const output = options.output ?? `${snapshot ? sweep : recalled.stack}-report.html`;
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
    return { ...point, state, metrics, curves: run ? (await experimentOf(run)).curves : [] };
  });
  return sweepPage(name, points);
}
