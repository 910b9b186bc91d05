import { InputError } from "../../config/problems";
import { isHere } from "../../host/site";
import { freePort, holdForwards } from "../../operations/ports";
import { recallStack, type StackOptions } from "../../operations/stack/target";
import { siteAt } from "./enter";

export interface ForwardOptions extends StackOptions {
  /** The ports here, in the order of those that are forwarded. */
  readonly port?: readonly number[];
}

/** Reads each `[WHERE:]PORT`, and finds it a port of this machine: the same one, if that is free. */
export async function portsFor(
  typed: readonly string[],
  { port: wanted = [] }: ForwardOptions,
): Promise<{ on?: string; port: number; local: number }[]> {
  if (typed.length === 0) throw new InputError("Give a port, as in: muster forward 6006");
  if (wanted.length > typed.length || new Set(wanted).size < wanted.length)
    throw new InputError("Give --port at most once for each forwarded port, with a different number each time.");
  const ports: Awaited<ReturnType<typeof portsFor>> = [];
  for (const [index, word] of typed.entries()) {
    const [, on, digits] = /^(?:(.+):)?(\d+)$/.exec(word) ?? [];
    const port = Number(digits);
    if (!(port >= 1 && port <= 65_535))
      throw new InputError(
        `${JSON.stringify(word)} is not [WHERE:]PORT. Write it as 6006, gpu2:6006 or trainer:1:6006.`,
      );
    const isTaken = [...wanted, ...ports.map(({ local }) => local)].includes(port);
    ports.push({ on, port, local: await freePort(wanted[index], isTaken ? 0 : port) });
  }
  return ports;
}

export async function forward(file: string, typed: readonly string[], options: ForwardOptions): Promise<void> {
  const ports = await portsFor(typed, options);
  const recalled = await recallStack(file, options);
  const forwards = ports.map(({ on, port, local }) => {
    const site = siteAt(recalled, on);
    return { site, local, port, address: `localhost:${port}`, what: `Port ${port} of ${site.name}` };
  });
  // Under --via, the machine that has asked for a port expects it to be served.
  const isThere = ({ site, port }: (typeof forwards)[number], index: number): boolean =>
    isHere(site) && (options.port?.[index] ?? port) === port;
  for (const { what, port } of forwards.filter(isThere)) console.log(`${what} is at http://127.0.0.1:${port}`);
  await holdForwards(forwards.filter((each, index) => !isThere(each, index)));
}
