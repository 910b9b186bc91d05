import type { Transform } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";
import { InputError } from "../../config/problems";
import { keptRunFor, POLL_PAUSE, streamLogs, streamUntil, type LogOptions } from "../../operations/logs";
import { daemonLogOf } from "../../operations/run-details";
import { recallStack, type Recalled } from "../../operations/stack/target";
import { rankTable } from "../../plan/layout";
import type { Log } from "../../run/outputs/read-logs";
import type { WaitJob } from "../../store/jobs";
import { printer } from "../render/prefix";
import { printKeptLogs } from "./kept-logs";

export async function logs(file: string, options: LogOptions): Promise<void> {
  const recalled = await recallStack(file, options);
  const kept = keptRunFor(recalled, options);
  if (kept) return printKeptLogs(kept, options);
  if (options.step === "daemon") return printDaemonLog(recalled, options);
  await streamLogs(recalled, { ...options, sinkFor: (log) => printerOf(log, options) });
}

function printerOf({ site, name }: Log, { bare, secrets }: LogOptions): Transform {
  return printer(bare ? "" : `[${site.name}:${name}] `, process.stdout, secrets);
}

/** Until `ending` has settled. The output of a lone rank is passed on as it is, unless the run has a `label`. */
export function followRanks(job: WaitJob, ending: Promise<unknown>, tail?: number, label?: string): Promise<void> {
  const style = { bare: rankTable(job.run.members).length === 1, secrets: job.secrets };
  const labelled = ({ site, name }: Log): Transform =>
    printer(`[${String(label)}${style.bare ? "" : ` ${site.name}:${name}`}] `, process.stdout, job.secrets);
  return streamUntil(ending, job, {
    tail,
    sinkFor: (log) => (label === undefined ? printerOf(log, style) : labelled(log)),
  });
}

async function printDaemonLog(recalled: Recalled, { tail, follow: follows, rank, host }: LogOptions): Promise<void> {
  if ((rank ?? host) !== undefined)
    throw new InputError("The daemon has no ranks or hosts: leave out --rank and --host.");
  let lines = daemonLogOf(recalled);
  if (lines.length === 0) console.error("The daemon has had nothing to tell yet.");
  for (let shown = Math.max(0, lines.length - (tail ?? Infinity)); ; lines = daemonLogOf(recalled)) {
    for (const line of lines.slice(shown)) console.log(line);
    if (!follows || lines.length < shown) return;
    shown = lines.length;
    await sleep(POLL_PAUSE);
  }
}
