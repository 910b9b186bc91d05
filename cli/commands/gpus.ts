import { setTimeout as sleep } from "node:timers/promises";
import { sizeText, timeText } from "../../config/amounts";
import { logInAtTerminal } from "../../host/connections";
import { siteOf } from "../../host/site";
import { loginsToAsk, viewGpus } from "../../operations/gpus";
import type { StackOptions } from "../../operations/stack/target";
import { assertInstalled, needsOfSites } from "../../run/reconcile/tools";
import { printJson, table } from "../render/table";

export interface GpuOptions extends StackOptions {
  readonly hosts?: readonly string[];
  readonly json?: boolean;
  readonly watch?: boolean;
}

const WATCH_PAUSE = 2000;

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
  const sites = loginsToAsk(file, options).map(([host, login]) =>
    siteOf({ name: "gpus", id: "gpus" }, host, login, "~"),
  );
  assertInstalled(needsOfSites(sites, false));
  await logInAtTerminal(sites);
  for (;;) {
    const seen = await viewGpus(sites);
    if (options.watch && !options.json) console.clear();
    if (!options.json) console.log(asText(seen));
    else if (options.watch) console.log(JSON.stringify(seen));
    else printJson(seen);
    if (!options.watch) return;
    await sleep(WATCH_PAUSE);
  }
}
