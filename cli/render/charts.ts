import { groupBy, range } from "../../plan/collections";
import { byInterest, type Curve } from "../../store/results/curves";
import { markup, type Html } from "./html";

/** The curves of one run. */
export interface Series {
  readonly label: string;
  readonly curves: readonly Curve[];
}

/** The side of the square that the lines are drawn in. The page stretches it, and sets the labels in its own type. */
const SIDE = 1000;
const MOST_CHARTS = 48;
/** Each strip of a chart shows its values under the pointer, which takes no script. */
const STRIPS = 40;

/** Hues a golden angle apart stay distinct. */
export function colourAt(index: number): string {
  return `hsl(${(215 + index * 137.5) % 360} 62% 48%)`;
}

export function numberText(value: number): string {
  if (!Number.isFinite(value)) return String(value);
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

type Line = Curve & { readonly label: string; readonly colour: string };

interface Scale {
  /** From 0 to 1. */
  readonly share: (value: number) => number;
  readonly ticks: readonly number[];
}

function linearScale([low, high]: readonly [number, number], count: number): Scale {
  if (!(high > low)) return { share: () => 0.5, ticks: Number.isFinite(low) ? [low] : [] };
  const unit = 10 ** Math.floor(Math.log10((high - low) / count));
  const step = unit * ([1, 2, 5].find((factor) => (high - low) / (unit * factor) <= count) ?? 10);
  const first = Math.ceil(low / step);
  const ticks = range(Math.min(count + 1, Math.floor(high / step) - first + 1), first).map((each) =>
    Number((each * step).toPrecision(12)),
  );
  return { share: (value) => (value - low) / (high - low), ticks };
}

function logScale([low, high]: readonly [number, number]): Scale {
  const { share, ticks: powers } = linearScale([Math.log10(low), Math.log10(high)], 6);
  const decades = range(4, Math.floor(Math.log10(low))).flatMap((power) =>
    [1, 2, 5].map((factor) => factor * 10 ** power),
  );
  const ticks =
    high / low > 1000
      ? powers.filter(Number.isInteger).map((power) => 10 ** power)
      : high / low > 8
        ? decades.filter((tick) => tick >= low && tick <= high)
        : linearScale([low, high], 6).ticks;
  return { share: (value) => share(Math.log10(value)), ticks };
}

const percent = (share: number): string => `${(100 * share).toFixed(2)}%`;

/** On a log scale, a value that is not positive has no place. */
function plot(kind: "linear" | "log", lines: readonly Line[], across: Scale): Html {
  const shown = lines.map((line) => ({ ...line, points: line.points.filter(([, y]) => kind === "linear" || y > 0) }));
  const extent = rangeOf(shown.flatMap(({ points }) => points.map(([, y]) => y)));
  const up = kind === "linear" ? linearScale(extent, 6) : logScale(extent);
  const place = ([x, y]: readonly [number, number]): string =>
    `${Math.round(SIDE * across.share(x))},${Math.round(SIDE * (1 - up.share(y)))}`;
  const drawn = shown.map(({ points, colour }) => {
    // A line of no length still has its round ends.
    const path = [...points, ...points.slice(-1)].map(place).join(" ");
    return markup`<polyline points="${path}" stroke="${colour}" stroke-width="${points.length > 1 ? 1.8 : 7}"/>`;
  });
  const ticks = up.ticks.map(
    (tick) => markup`<span class="tick" style="bottom:${percent(up.share(tick))}"><b>${numberText(tick)}</b></span>`,
  );
  return markup`<div class="${kind}">${ticks}<svg viewBox="0 0 ${SIDE} ${SIDE}" preserveAspectRatio="none">${drawn}</svg></div>`;
}

/** Each shows the point of each line that is nearest to its middle, if that line reaches so far. */
function strips(lines: readonly Line[], across: Scale, axis: string): Html[] {
  const most = Math.max(...lines.map(({ points }) => points.length));
  const count = Math.max(2, Math.min(STRIPS, most));
  return range(count).map((index) => {
    const middle = index / (count - 1);
    const distance = ([x]: readonly [number, number]): number => Math.abs(across.share(x) - middle);
    const rows = lines.flatMap(({ points, label, colour }) => {
      const nearest = points.reduce<readonly [number, number] | undefined>(
        (best, each) => (best && distance(best) <= distance(each) ? best : each),
        undefined,
      );
      const [first, last] = rangeOf(points.map(([x]) => across.share(x)));
      const isWithin = nearest && ((middle >= first && middle <= last) || distance(nearest) <= 0.5 / (count - 1));
      return isWithin ? { x: nearest[0], y: nearest[1], label, colour } : [];
    });
    const text = rows
      .sort((a, b) => b.y - a.y)
      .map(
        ({ x, y, label, colour }) =>
          markup`<li><i style="background:${colour}"></i><b>${numberText(y)}</b> ${label} <em>${axis} ${numberText(x)}</em></li>`,
      );
    const from = Math.max(0, (index - 0.5) / (count - 1));
    const to = Math.min(1, (index + 0.5) / (count - 1));
    const side = middle < 0.5 ? "early" : "late";
    return markup`<div class="strip ${side}" tabindex="-1" style="left:${percent(from)};width:${percent(to - from)};--middle:${percent((middle - from) / (to - from))}"></div>${rows.length > 0 && markup`<ul class="values ${side}">${text}</ul>`}`;
  });
}

function chart(name: string, lines: readonly Line[]): Html {
  const axis = lines[0]?.axis ?? "";
  const across = linearScale(rangeOf(lines.flatMap(({ points }) => points.map(([x]) => x))), 5);
  const [only] = lines.length === 1 ? lines : [];
  const ticks = across.ticks.map(
    (tick) => markup`<span class="step" style="left:${percent(across.share(tick))}">${numberText(tick)}</span>`,
  );
  const hasLog = lines.some(({ points }) => points.some(([, y]) => y > 0));
  return markup`<figure><figcaption><span><b>${name}</b> <span class="faint">by ${axis}${only && `, ends at ${numberText(only.last)}`}</span></span>
${hasLog && markup`<label><input type="checkbox"> log scale</label>`}</figcaption>
<div class="plot" role="img" aria-label="${name}">${plot("linear", lines, across)}${hasLog && plot("log", lines, across)}${ticks}${strips(lines, across, axis)}</div></figure>`;
}

/** One chart for each metric, with a line for each run that has it against the same thing. */
export function charts(runs: readonly Series[]): Html {
  const lines = runs.flatMap(({ label, curves }, index) =>
    curves.map((curve) => ({ ...curve, label, colour: colourAt(index) })),
  );
  const groups = [...groupBy(lines, ({ name, axis }) => `${name} ${axis}`).values()].sort(([a], [b]) =>
    byInterest(a?.name ?? "", b?.name ?? ""),
  );
  if (groups.length === 0)
    return markup`<p class="faint">The results have no TensorBoard file, no metrics.csv, no trainer_state.json and no metrics.jsonl.</p>`;
  const legend = runs.flatMap(({ label, curves }, index) =>
    runs.length > 1 && curves.length > 0 ? markup`<li><i style="background:${colourAt(index)}"></i>${label}</li>` : [],
  );
  return markup`${legend.length > 0 && markup`<ul class="legend">${legend}</ul>`}
<div class="charts">${groups.slice(0, MOST_CHARTS).map((own) => chart(own[0]?.name ?? "", own))}</div>
${groups.length > MOST_CHARTS && markup`<p class="faint">These are the first ${MOST_CHARTS} of ${groups.length}.</p>`}`;
}
