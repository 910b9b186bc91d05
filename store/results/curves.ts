import { createReadStream } from "node:fs";
import { createInterface } from "node:readline";

export const CURVES_FILE = "metrics.jsonl";

const MOST_CURVES = 24;
const MOST_POINTS = 1000;
const MOST_BYTES = 1 << 28;
const DEEPEST = 8;
const AXES = ["step", "global_step", "_step", "iteration", "iter", "epoch"];

export interface Curve {
  readonly name: string;
  /** The name of what it is drawn against. */
  readonly axis: string;
  readonly points: readonly (readonly [number, number])[];
}

/** Keeps every nth point, with n doubled whenever there are too many, and the last one. */
class Thinned {
  private kept: [number, number][] = [];
  private last?: [number, number];
  private count = 0;
  private stride = 1;

  constructor(readonly axis: string) {}

  add(point: [number, number]): void {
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
  if (typeof value === "number") return name && Number.isFinite(value) ? [[name, value]] : [];
  if (typeof value !== "object" || !value || Array.isArray(value) || depth === DEEPEST) return [];
  return Object.entries(value).flatMap(([key, inner]) => numbersIn(inner, name ? `${name}.${key}` : key, depth + 1));
}

/** Python writes NaN and Infinity, which JSON lacks, and the last line may be half written. */
function parsed(line: string): unknown {
  try {
    return JSON.parse(line.trim().replace(/(?<=[:,[]\s?)(NaN|-?Infinity)(?=\s*[,}\]])/g, "null"));
  } catch {
    return undefined;
  }
}

/** A curve for each number in a file of one JSON object a line. One in an inner object is named as in `eval.loss`. */
export async function readCurves(file: string): Promise<Curve[]> {
  const curves = new Map<string, Thinned>();
  let line = 0;
  for await (const text of createInterface(createReadStream(file, { end: MOST_BYTES }))) {
    const numbers = new Map([["line", ++line], ...numbersIn(parsed(text))]);
    for (const [name, value] of numbers) {
      if (name === "line" || AXES.includes(name)) continue;
      if (!curves.has(name) && curves.size < MOST_CURVES)
        curves.set(name, new Thinned(AXES.find((axis) => numbers.has(axis)) ?? "line"));
      const curve = curves.get(name);
      const at = curve && numbers.get(curve.axis);
      if (at !== undefined) curve?.add([at, value]);
    }
  }
  return [...curves].map(([name, { axis, points }]) => ({ name, axis, points }));
}
