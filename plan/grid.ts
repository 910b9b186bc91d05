// `--grid NAME=A,B`, and the {NAME} that stands for each value.
import { LIMITS } from "../config/limits";
import { InputError } from "../config/problems";

export type GridPoint = Readonly<Record<string, string>>;

/** A comma inside brackets is part of its value, as in layers=[2,2],[4,4]. */
function valuesIn(list: string): string[] {
  let depth = 0;
  const marked = list.replace(/[[({\])},]/g, (sign) => {
    depth += "[({".includes(sign) ? 1 : sign === "," ? 0 : -1;
    return sign === "," && depth <= 0 ? "\0" : sign;
  });
  return marked.split("\0").map((value) => value.trim());
}

/** `texts` are what the values are put into. */
export function axesOf(typed: readonly string[], texts: readonly string[]): Map<string, string[]> {
  const axes = new Map<string, string[]>();
  for (const each of typed) {
    const [, name, list = ""] = /^([A-Za-z_][\w.-]*)=(.*)$/s.exec(each) ?? [];
    const values = valuesIn(list);
    if (name === undefined || values.includes(""))
      throw new InputError(
        `--grid cannot be ${JSON.stringify(each)}: write a name and its values, as in --grid lr=1e-3,3e-4`,
      );
    if (axes.has(name))
      throw new InputError(`--grid names ${name} twice. Give all its values at once, separated by commas.`);
    const twice = values.find((value, index) => values.indexOf(value) !== index);
    if (twice !== undefined) throw new InputError(`--grid has the value ${twice} of ${name} twice.`);
    if (!texts.some((text) => atPoint(text, { [name]: "" }) !== text))
      throw new InputError(
        `--grid gives ${name}, and the command has no {${name}}, so its points would all be the same. Write {${name}} where the value should go.`,
      );
    axes.set(name, values);
  }
  const count = [...axes.values()].reduce((product, { length }) => product * length, 1);
  if (count > LIMITS.sweepPoints)
    throw new InputError(`This grid has ${count} points, and the limit is ${LIMITS.sweepPoints}.`);
  // A slip in a name would otherwise reach the program as it stands.
  const stray =
    axes.size > 0
      ? texts
          .map((text) => /^(?:[\w.+-]+=)?\{([A-Za-z_][\w.-]*)\}$/.exec(text)?.[1])
          .find((name) => name && !axes.has(name))
      : undefined;
  if (stray) throw new InputError(`The command has {${stray}}, and no --grid gives ${stray}.`);
  return axes;
}

/** The last name varies fastest. With no axis there is one point. */
export function gridPointsOf(axes: ReadonlyMap<string, readonly string[]>): GridPoint[] {
  return [...axes].reduce<GridPoint[]>(
    (points, [name, values]) => points.flatMap((point) => values.map((value) => ({ ...point, [name]: value }))),
    [{}],
  );
}

/** Braces around anything else stay as they are, and so does a shell's ${NAME}. */
export function atPoint(text: string, point: GridPoint): string {
  return text.replace(/(?<!\$)\{([\w.-]+)\}/g, (typed, name: string) =>
    Object.hasOwn(point, name) ? String(point[name]) : typed,
  );
}
