import { setTimeout as sleep } from "node:timers/promises";
import { plural } from "../../config/amounts";
import { summarise } from "../../controller/run/status";
import { rankTable } from "../../plan/layout";
import { observe, rayAddressIn, type Observation } from "../observe";
import { printJson, tables } from "../render/table";
import { recallStack, type Recalled, type StackOptions } from "../target";

const WATCH_PAUSE = 2000;

/** Asks the hosts, now. A watch redraws a terminal, and elsewhere prints each change. */
export async function status(file: string, options: StackOptions & { json?: boolean; watch?: boolean }): Promise<void> {
  for (let last = ""; ;) {
    const recalled = await recallStack(file, options);
    const seen = await observe(recalled);
    if (!options.watch) {
      if (options.json) printJson(asJson(recalled, seen));
      else console.log(asText(recalled, seen));
      return;
    }
    const text = options.json ? JSON.stringify(asJson(recalled, seen)) : `${asText(recalled, seen)}\n`;
    if (text !== last && !options.json) console.clear();
    if (text !== last) console.log((last = text));
    await sleep(WATCH_PAUSE);
  }
}

/** Unless `up` has waited for the run, the hosts have nothing to add to what it has just checked. */
export async function statusAfterUp(file: string, options: StackOptions): Promise<void> {
  const { stack, memory } = await recallStack(file, options);
  const [{ run, published }, ray] = [memory, rayAddressIn(memory)];
  if (memory.step("wait") !== undefined || run?.id !== published?.run) return status(file, { stack });
  console.log(`Stack ${stack} is up on ${plural(memory.sites.length, "host")}.${ray ? ` Ray is at ${ray}.` : ""}`);
  if (run)
    console.log(
      `Its run is ${run.id}, with ${plural(rankTable(run.members).length, "rank")}. See muster status and muster logs -f.`,
    );
}

function asJson({ stack }: Recalled, seen: Observation): unknown {
  const { nodes, machines, tunnels, started } = seen;
  return {
    stack,
    run: seen.run ?? null,
    ranks: (started?.ranks ?? []).map(({ rank, host, state, exitCode, worker, device }) => ({
      ...{ rank, host, state },
      ...{ exit_code: exitCode, worker, device },
    })),
    restarts: started?.restarts ?? 0,
    results: seen.results ?? null,
    listener: seen.listener ?? null,
    ray_address: seen.rayAddress ?? null,
    ...{ nodes, machines, tunnels },
    hosts: seen.hosts.map(({ site, state }) => ({
      host: site.name,
      reachable: state !== "unreachable",
      state,
      folder: site.folder,
    })),
  };
}

function asText({ stack, memory, hint }: Recalled, seen: Observation): string {
  const { run, started, listener, rayAddress, results } = seen;
  const ranks = started?.ranks ?? [];
  const lines = [
    memory.ledger ? `Stack: ${stack}` : `Stack ${stack} is not up.`,
    hint,
    rayAddress && `Ray:   ${rayAddress}`,
    run && `Run:   ${run.id}, ${run.state}${started ? ` (ranks: ${summarise(started)})` : ""}`,
    started && started.restarts > 0 && `It has been restarted ${plural(started.restarts, "time")}.`,
    started?.lost && `Its workers gave up on ${started.lost}, which had fallen silent.`,
    results && `Results: ${results}`,
    listener &&
      `Joiners: ${listener.up ? `dial ${listener.address}, with the token in ${listener.token_file}` : "the listener is not running here; up starts it"}`,
  ];
  const listed = tables({
    "HOST STATE": seen.hosts.map(({ site, state }) => [site.name, state]),
    "VM CLOUD SIZE ID ADDRESS": seen.machines.map((vm) => Object.values(vm)),
    "TUNNEL HUB STATE": seen.tunnels.map(({ host, hub, state }) => [host, hub, state]),
    "NODE INDEX HOST CONTAINER STATE": seen.nodes.map((n) => [n.type, n.index, n.host, n.container, n.state]),
    "RANK HOST WORKER DEVICE STATE EXIT": ranks.map((r) => [r.rank, r.host, r.worker, r.device, r.state, r.exitCode]),
  });
  return [lines.filter(Boolean).join("\n"), ...listed].join("\n\n");
}
