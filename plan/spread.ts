// `--gpus N`: so many GPUs in all, on as few hosts as will do.
import { lookUp } from "./collections";

/** By host, in the order of preference. */
export type GpusByHost = ReadonlyMap<string, readonly number[]>;

/** The first host that has them all, or else those that have the most. Undefined if there are too few. */
export function spread(count: number, offered: GpusByHost): GpusByHost | undefined {
  const taken = new Map<string, readonly number[]>();
  for (let needed = count; needed > 0;) {
    const left = [...offered].filter(([host, gpus]) => !taken.has(host) && gpus.length > 0);
    const best = left.find(([, gpus]) => gpus.length >= needed) ?? left.sort((a, b) => b[1].length - a[1].length)[0];
    if (!best) return undefined;
    const [host, gpus] = best;
    taken.set(host, gpus.slice(0, needed));
    needed -= gpus.length;
  }
  return new Map([...offered.keys()].flatMap((host) => (taken.has(host) ? [[host, lookUp(taken, host)]] : [])));
}
