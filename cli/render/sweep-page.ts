import { plural } from "../../config/amounts";
import type { Curve } from "../../store/results/curves";
import { charts, colourAt, numberText } from "./charts";
import { markup } from "./html";
import { document } from "./page";

export interface ComparedPoint {
  readonly stack: string;
  readonly values: Readonly<Record<string, string>>;
  readonly state: string;
  readonly metrics: Readonly<Record<string, number>>;
  readonly curves: readonly Curve[];
}

/** More lines than this cannot be told apart. */
export const MOST_DRAWN = 32;

export function sweepPage(name: string, points: readonly ComparedPoint[]): string {
  const metrics = [...new Set(points.flatMap((point) => Object.keys(point.metrics)))];
  const series = points.slice(0, MOST_DRAWN).map(({ stack, values, curves }) => ({
    label: `${stack}: ${Object.entries(values)
      .map((pair) => pair.join("="))
      .join(", ")}`,
    curves,
  }));
  const rows = points.map(({ stack, values, state, metrics: own, curves }, index) => {
    const key = curves.length > 0 && markup`<i style="background:${colourAt(index)}"></i>`;
    const numbers = metrics.map((metric) => own[metric]).map((value) => (value === undefined ? "" : numberText(value)));
    return markup`<tr><td>${key}${stack}</td>${Object.values(values).map((value) => markup`<td>${value}</td>`)}<td class="${state}">${state}</td>${numbers.map((text) => markup`<td>${text}</td>`)}</tr>`;
  });
  const heads = ["Stack", ...Object.keys(points[0]?.values ?? {}), "State", ...metrics];
  return document(
    name,
    [plural(points.length, "point")],
    markup`<h2>Points</h2><div class="wide"><table class="points"><tr>${heads.map((head) => markup`<th>${head}</th>`)}</tr>${rows}</table></div>
${series.some(({ curves }) => curves.length > 0) && markup`<h2>Curves</h2>${points.length > MOST_DRAWN && markup`<p>Of the first ${MOST_DRAWN} points.</p>`}${charts(series)}`}`,
  );
}
