import { setTimeout as sleep } from "node:timers/promises";
import { sizeText, timeText } from "../../config/amounts";
import { logInAtTerminal } from "../../host/connections";
import { siteOf, type Site } from "../../host/site";
import { loginsToAsk, viewGpus, viewPartitions } from "../../operations/gpus";
import type { StackOptions } from "../../operations/stack/target";
import { assertInstalled, needsOfSites } from "../../run/reconcile/tools";
import { printJson, table } from "../render/table";

export interface GpuOptions extends StackOptions {
  readonly hosts?: readonly string[];
  readonly slurm?: string;
  readonly json?: boolean;
  readonly watch?: boolean;
}

const WATCH_PAUSE = { hosts: 2000, cluster: 60_000 };

async function lookAtCluster(site: Site): Promise<{ seen: object; text: string }> {
  const partitions = await viewPartitions(site);
  const rows = partitions.map(
    ({ partition, is_default, model, nodes, gpus_per_node, gpus, free_gpus, time_limit_seconds: limit }) => [
      `${partition}${is_default ? " (default)" : ""}`,
      model,
      nodes,
      gpus_per_node,
      gpus,
      free_gpus,
      limit === null ? null : timeText(limit),
    ],
  );
  return { seen: { partitions }, text: table(["PARTITION", "MODEL", "NODES", "EACH", "GPUS", "FREE", "LIMIT"], rows) };
}

async function lookAtHosts(sites: readonly Site[]): Promise<{ seen: object; text: string }> {
  const seen = await viewGpus(sites);
  return { seen, text: asText(seen) };
}

function asText({ hosts, queue }: Awaited<ReturnType<typeof viewGpus>>): string {
  const size = (bytes: number | null): string | null => (bytes === null ? null : sizeText(bytes));
  const rows = hosts.flatMap(({ host, state, problem, gpus }) => [
    ...gpus.map(({ index, model, memory_bytes, used_bytes, busy_percent, holders, outside }) => {
      const stacks = holders.map(
        ({ user, stack, age_seconds }) => `${user}, stack ${stack}, for ${timeText(age_seconds)}`,
      );
      const holder = stacks.join("; ") || (outside ? `outside muster: ${outside}` : "free");
      return [
        host,
        index,
        model,
        size(memory_bytes),
        size(used_bytes),
        busy_percent === null ? null : `${busy_percent}%`,
        holder,
      ];
    }),
    ...(gpus.length > 0 && !problem
      ? []
      : [[host, ...Array<null>(5).fill(null), state === "unreachable" ? "does not answer" : (problem ?? "no GPUs")]]),
  ]);
  const waiting = queue.map(({ stack, user, gpus, hosts: where, age_seconds }, index) => [
    index + 1,
    user,
    stack,
    gpus,
    where.join(","),
    timeText(age_seconds),
  ]);
  return [
    table(["HOST", "GPU", "MODEL", "MEMORY", "USED", "BUSY", "HOLDER"], rows),
    waiting.length > 0 ? table(["QUEUE", "USER", "STACK", "GPUS", "HOSTS", "WAITED"], waiting) : "Nobody is waiting.",
  ].join("\n\n");
}

/** Of the file's own hosts, or with none, of those in the options. It needs no stack, and leaves nothing on a host. */
export async function gpus(file: string | undefined, options: GpuOptions): Promise<void> {
  const { logins, isCluster } = loginsToAsk(file, options);
  const sites = logins.map(([host, login]) => siteOf({ name: "gpus", id: "gpus" }, host, login, "~"));
  assertInstalled(needsOfSites(sites, false));
  await logInAtTerminal(sites);
  for (;;) {
    const { seen, text } = await (isCluster && sites[0] ? lookAtCluster(sites[0]) : lookAtHosts(sites));
    if (options.watch && !options.json) console.clear();
    if (!options.json) console.log(text);
    else if (options.watch) console.log(JSON.stringify(seen));
    else printJson(seen);
    if (!options.watch) return;
    await sleep(WATCH_PAUSE[isCluster ? "cluster" : "hosts"]);
  }
}
