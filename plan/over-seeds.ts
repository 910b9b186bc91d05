// A grid's results, with the points that differ only in their seed taken together.
import { groupBy } from "./collections";

export interface GridResult {
  readonly values: Readonly<Record<string, string>>;
  readonly metrics: Readonly<Record<string, number>>;
}

export interface Spread {
  readonly mean: number;
  /** The sample's standard deviation, which one value does not have. */
  readonly deviation?: number;
  readonly count: number;
}

export interface Setting {
  /** Less the seed. */
  readonly values: Readonly<Record<string, string>>;
  readonly count: number;
  readonly metrics: ReadonlyMap<string, Spread>;
}

const isSeed = (name: string): boolean => /(^|[^a-z])seed($|[^a-z])/i.test(name);

function spreadOf(values: readonly number[]): Spread {
  const count = values.length;
  const mean = values.reduce((sum, value) => sum + value, 0) / count;
  const squares = values.reduce((sum, value) => sum + (value - mean) ** 2, 0);
  return { mean, count, deviation: count > 1 ? Math.sqrt(squares / (count - 1)) : undefined };
}

/** Empty for a grid that has no seed. A NaN makes its mean one, since leaving it out would flatter the setting. */
export function overSeeds(points: readonly GridResult[]): Setting[] {
  const seeded = points.filter(({ values }) => Object.keys(values).some(isSeed));
  const rest = ({ values }: GridResult): [string, string][] => Object.entries(values).filter(([name]) => !isSeed(name));
  return [...groupBy(seeded, (point) => JSON.stringify(rest(point)))].map(([key, alike]) => {
    const byName = groupBy(
      alike.flatMap(({ metrics }) => Object.entries(metrics)),
      ([name]) => name,
    );
    const metrics = [...byName].map(([name, pairs]) => [name, spreadOf(pairs.map(([, value]) => value))] as const);
    return {
      values: Object.fromEntries(JSON.parse(key) as [string, string][]),
      count: alike.length,
      metrics: new Map(metrics),
    };
  });
}
