import { once } from "node:events";
import pLimit from "p-limit";
import { plural } from "../../config/amounts";
import { InputError } from "../../config/problems";
import { EXIT, UserError } from "../../config/user-error";
import { Workspace } from "../../operations/pulumi/workspace";
import type { StackOptions } from "../../operations/stack/target";
import { readMetrics } from "../../operations/sweep/metrics";
import { claimSweep } from "../../operations/sweep/owner";
import {
  changedVariables,
  draftOf,
  pointsOf,
  sweepNameOf,
  sweepOf,
  SweepRecord,
  type Point,
} from "../../operations/sweep/record";
import { heedInterrupt, SweepRunner } from "../../operations/sweep/runner";
import type { Snapshot } from "../../run/publish/sweep-snapshot";
import { chooseStack, setting } from "../../store/stack-config";
import { printJson, table } from "../render/table";
import { exitAtOnce, onInterrupt } from "../terminal/interrupt";
import { assertCanConfirm, isConfirmed } from "../terminal/question";

interface SweepOptions extends StackOptions {
  readonly yes?: boolean;
  readonly dryRun?: boolean;
  readonly rerun?: boolean;
  readonly down?: boolean;
  readonly retry?: boolean;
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
  const draft = options.down ? undefined : draftOf(file);
  const record = new SweepRecord(name);
  const workspace = await Workspace.open(name);
  const isUp = ({ stack }: Point): boolean => workspace.recall(stack).ledger !== undefined;
  record.lock();
  claimSweep(name, file, draft);

  const last = record.snapshot;
  const lastPoints = last ? pointsOf(name, last) : [];
  const ending = lastPoints.filter(isUp).map(({ stack }) => stack);
  if (draft && options.rerun && !options.yes && ending.length > 0) await confirm(`End ${ending.join(", ")}?`);
  if (last && (!draft || options.rerun)) await takeEach(record, last, lastPoints.filter(isUp), "takeDown", 4);
  if (!draft) return reportLeftovers(lastPoints.filter(isUp));

  const [toRun] = lastPoints.filter((point) => {
    const outcome = record.outcomeOf(point);
    return !outcome || (options.retry && outcome.state !== "succeeded");
  });
  const changed = last && toRun && !options.rerun ? changedVariables(last, toRun) : [];
  if (changed.length > 0)
    throw new InputError(
      `Sweep ${name} began with another value of ${changed.join(", ")}, so its other points would not be comparable. Set that value again, or pass --rerun to begin anew.`,
    );

  if (options.retry) {
    if (!last) throw new InputError(`Sweep ${name} has not been run, so there is nothing to retry.`);
    const failed = lastPoints.filter((point) => (record.outcomeOf(point)?.state ?? "succeeded") !== "succeeded");
    // One that is still up has its run, which an up would not repeat.
    await takeEach(record, last, failed.filter(isUp), "takeDown", 4);
    for (const point of failed.filter((each) => !isUp(each))) record.forget(point);
  }
  const isUnfinished = lastPoints.some((point) => !record.outcomeOf(point) || isUp(point));
  const isSame = !options.rerun && record.isOf(draft);
  let snapshot = last && !options.rerun && (isUnfinished || isSame || options.retry) ? last : undefined;
  if (!snapshot) {
    const points = pointsOf(name, draft);
    const taken = [...lastPoints, ...points].find(
      (point) => isUp(point) || (workspace.exists(point.stack) && !setting(point.stack, "snapshot")),
    );
    if (taken) throw new UserError(`Stack ${taken.stack} is in use. Take it down, or name this sweep with --stack.`);
    if (!options.yes) await confirm(`Run ${plural(points.length, "point")}, ${sweepOf(draft).concurrency} at a time?`);
    snapshot = record.begin(draft);
  } else if (options.retry && !isUnfinished) console.error(`Every point of sweep ${name} has succeeded.`);
  else if (isUnfinished)
    console.error(`Resuming sweep ${name}${isSame ? "" : " from its snapshot. For the edits since, pass --rerun"}.`);
  else console.error(`Sweep ${name} is finished, and nothing has changed. --rerun runs it again.`);

  if (toRun && snapshot === last && last.variables !== undefined && last.variables !== draft.variables)
    console.error(
      `A ${last.values ? "credential" : "variable"} has another value than when the sweep began. The remaining points get this one.`,
    );

  const points = pointsOf(name, snapshot);
  // Those that are up come first, since they hold what the others wait for.
  const open = [...points.filter(isUp), ...points.filter((point) => !isUp(point) && !record.outcomeOf(point))];
  await takeEach(record, snapshot, open, "run", sweepOf(draft).concurrency);
  compare(points, record, snapshot.metrics, options);
  const succeeded = points.every((point) => record.outcomeOf(point)?.state === "succeeded");
  return Math.max(reportLeftovers(points.filter(isUp)), succeeded ? EXIT.done : EXIT.failed);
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
  const [folder] = rows.flatMap(({ results }) => results?.replace(/(\/[^/]+){2}$/, "") ?? []);
  if (folder) console.log(`\nEach stack's logs and results are in ${folder}`);
}
