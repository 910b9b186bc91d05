import { once } from "node:events";
import pLimit from "p-limit";
import { EXIT } from "../../config/user-error";
import type { StackOptions } from "../../operations/stack/target";
import { readMetrics } from "../../operations/sweep/metrics";
import { draftOf, pointsOf, sweepNameOf, SweepRecord, type Point } from "../../operations/sweep/record";
import { heedInterrupt, SweepRunner } from "../../operations/sweep/runner";
import { runSweep, type SweepChoices } from "../../operations/sweep/sweep";
import type { Snapshot } from "../../run/publish/sweep-snapshot";
import { chooseStack } from "../../store/stack-config";
import { seedsTable } from "../render/runs-table";
import { printJson, table } from "../render/table";
import { exitAtOnce, onInterrupt } from "../terminal/interrupt";
import { assertCanConfirm, isConfirmed } from "../terminal/question";

interface SweepOptions extends StackOptions, SweepChoices {
  readonly dryRun?: boolean;
  readonly sort?: string;
  readonly descending?: boolean;
  readonly json?: boolean;
}

export async function sweep(file: string, options: SweepOptions): Promise<number> {
  const name = options.stack === undefined ? sweepNameOf(file) : chooseStack(file, options.stack);
  if (options.dryRun) {
    compare(pointsOf(name, draftOf(file, true)), undefined, undefined, options);
    return EXIT.done;
  }
  const { points, record, metrics, stillUp } = await runSweep(name, file, options, { confirm, takeEach });
  if (points) compare(points, record, metrics, options);
  const succeeded = (points ?? []).every((point) => record.outcomeOf(point)?.state === "succeeded");
  return Math.max(reportLeftovers(stillUp), succeeded ? EXIT.done : EXIT.failed);
}

async function confirm(question: string): Promise<void> {
  assertCanConfirm();
  if (!(await isConfirmed(question))) process.exit(EXIT.failed);
}

async function takeEach(
  record: SweepRecord,
  snapshot: Snapshot,
  points: readonly Point[],
  step: "run" | "takeDown",
  atOnce: number,
): Promise<void> {
  const interrupt = onInterrupt(exitAtOnce);
  const runner = new SweepRunner(record, snapshot, interrupt);
  const limit = pLimit(atOnce);
  const all = Promise.all(points.map((point) => limit(() => runner[step](point)))).catch(async (error: unknown) => {
    await heedInterrupt(interrupt);
    throw error;
  });
  await Promise.race([all, once(interrupt, "abort")]);
  if (!interrupt.aborted) return;
  limit.clearQueue();
  console.error(
    "Interrupted. Points that are up go on, and their VMs are billed. The same command resumes, and --down ends them.",
  );
  await runner.settle();
  process.exit(EXIT.failed);
}

function reportLeftovers(up: readonly Point[]): number {
  if (up.length === 0) return EXIT.done;
  console.error(
    `Still up: ${up.map(({ stack }) => stack).join(", ")}. Run the sweep again, or muster down --stack NAME.`,
  );
  return EXIT.failed;
}

function compare(
  points: readonly Point[],
  record: SweepRecord | undefined,
  file: string | undefined,
  { json, sort, descending }: SweepOptions,
): void {
  const rows = points.map((point) => {
    const { state = "pending", results = null, error = null } = record?.outcomeOf(point) ?? {};
    const { metrics = {}, doubt } = results && file ? readMetrics(results, file) : {};
    if (doubt && state === "succeeded") console.error(`${point.stack}: ${doubt}`);
    return { stack: point.stack, values: point.values, state, metrics, results, error };
  });
  const names = [...new Set(rows.flatMap(({ metrics }) => Object.keys(metrics)))];
  if (sort !== undefined && record && !names.includes(sort))
    console.error(
      `No point has the metric ${sort}. ${names.length > 0 ? `They have ${names.join(", ")}.` : "Name their file in sweep.metrics."}`,
    );
  // A point without it, or with NaN, comes last either way.
  const keyOf = ({ metrics }: (typeof rows)[number]): number => {
    const value = (descending ? -1 : 1) * (metrics[sort ?? ""] ?? NaN);
    return Number.isNaN(value) ? Infinity : Math.min(value, Number.MAX_VALUE);
  };
  if (sort !== undefined) rows.sort((a, b) => (keyOf(a) === keyOf(b) ? 0 : keyOf(a) - keyOf(b)));
  if (json) return printJson(rows);
  const shown = (value: number | undefined): string | undefined =>
    value === undefined ? undefined : String(Number.isInteger(value) ? value : Number(value.toPrecision(6)));
  const cells = rows.map(({ stack, values, state, metrics }) => [
    stack,
    ...Object.values(values),
    state,
    ...names.map((each) => shown(metrics[each])),
  ]);
  console.log(table(["STACK", ...Object.keys(points[0]?.values ?? {}), "STATE", ...names], cells));
  for (const text of seedsTable(
    rows.filter(({ state }) => state === "succeeded"),
    names,
  ))
    console.log(`\n${text}`);
  const [folder] = rows.flatMap(({ results }) => results?.replace(/(\/[^/]+){2}$/, "") ?? []);
  if (folder) console.log(`\nEach stack's logs and results are in ${folder}`);
}
