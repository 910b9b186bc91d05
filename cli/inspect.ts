import { Transform, type TransformCallback } from "node:stream";
import { finished } from "node:stream/promises";
import { InputError, UserError } from "../config/problems";
import type { Memory } from "../controller/memory";
import { lookAt, runStatus, summarise, type Look } from "../controller/status";
import { call } from "../host/call";
import type { Site } from "../host/site";
import { rankTable } from "../plan/layout";
import { HEAD_KEY, rayAddressOf } from "../plan/nodes";
import { recallStack, type StackOptions } from "./operations";
import { table } from "./table";

/** A head or worker is `down` if it was never brought up, or if its Ray or its container has ended. */
function nodeStates(
  memory: Memory,
  looks: ReadonlyMap<Site, Look>,
): { type: string; index: number; host: string; container: string | null; state: string }[] {
  const answers = new Map([...looks].map(([site, { records }]) => [site.name, records]));
  return (memory.ledger?.seats ?? [])
    .filter((seat) => seat.node)
    .map(({ type, index, host, node: key = "" }) => {
      const alive = answers.get(host)?.all("alive").includes(key);
      const state = alive === undefined ? "unreachable" : alive ? "up" : "down";
      return { type, index, host, container: memory.containerOf({ key, host }) ?? null, state };
    });
}

/** Asks the hosts, now. */
export async function status(file: string, options: StackOptions & { json?: boolean }): Promise<void> {
  const {
    workspace: { stack },
    memory,
    hint = "",
  } = await recallStack(file, options);
  const sites = memory.ledger?.sites ?? [];
  const looks = await lookAt(sites);
  const live = memory.run && runStatus(memory.run, looks);
  const waiting = memory.published && { id: memory.published.run, state: "waiting" };
  const run = live ? { id: live.id, state: live.state } : (waiting ?? null);
  const ranks = (live?.ranks ?? []).map(({ rank, host, state, exitCode, worker, device }) => ({
    rank,
    host,
    state,
    exit_code: exitCode,
    worker,
    device,
  }));
  const hosts = sites.map((site) => ({ host: site.name, reachable: looks.has(site), folder: site.folder }));
  const nodes = nodeStates(memory, looks);
  const rayAddress = rayAddressOf(memory.label(HEAD_KEY, "host") ?? "", memory.stdout(HEAD_KEY) ?? "") ?? null;
  if (options.json) {
    console.log(JSON.stringify({ stack, run, ranks, ray_address: rayAddress, nodes, hosts }, null, 2));
    return;
  }
  if (sites.length === 0) console.log(`Stack ${stack} is not up. ${hint}`.trim());
  else
    console.log(
      `Stack ${stack}: ${run ? `run ${run.id}: ${run.state}${live ? ` (${summarise(live)})` : ""}` : "no run is published"}`,
    );
  if (rayAddress) console.log(`Ray: ${rayAddress}`);
  const silent = hosts.filter((host) => !host.reachable).map(({ host }) => host);
  if (silent.length > 0) console.log(`No answer from ${silent.join(", ")}.`);
  const nodeRows = nodes.map((node) => [node.type, node.index, node.host, node.container, node.state]);
  if (nodeRows.length > 0) console.log(`\n${table(["NODE", "INDEX", "HOST", "CONTAINER", "STATE"], nodeRows)}`);
  const rows = ranks.map((rank) => [rank.rank, rank.host, rank.worker, rank.device, rank.state, rank.exit_code]);
  if (rows.length > 0) console.log(`\n${table(["RANK", "HOST", "WORKER", "DEVICE", "STATE", "EXIT"], rows)}`);
}

/** Streams each rank's log in turn, so a log's size costs no memory. */
export async function logs(
  file: string,
  options: StackOptions & { rank?: number; tail?: number; bare?: boolean },
): Promise<void> {
  const {
    workspace: { stack },
    memory,
    hint = "",
  } = await recallStack(file, options);
  const { run } = memory;
  if (!run) throw new UserError(`Stack ${stack} has started no run. ${hint}`.trim());
  const everyRank = rankTable(run.members);
  const ranks = everyRank.filter(({ rank }) => options.rank === undefined || rank === options.rank);
  if (ranks.length === 0) throw new InputError(`--rank must be from 0 to ${everyRank.length - 1}`);

  const silent = new Map<string, string>();
  for (const { rank, host } of ranks) {
    const site = memory.ledger?.sites.find(({ name }) => name === host);
    if (!site || silent.has(host)) continue;
    const sink = prefixing(options.bare ? "" : `[${host}:${rank}] `);
    sink.pipe(process.stdout);
    const settings = { nonce: run.id, rank, bytes: "+1", lines: options.tail ?? "+1" };
    const [reply] = await Promise.all([call(site, "print_log", 86400, { settings, sink }), finished(sink)]);
    if (reply.status !== 0) silent.set(host, reply.stderr);
  }
  if (silent.size > 0) throw new UserError([...silent.values()].join("\n"));
}

function prefixing(prefix: string): Transform {
  // As latin1, every byte passes unchanged wherever a chunk is cut.
  const lead = Buffer.from(prefix).toString("latin1");
  let atLineStart = true;
  return new Transform({
    transform(chunk: Buffer, _encoding: string, done: TransformCallback): void {
      const text = (atLineStart ? lead : "") + chunk.toString("latin1").replace(/\n(?!$)/g, () => `\n${lead}`);
      atLineStart = text.endsWith("\n");
      done(null, Buffer.from(text, "latin1"));
    },
    flush(done: TransformCallback): void {
      done(null, atLineStart ? undefined : "\n");
    },
  });
}
