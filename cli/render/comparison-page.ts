// The page that compares runs, or a sweep's points.
import { plural } from "../../config/amounts";
import { groupBy } from "../../plan/collections";
import { capitalised } from "../../plan/host-list";
import { overSeeds, type GridResult } from "../../plan/over-seeds";
import type { Curve } from "../../store/results/curves";
import { charts, colourAt, numberText } from "./charts";
import { Html, markup } from "./html";
import { document } from "./page";
import { metricNamesOf, spreadText } from "./runs-table";

export interface ComparedRun extends GridResult {
  readonly title: string;
  readonly state: string;
  /** Only the points of one grid are taken together over their seeds. */
  readonly grid?: number;
  /** Further columns. */
  readonly facts?: Readonly<Record<string, string>>;
  readonly command?: string;
  readonly curves: readonly Curve[];
}

/** More lines than this cannot be told apart. */
export const MOST_DRAWN = 32;
const MOST_METRICS = 12;

function tableOf(heads: readonly string[], rows: readonly Html[]): Html {
  return markup`<div class="wide"><table class="points"><tr>${heads.map((head) => markup`<th>${head}</th>`)}</tr>${rows}</table></div>`;
}

const cells = (texts: readonly (string | number | undefined)[]): Html[] =>
  texts.map((text) => markup`<td>${text}</td>`);

function seedsOf(runs: readonly ComparedRun[], metrics: readonly string[]): Html[] {
  const grids = groupBy(
    runs.filter(({ state }) => state === "succeeded"),
    ({ grid }) => grid,
  );
  return [...grids.values()].map(overSeeds).flatMap((settings) => {
    if (metrics.length === 0 || settings.length === 0) return [];
    const rows = settings.map(
      ({ values, count, metrics: own }) =>
        markup`<tr>${cells([...Object.values(values), count, ...metrics.map((name) => spreadText(own.get(name), count))])}</tr>`,
    );
    return markup`<h2>Over seeds</h2><p class="faint">The mean and the standard deviation of the last values, among the runs that have succeeded.</p>
${tableOf([...Object.keys(settings[0]?.values ?? {}), "Seeds", ...metrics], rows)}`;
  });
}

export function comparisonPage(name: string, noun: "run" | "point", runs: readonly ComparedRun[]): string {
  const metrics = metricNamesOf(runs).slice(0, MOST_METRICS);
  const axes = [...new Set(runs.flatMap(({ values }) => Object.keys(values)))];
  const series = runs.slice(0, MOST_DRAWN).map(({ title, values, curves }) => ({
    label: [title, ...Object.entries(values).map((pair) => pair.join("="))].join(" "),
    curves,
  }));
  const rows = runs.map(({ title, values, state, facts = {}, command, metrics: own, curves }, index) => {
    const key = curves.length > 0 && markup`<i style="background:${colourAt(index)}"></i>`;
    const numbers = metrics.map((metric) => (metric in own ? numberText(Number(own[metric])) : ""));
    const rest = [...numbers, ...Object.values(facts), ...(noun === "run" ? [command] : [])];
    return markup`<tr><td>${key}${title}</td>${cells(axes.map((axis) => values[axis]))}<td class="${state}">${state}</td>${cells(rest)}</tr>`;
  });
  const facts = noun === "run" ? [...Object.keys(runs[0]?.facts ?? {}), "Command"] : [];
  const more = runs.length > MOST_DRAWN && markup`<p>Of the first ${MOST_DRAWN} ${noun}s.</p>`;
  return document(
    name,
    [plural(runs.length, noun)],
    markup`<h2>${capitalised(noun)}s</h2>${tableOf([noun === "run" ? "Run" : "Stack", ...axes, "State", ...metrics, ...facts], rows)}
${seedsOf(runs, metrics)}
<h2>Curves</h2>${more}${charts(series)}`,
  );
}
