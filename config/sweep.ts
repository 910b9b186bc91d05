import { z } from "zod";
import { placeOf, textsIn, type MapNode, type Path } from "./document";
import { insideTree } from "./job";
import { LIMITS } from "./limits";
import { InputError, problemAt } from "./problems";
import { formatPath, Reader } from "./reader";
import { integer, text } from "./values";
import { namesIn, Variables, withoutDefault, type Values } from "./variables";

export const sweepSchema = z.object({
  grid: z.map(z.string(), z.array(text)),
  concurrency: integer(1, 1000).default(1),
  metrics: insideTree.optional(),
});

export interface Sweep {
  /** Every combination of the grid's values. The last name changes fastest. */
  readonly points: readonly Readonly<Record<string, string>>[];
  readonly concurrency: number;
  readonly metrics?: string;
}

/** @throws InputError unless the document has a sound `sweep` block. */
export function readSweep(root: MapNode, values: Values): Sweep {
  const refuse = (path: Path, message: string, fix: string): never => {
    throw new InputError([problemAt(placeOf(root, path), `${formatPath(path)} ${message}`, fix)]);
  };
  const EXAMPLE = "write sweep: {grid: {LR: [0.1, 0.01]}}, and use ${LR} in args or env";
  const block = root.entries.get("sweep") ?? refuse(["sweep"], "is missing", EXAMPLE);
  const reader = new Reader(new Variables(values));
  const read = reader.read(z.object({ sweep: sweepSchema }), { ...root, entries: new Map([["sweep", block]]) });
  if (reader.errors.length > 0) throw new InputError(reader.errors);

  const { grid, ...options } = read.sweep as z.output<typeof sweepSchema>;
  if (grid.size === 0) refuse(["sweep", "grid"], "is empty", EXAMPLE);
  const rest = new Map([...root.entries].filter(([key]) => key !== "sweep"));
  const used = namesIn(textsIn({ ...root, entries: rest })).map(withoutDefault);
  let points: Record<string, string>[] = [{}];
  for (const [name, choices] of grid) {
    const path = ["sweep", "grid", name];
    if (choices.length === 0) refuse(path, "lists no value", "list at least one");
    if (!/^[A-Za-z_]\w*$/.test(name)) refuse(path, "is not a variable's name", 'use letters, digits and "_"');
    if (!used.includes(name)) refuse(path, "is used nowhere in the file", `write \${${name}} in args or env`);
    if (points.length * choices.length > LIMITS.sweepPoints)
      refuse(path, `takes the grid past the limit of ${LIMITS.sweepPoints} points`, "list fewer values");
    points = points.flatMap((point) => [...new Set(choices)].map((value) => ({ ...point, [name]: value })));
  }
  return { points, ...options };
}
