// The history, and a grid's results, as text.
import { sizeText, timeText } from "../../config/amounts";
import type { ListedRun } from "../../operations/history/list";
import { listed } from "../../plan/host-list";
import { overSeeds, type GridResult, type Spread } from "../../plan/over-seeds";
import type { Summary } from "../../store/history/summaries";
import { byInterest } from "../../store/results/curves";
import { printable } from "../../store/results/notes";
import { numberText } from "./charts";
import { table } from "./table";

const MOST_LISTED_METRICS = 2;
const MOST_COLUMNS = 6;

export function metricsOf({ summary }: Pick<ListedRun, "summary">): Record<string, number> {
  return Object.fromEntries(Object.entries(summary?.metrics ?? {}).map(([name, text]) => [name, Number(text)]));
}

/** By its hosts' clocks at the end, so it is never less than nothing. */
export function secondsOf({ summary, state }: ListedRun): number | undefined {
  const end = state === "running" ? Date.now() / 1000 : summary?.ended;
  return summary?.started === undefined || end === undefined
    ? undefined
    : Math.max(0, Math.round(end - summary.started));
}

/** A plus says that there were edits. */
export function commitText(summary: Summary | undefined): string | undefined {
  return summary?.commit && `${summary.commit.slice(0, 7)}${summary.edited ? "+" : ""}`;
}

const oneLine = (text: string): string => printable(text).replaceAll("\n", "; ");

export function runsTable(runs: readonly ListedRun[], hasNumbers: boolean): string {
  const rows = runs.map((run) => {
    const { entry, summary, state } = run;
    const seconds = secondsOf(run);
    const metrics = Object.entries(summary?.metrics ?? {}).slice(0, MOST_LISTED_METRICS);
    return [
      hasNumbers ? entry.number : undefined,
      entry.name,
      entry.id.slice(0, 8),
      entry.via && state === "elsewhere" ? `via ${entry.via}` : state,
      summary?.hosts.length ? listed(summary.hosts) : undefined,
      seconds === undefined ? undefined : timeText(seconds),
      commitText(summary),
      summary && sizeText(summary.bytes),
      oneLine(metrics.map(([name, value]) => `${name}=${numberText(Number(value))}`).join(" ")) || undefined,
      oneLine(summary?.command ?? entry.typed?.command ?? ""),
    ];
  });
  return table(["RUN", "NAME", "ID", "STATE", "HOST", "TIME", "COMMIT", "SIZE", "METRICS", "COMMAND"], rows);
}

export function metricNamesOf(points: readonly Pick<GridResult, "metrics">[]): string[] {
  return [...new Set(points.flatMap(({ metrics }) => Object.keys(metrics)))].sort(byInterest);
}

/** With the count, where some of the setting's runs lack the metric. */
export function spreadText(spread: Spread | undefined, runs: number): string | undefined {
  if (!spread) return undefined;
  const deviation = spread.deviation === undefined ? "" : ` ± ${numberText(Number(spread.deviation.toPrecision(2)))}`;
  return `${numberText(spread.mean)}${deviation}${spread.count < runs ? ` (of ${spread.count})` : ""}`;
}

/** Each point, and then the mean and spread over the seeds of those that have succeeded. */
export function gridTables(runs: readonly ListedRun[]): string {
  const points = runs.map((run) => ({ ...run, values: run.entry.grid ?? {}, metrics: metricsOf(run) }));
  const names = metricNamesOf(points).slice(0, MOST_COLUMNS);
  const each = table(
    ["RUN", ...Object.keys(points[0]?.values ?? {}), "STATE", ...names.map(oneLine)],
    points.map(({ entry, values, state, metrics }) => [
      entry.number,
      ...Object.values(values),
      state,
      ...names.map((name) => (name in metrics ? numberText(Number(metrics[name])) : undefined)),
    ]),
  );
  return [
    each,
    ...seedsTable(
      points.filter(({ state }) => state === "succeeded"),
      names,
    ),
  ].join("\n\n");
}

/** None without seeds or metrics. */
export function seedsTable(points: readonly GridResult[], names: readonly string[]): string[] {
  const settings = names.length > 0 ? overSeeds(points) : [];
  const rows = settings.map(({ values, count, metrics }) => [
    ...Object.values(values),
    count,
    ...names.map((name) => spreadText(metrics.get(name), count)),
  ]);
  return rows.length > 0
    ? [table([...Object.keys(settings[0]?.values ?? {}), "SEEDS", ...names.map(oneLine)], rows)]
    : [];
}
