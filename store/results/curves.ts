// A run's curves, from the files that training scripts write anyway.
import * as fs from "node:fs";
import * as path from "node:path";
import { createInterface } from "node:readline";
import { pipeline } from "node:stream";
import { groupBy } from "../../plan/collections";
import { scalarsIn } from "./tensorboard";

const MOST_CURVES = 200;
const MOST_POINTS = 1000;
const MOST_BYTES = 1 << 28;
const DEEPEST = 8;
const AXES = ["step", "global_step", "_step", "iteration", "iter", "epoch"];

export interface Curve {
  readonly name: string;
  /** The name of what it is drawn against. */
  readonly axis: string;
  readonly points: readonly (readonly [number, number])[];
  /** It may be NaN or infinite, which no point is. */
  readonly last: number;
}

/** Keeps every nth point, with n doubled whenever there are too many, and the last one. */
class Thinned {
  private kept: [number, number][] = [];
  private last?: [number, number];
  private count = 0;
  private stride = 1;
  lastValue = NaN;
  /** The next point is the first of another file. */
  isResumed = false;

  constructor(readonly axis: string) {}

  /** As another fold does, or a later validation, and a run that resumes does not. */
  beginsAnewAt(at: number): boolean {
    return this.isResumed && at <= (this.kept[0]?.[0] ?? NaN);
  }

  add(point: [number, number]): void {
    this.lastValue = point[1];
    if (!point.every(Number.isFinite)) return;
    // A run that resumes logs the steps since its checkpoint once more.
    if (this.last && point[0] < this.last[0] && this.isResumed) this.kept = this.kept.filter(([at]) => at < point[0]);
    this.isResumed = false;
    if (this.count++ % this.stride === 0) this.kept.push(point);
    this.last = point;
    if (this.kept.length < MOST_POINTS) return;
    this.kept = this.kept.filter((_, index) => index % 2 === 0);
    this.stride *= 2;
  }

  get points(): [number, number][] {
    return this.last && this.last !== this.kept.at(-1) ? [...this.kept, this.last] : this.kept;
  }
}

function numbersIn(value: unknown, name = "", depth = 0): [string, number][] {
  if (typeof value === "number") return name ? [[name, value]] : [];
  if (value === NOT_A_NUMBER) return [[name, NaN]];
  if (typeof value !== "object" || !value || Array.isArray(value) || depth === DEEPEST) return [];
  return Object.entries(value).flatMap(([key, inner]) => numbersIn(inner, name ? `${name}.${key}` : key, depth + 1));
}

const NOT_A_NUMBER = "(not finite)";

/** Python writes NaN and Infinity, which JSON lacks, and the text may be half written. */
function parsed(text: string): unknown {
  try {
    return JSON.parse(
      text
        .trim()
        .replace(/"(?:[^"\\]|\\.)*"|NaN|-?Infinity/g, (word) => (word.startsWith('"') ? word : `"${NOT_A_NUMBER}"`)),
    );
  } catch {
    return undefined;
  }
}

/** The numbers that were logged together, by name. One in an inner object is named as in `eval.loss`. */
type Row = readonly (readonly [string, number])[];
type Reader = (file: string) => AsyncIterable<Row> | Iterable<Row>;

async function* jsonLinesIn(file: string): AsyncIterable<Row> {
  for await (const text of createInterface(fs.createReadStream(file, { end: MOST_BYTES })))
    yield numbersIn(parsed(text));
}

async function* tableIn(file: string): AsyncIterable<Row> {
  const { parse } = await import("csv-parse");
  const options = { bom: true, columns: true, trim: true, skip_records_with_error: true } as const;
  const parser = pipeline(fs.createReadStream(file, { end: MOST_BYTES }), parse(options), () => undefined);
  for await (const record of parser as AsyncIterable<Record<string, string>>)
    yield Object.entries(record).flatMap(([name, text]) =>
      /^[+-]?(nan|inf|[\d.]+(e[+-]?\d+)?)$/i.test(text) ? [[name, Number(text)] as const] : [],
    );
}

function trainersHistoryIn(file: string): Row[] {
  const state = fs.statSync(file).size > MOST_BYTES ? undefined : parsed(fs.readFileSync(file, "utf8"));
  const history = (state as { log_history?: unknown } | undefined)?.log_history;
  return Array.isArray(history) ? history.map((entry) => numbersIn(entry)) : [];
}

async function curvesOf(read: Reader, files: readonly string[]): Promise<Curve[]> {
  const curves = new Map<string, Thinned>();
  const earlier = new Map<string, number>();
  let line = 0;
  for (const file of files) {
    for (const curve of curves.values()) curve.isResumed = true;
    for await (const row of read(file)) {
      const numbers = new Map([["line", ++line], ...row]);
      for (const [name, value] of numbers) {
        if (name === "line" || AXES.includes(name)) continue;
        const known = curves.get(name);
        const isAnew = known?.beginsAnewAt(numbers.get(known.axis) ?? NaN) === true;
        if (known && isAnew && curves.size < MOST_CURVES) {
          earlier.set(name, (earlier.get(name) ?? 0) + 1);
          curves.set(`${name} (earlier ${String(earlier.get(name))})`, known);
        }
        if (isAnew || (!known && curves.size < MOST_CURVES))
          curves.set(name, new Thinned(AXES.find((axis) => numbers.has(axis)) ?? "line"));
        const curve = curves.get(name);
        curve?.add([numbers.get(curve.axis) ?? NaN, value]);
      }
    }
  }
  return [...curves].map(([name, { axis, points, lastValue }]) => ({ name, axis, points, last: lastValue }));
}

/** Where two kinds of file have a curve of one name, it is the first kind's. */
const KINDS = [
  { pattern: "metrics.jsonl", read: jsonLinesIn },
  { pattern: "metrics.csv", read: tableIn },
  { pattern: "*tfevents*", read: scalarsIn },
  { pattern: "trainer_state.json", read: trainersHistoryIn, hasWholeHistory: true },
];

export const CURVE_PATTERNS = KINDS.map(({ pattern }) => `**/${pattern}`);

/** Each time that a run starts again, Lightning begins a folder such as version_1, and others one with the time in its name. */
const seriesOf = (file: string): string =>
  path
    .dirname(file)
    .replace(/\/version_\d+(?=\/|$)|(\d{4}-?\d\d-?\d\d|[A-Z][a-z]{2}\d\d)[-_/T]\d\d[-:_]?\d\d[-:_]?\d\d/g, "");

/** The name that Trainer gives the same curve in TensorBoard's files. */
const asInEvents = (name: string): string =>
  name.replace(/^(?:(eval|test)_)?/, (_, kind = "train") => `${String(kind)}/`);

/** `files` are one worker's, in the order in which they were last written. */
export async function curvesIn(files: readonly string[]): Promise<Curve[]> {
  const curves = new Map<string, Curve>();
  for (const { pattern, read, hasWholeHistory } of KINDS) {
    const own = files.filter((file) =>
      pattern.startsWith("*") ? path.basename(file).includes(pattern.slice(1, -1)) : path.basename(file) === pattern,
    );
    const found: (Curve & { series: string })[] = [];
    for (const [series, parts] of groupBy(hasWholeHistory ? own.slice(-1) : own, seriesOf))
      found.push(...(await curvesOf(read, parts)).map((curve) => ({ ...curve, series })));
    for (const [name, alike] of groupBy(found, (curve) => curve.name)) {
      const shared = commonFolder(alike.map(({ series }) => series));
      const isKnown = curves.has(name) || (hasWholeHistory && curves.has(asInEvents(name)));
      // Keras, for one, logs a loss in train/ and another in validation/.
      for (const { series, ...curve } of isKnown ? [] : alike) {
        const full = path.join(path.relative(shared, series), name);
        curves.set(full, { ...curve, name: alike.length > 1 ? full : name });
      }
    }
  }
  return [...curves.values()];
}

function commonFolder([first = "", ...others]: readonly string[]): string {
  let folder = first;
  while (folder !== path.dirname(folder) && others.some((other) => !`${other}/`.startsWith(`${folder}/`)))
    folder = path.dirname(folder);
  return folder;
}

const INTERESTS = [
  [/ \(earlier \d+\)$/, 4],
  [/loss/i, 0],
  [/acc|score|reward|f1|perplexity|ppl|bleu|error/i, 1],
  [/^(hp_metric|lr\b.*)$|learning_rate|runtime|per_second|flos|time/i, 3],
] as const;

/** Losses first, and then the other measures of quality. */
export function byInterest(a: string, b: string): number {
  const rankOf = (name: string): number => INTERESTS.find(([pattern]) => pattern.test(name))?.[1] ?? 2;
  return rankOf(a) - rankOf(b);
}
