import { Transform, type TransformCallback } from "node:stream";
import { finished } from "node:stream/promises";
import { InputError, UserError } from "../config/problems";
import { call } from "../host/call";
import { rankTable } from "../plan/layout";
import { recallStack, type StackOptions } from "./operations";

/** Streams each rank's log in turn, so a log's size costs no memory. */
export async function logs(
  file: string,
  options: StackOptions & { rank?: number; tail?: number; bare?: boolean },
): Promise<void> {
  const { stack, memory, hint = "" } = await recallStack(file, options);
  const { run } = memory;
  if (!run) throw new UserError(`Stack ${stack} has started no run. ${hint}`.trim());
  const everyRank = rankTable(run.members);
  const ranks = everyRank.filter(({ rank }) => options.rank === undefined || rank === options.rank);
  if (ranks.length === 0) throw new InputError(`--rank must be from 0 to ${everyRank.length - 1}`);

  const silent = new Map<string, string>();
  for (const { rank, host } of ranks) {
    const site = [...memory.sites, ...(run.joiners ?? [])].find(({ name }) => name === host);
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
