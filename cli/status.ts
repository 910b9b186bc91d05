import * as path from "node:path";
import { plural } from "../config/problems";
import type { Memory } from "../controller/memory";
import { tunnelPart } from "../controller/parts";
import { isListening } from "../controller/operator";
import { collect, runFolder } from "../controller/results";
import { isOver, lookAt, runStatus, summarise, type Look } from "../controller/status";
import { workFolder, type Site } from "../host/site";
import { HEAD_KEY, rayAddressOf } from "../plan/nodes";
import { recallStack, type StackOptions } from "./operations";
import { table } from "./table";

interface NodeState {
  readonly type: string;
  readonly index: number;
  readonly host: string;
  readonly container: string | null;
  /** A node is down if it was never brought up, or if its Ray or its container has ended. */
  readonly state: "up" | "down" | "unreachable";
}

/** Asks the hosts, now. */
export async function status(file: string, options: StackOptions & { json?: boolean }): Promise<void> {
  const { stack, memory, hint } = await recallStack(file, options);
  const sites = [...memory.sites, ...(memory.run?.joiners ?? [])];
  const looks = await lookAt(sites);
  const started = memory.run && runStatus(memory.run, looks);
  const waiting = memory.published && { id: memory.published.run, state: "waiting" };
  const run = started ? { id: started.id, state: started.state } : (waiting ?? null);
  const ranks = started?.ranks ?? [];
  const { ledger } = memory;
  const results = ledger?.results && memory.run && runFolder(ledger.results, memory.run.id);
  if (ledger?.results && memory.run && started && isOver(started)) {
    const answering = [...looks.keys()];
    for (const line of await collect(ledger.stack, ledger.results, { ...memory.run, joiners: [] }, answering))
      console.error(line);
  }
  const listening = ledger && memory.label("listener", "address");
  const listener = listening
    ? {
        address: listening,
        up: await isListening(ledger.stack),
        token_file: path.join(workFolder(ledger.stack), "token"),
      }
    : null;
  const nodes = nodeStates(memory, looks);
  const rayAddress = rayAddressOf(memory.label(HEAD_KEY, "host") ?? "", memory.stdout(HEAD_KEY) ?? "");
  const machines = [...memory.machines].map(([name, { cloud, size, location }]) => ({
    name,
    cloud,
    size,
    id: location.id,
    address: location.address,
  }));
  const tunnels = tunnelStates(memory, looks);

  if (options.json) {
    const report = {
      stack,
      run,
      ranks: ranks.map(({ rank, host, state, exitCode, worker, device }) => ({
        rank,
        host,
        state,
        exit_code: exitCode,
        worker,
        device,
      })),
      restarts: started?.restarts ?? 0,
      results: results ?? null,
      listener,
      ray_address: rayAddress ?? null,
      nodes,
      machines,
      tunnels,
      hosts: sites.map((site) => ({ host: site.name, reachable: looks.has(site), folder: site.folder })),
    };
    console.log(JSON.stringify(report, null, 2));
    return;
  }
  const silent = sites.filter((site) => !looks.has(site)).map((site) => site.name);
  const nodeRows = nodes.map((node) => [node.type, node.index, node.host, node.container, node.state]);
  const rankRows = ranks.map((rank) => [rank.rank, rank.host, rank.worker, rank.device, rank.state, rank.exitCode]);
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
    silent.length > 0 && `No answer from ${silent.join(", ")}.`,
    machines.length > 0 &&
      `\n${table(
        ["VM", "CLOUD", "SIZE", "ID", "ADDRESS"],
        machines.map((vm) => Object.values(vm)),
      )}`,
    tunnels.length > 0 &&
      `\n${table(
        ["TUNNEL", "HUB", "STATE"],
        tunnels.map(({ host, hub, state }) => [host, hub, state]),
      )}`,
    nodeRows.length > 0 && `\n${table(["NODE", "INDEX", "HOST", "CONTAINER", "STATE"], nodeRows)}`,
    rankRows.length > 0 && `\n${table(["RANK", "HOST", "WORKER", "DEVICE", "STATE", "EXIT"], rankRows)}`,
  ];
  console.log(lines.filter(Boolean).join("\n"));
}

function nodeStates(memory: Memory, looks: ReadonlyMap<Site, Look>): NodeState[] {
  const answers = new Map([...looks].map(([site, { records }]) => [site.name, records]));
  return (memory.ledger?.seats ?? []).flatMap(({ type, index, host, node: key }) => {
    if (key === undefined) return [];
    const alive = answers.get(host)?.all("alive").includes(key);
    const state = alive === undefined ? "unreachable" : alive ? "up" : "down";
    return [{ type, index, host, container: memory.containerOf({ key, host }) ?? null, state }];
  });
}

/** A tunnel that is down has lost a device, a rule, its key or its supervisor, and the next `up` repairs it. */
function tunnelStates(memory: Memory, looks: ReadonlyMap<Site, Look>): { host: string; hub?: string; state: string }[] {
  const answers = new Map([...looks].map(([site, { records }]) => [site.name, records]));
  return memory.lanes.map(({ host }) => {
    const part = tunnelPart(host);
    const ends = memory.endsOf(part).map((end) => answers.get(end));
    const states = {
      down: ends.some((said) => said?.all("sound").includes(part) === false),
      reconnecting: ends.some((said) => said?.all("reconnecting").includes(part)),
      unreachable: ends.includes(undefined),
    };
    return { host, hub: memory.endsOf(part)[0], state: Object.entries(states).find(([, is]) => is)?.[0] ?? "up" };
  });
}
