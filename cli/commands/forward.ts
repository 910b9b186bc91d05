import { isHere } from "../../host/site";
import { placeAt } from "../../operations/places";
import { holdForwards, portsFor, type ForwardOptions } from "../../operations/ports";
import { recallStack } from "../../operations/stack/target";
import { isInJob } from "../../plan/slurm";

export async function forward(file: string, typed: readonly string[], options: ForwardOptions): Promise<void> {
  const ports = await portsFor(typed, options);
  const recalled = await recallStack(file, options);
  const forwards = ports.map(({ on, port, local }) => {
    const { site, settings } = placeAt(recalled, on);
    const { run } = recalled.memory;
    return {
      site,
      inJob: run && isInJob(run) ? { ...settings, relay_port: port } : undefined,
      local,
      port,
      address: `localhost:${port}`,
      what: `Port ${port} of ${site.name}`,
    };
  });
  // Under --via, the machine that has asked for a port expects it to be served.
  const isThere = ({ site, port, inJob }: (typeof forwards)[number], index: number): boolean =>
    isHere(site) && !inJob && (options.port?.[index] ?? port) === port;
  for (const { what, port } of forwards.filter(isThere)) console.log(`${what} is at http://127.0.0.1:${port}`);
  await holdForwards(forwards.filter((each, index) => !isThere(each, index)));
}
