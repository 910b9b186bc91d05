import { workFolder, type Site, type StackIdentity } from "../../host/site";
import { runFolder } from "../../store/results/results";
import type { RunRecord } from "../../store/schema";
import { collectOutputs, type Order } from "./collect";

/** Copies back whatever has not been yet. The result has a line for each host that it failed on. */
export async function collect(
  stack: StackIdentity,
  results: string,
  run: RunRecord,
  sites: readonly Site[],
  options: Pick<Order, "tell" | "collectRules"> = {},
): Promise<string[]> {
  const hosts = new Set(run.members.map(({ host }) => host));
  const { failures } = await collectOutputs({
    work: workFolder(stack),
    results: runFolder(results, ""),
    sites: sites.filter(({ name }) => hosts.has(name)),
    run: run.id,
    ...options,
  });
  return failures.map(({ message }) => message);
}
