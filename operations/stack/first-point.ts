import { existsSync } from "node:fs";
import { textsIn } from "../../config/document";
import { readMerged } from "../../config/overlay";
import { readSweep } from "../../config/sweep";
import { namesIn, type Values } from "../../config/variables";
import { say } from "../../host/narration";
import { valuesOf, type Variations } from "./variations";

/** For a command that only looks at a file. In a sweep's, each variable of the grid that has no value gets its first. */
export function atFirstPoint<Options extends Variations>(file: string, options: Options, known: Values): Options {
  const root = existsSync(file) ? readMerged(file, process.env.FDL_ENV).root : undefined;
  if (!root?.entries.has("sweep")) return options;
  const values = { ...known, ...valuesOf(file, options) };
  const lacking = namesIn(textsIn(root)).filter((name) => values[name] === undefined);
  if (lacking.length === 0) return options;
  const point = { ...readSweep(root, values).points[0], SWEEP_POINT: "0" };
  const set = Object.entries(point).flatMap(([name, value]) => (lacking.includes(name) ? `${name}=${value}` : []));
  if (set.length === 0) return options;
  say(`This is the sweep's first point, with ${set.join(" ")}. --set chooses another, and muster sweep runs them all.`);
  return { ...options, set: [...(options.set ?? []), ...set] };
}
