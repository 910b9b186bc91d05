import { setTimeout as sleep } from "node:timers/promises";
import { sizeText, timeText } from "../../config/amounts";
import type { Login } from "../../config/model";
import { assertInstalled, needsOfSites } from "../../controller/checks/tools";
import { call, inParallel, type Reply } from "../../host/call";
import { siteOf, type Site } from "../../host/site";
import { groupBy } from "../../plan/collections";
import { DRIVER_SECONDS } from "../../plan/devices";
import { describeOutsider, usesOf, type GpuUse } from "../../plan/gpu-use";
import { driverFault } from "../../plan/gpus";
import { inOrder, ticketsIn } from "../../plan/tickets";
import { atFirstPoint } from "../first-point";
import { chooseStack } from "../pulumi/stacks";
import { printJson, table } from "../render/table";
import { hostsOf } from "../run-file";
import { modelOf, variablesOf, type StackOptions } from "../target";
import { valuesOf, type Variations } from "../variations";

export interface GpuOptions extends StackOptions {
  readonly hosts?: readonly string[];
  readonly json?: boolean;
  readonly watch?: boolean;
}

const WATCH_PAUSE = 2000;

export function askForGpus(site: Site, patience = DRIVER_SECONDS): Promise<Reply<"probe_aside">> {
  return call(site, "probe_aside", { gpus: true, patience, share: false });
}

function loginsOf(file: string | undefined, options: GpuOptions): [string, Login][] {
  if (file === undefined) return hostsOf(options).map((target) => [target, { target, options: [] }]);
  const stack = chooseStack(file, options.stack);
  const point = atFirstPoint<Variations>(file, {}, variablesOf(stack));
  const { logins, machines } = modelOf(file, stack, point.set && valuesOf(file, point));
  return [...logins].filter(([host]) => !machines.has(host));
}

interface HostView {
  readonly host: string;
  readonly state: "up" | "unreachable" | "failed";
  readonly problem: string | null;
  readonly gpus: readonly GpuView[];
}

export interface GpuView {
  readonly index: number;
  readonly vendor: string;
  readonly model: string | null;
  readonly memory_bytes: number | null;
  readonly used_bytes: number | null;
  readonly busy_percent: number | null;
  readonly holders: readonly { user: string; stack: string; age_seconds: number }[];
  readonly outside: string | null;
  readonly processes: GpuUse["programs"];
}

interface Waiting {
  readonly stack: string;
  readonly user: string;
  readonly gpus: number;
  readonly hosts: readonly string[];
  readonly age_seconds: number;
}

export function gpuView(use: GpuUse): GpuView {
  const holders = [...groupBy(use.holds, ({ id }) => id).values()].flatMap((same) => {
    const [oldest] = same.toSorted((a, b) => b.ageSeconds - a.ageSeconds);
    return oldest ? { user: oldest.user, stack: oldest.stack, age_seconds: oldest.ageSeconds } : [];
  });
  return {
    ...{ index: use.index, vendor: use.vendor, model: use.model ?? null, memory_bytes: use.bytes ?? null },
    ...{ used_bytes: use.usedBytes ?? null, busy_percent: use.busyPercent ?? null },
    ...{ holders, outside: describeOutsider(use) ?? null, processes: use.programs },
  };
}

async function view(sites: readonly Site[]): Promise<{ hosts: HostView[]; queue: Waiting[] }> {
  const replies = await inParallel(sites, async (site) => ({ host: site.name, ...(await askForGpus(site)) }));
  const hosts = replies.map(({ host, status, stderr, records }): HostView => {
    if (status !== 0) return { host, state: "unreachable", problem: stderr.split("\n")[0] ?? null, gpus: [] };
    const problem = driverFault(records) ?? null;
    return { host, state: problem ? "failed" : "up", problem, gpus: usesOf(records).map(gpuView) };
  });
  const tickets = replies.flatMap(({ host, records }) => ticketsIn(records).map((ticket) => ({ ...ticket, host })));
  const queue = [...groupBy(tickets.sort(inOrder), ({ id }) => id).values()].flatMap((own) => {
    const [first] = own;
    if (!first || own.some(({ isGranted }) => isGranted)) return [];
    const { stack, user, count, waitedSeconds } = first;
    return { stack, user, gpus: count, hosts: [...new Set(own.map(({ host }) => host))], age_seconds: waitedSeconds };
  });
  return { hosts, queue };
}

function asText({ hosts, queue }: Awaited<ReturnType<typeof view>>): string {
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
  const sites = loginsOf(file, options).map(([host, login]) => siteOf({ name: "gpus", id: "gpus" }, host, login, "~"));
  assertInstalled(needsOfSites(sites, false));
  for (;;) {
    const seen = await view(sites);
    if (options.watch && !options.json) console.clear();
    if (!options.json) console.log(asText(seen));
    else if (options.watch) console.log(JSON.stringify(seen));
    else printJson(seen);
    if (!options.watch) return;
    await sleep(WATCH_PAUSE);
  }
}
