import type { Curve } from "../../store/results/curves";
import { groupBy } from "../../plan/collections";
import { markup, type Html } from "./html";

/** The curves of one run. */
export interface Series {
  readonly label: string;
  readonly curves: readonly Curve[];
}

const PLOT = { left: 62, top: 8, width: 276, height: 140 };

/** Hues a golden angle apart stay distinct. */
export function colourAt(index: number): string {
  return `hsl(${(215 + index * 137.5) % 360} 50% 42%)`;
}

export function numberText(value: number): string {
  const rounded = Number.isInteger(value) && Math.abs(value) < 1e7 ? value : Number(value.toPrecision(4));
  return rounded !== 0 && (Math.abs(rounded) < 1e-3 || Math.abs(rounded) >= 1e7)
    ? rounded.toExponential()
    : String(rounded);
}

function rangeOf(values: readonly number[]): [number, number] {
  return values.reduce<[number, number]>(
    ([low, high], value) => [Math.min(low, value), Math.max(high, value)],
    [Infinity, -Infinity],
  );
}

/** One chart for each metric, with a line for each run that has it. */
export function charts(runs: readonly Series[]): Html {
  const lines = runs.flatMap(({ label, curves }, index) =>
    curves.map((curve) => ({ ...curve, label, colour: colourAt(index) })),
  );
  const figures = [...groupBy(lines, ({ name }) => name)].map(([name, own]) => {
    const all = own.flatMap(({ points }) => points);
    const [first, last] = rangeOf(all.map(([x]) => x));
    const [low, high] = rangeOf(all.map(([, y]) => y));
    const { left, top, width, height } = PLOT;
    const share = (value: number, from: number, to: number): number =>
      from === to ? 0.5 : (value - from) / (to - from);
    const place = ([x, y]: readonly [number, number]): string =>
      `${(left + width * share(x, first, last)).toFixed(1)},${(top + height * (1 - share(y, low, high))).toFixed(1)}`;
    const drawn = own.map(({ points, colour, label }) => {
      // A line of no length still has its round ends.
      const path = [...points, ...points.slice(-1)].map(place).join(" ");
      return markup`<polyline points="${path}" stroke="${colour}" stroke-width="${points.length > 1 ? 1.5 : 6}"><title>${label}</title></polyline>`;
    });
    const final = runs.length === 1 ? all.at(-1)?.[1] : undefined;
    const right = left + width;
    const below = top + height + 16;
    return markup`<figure><figcaption>${name} <span class="faint">${final !== undefined && `ends at ${numberText(final)}`}</span></figcaption>
<svg role="img" aria-label="${name}" viewBox="0 0 ${right + 4} ${below + 4}"><rect x="${left}" y="${top}" width="${width}" height="${height}"/>${drawn}
<g class="faint" text-anchor="end"><text x="${left - 6}" y="${top + 8}">${numberText(high)}</text><text x="${left - 6}" y="${top + height}">${numberText(low)}</text>
<text x="${left}" y="${below}" text-anchor="start">${numberText(first)}</text><text x="${left + width / 2}" y="${below}" text-anchor="middle">${own[0]?.axis}</text><text x="${right}" y="${below}">${numberText(last)}</text></g></svg></figure>`;
  });
  return markup`<div class="charts">${figures}</div>`;
}
