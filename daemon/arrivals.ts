// What the listener does on a joiner as it comes and goes. The launch does the rest.
import { randomBytes } from "node:crypto";
import { existsSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { UserError } from "../config/user-error";
import { call, type Reply } from "../host/call";
import { monotonic } from "../host/clock";
import { joinerOf } from "../host/joined";
import { lookAt } from "../host/look";
import { say } from "../host/narration";
import { succeeded } from "../host/program";
import { workFolder, type Site } from "../host/site";
import { slug } from "../plan/names";
import { stopRuns } from "../run/hosts/stop";
import { runStatus } from "../run/lifecycle/status";
import { collectOutputs } from "../run/outputs/collect";
import { collect } from "../run/outputs/collect-run";
import { release } from "../run/steps/deletes";
import { Operation } from "../run/steps/step";
import { noteDeparture } from "../sources/joiners/mirrors";
import type { Hello } from "../sources/joiners/protocol";
import type { ListenJob } from "../store/jobs";
import { notesIn, wholeMark } from "../store/results/notes";
import { runFolder } from "../store/results/results";
import type { Launched } from "../store/run-state";
import { readRunState } from "../store/state-file";

/** For the other workers to stop, once a joiner has been interrupted. In milliseconds. */
const FOR_THE_OTHERS = 30_000;

async function reportOf(mirror: Site): Promise<Reply<"report">["records"]> {
  return succeeded(await call(joinerOf(mirror), "report", {})).records;
}

/** Undefined unless `run` is the stack's last, and the joiner has a part in it. */
function launchOf({ stack }: ListenJob, mirror: Site, run: string | undefined): Launched | undefined {
  const { launched } = readRunState(stack);
  return launched?.run.id === run && launched?.sites.some(({ id }) => id === mirror.id) ? launched : undefined;
}

/** While it was away, its run may have been stopped or replaced, and the file may have come to collect more. */
export async function catchUp(job: ListenJob, mirror: Site, onAwaited: () => void): Promise<void> {
  const joiner = joinerOf(mirror);
  const run = (await reportOf(mirror)).one("run");
  if (run === undefined) return;
  const launched = launchOf(job, mirror, run);
  if (launched && !existsSync(wholeMark(runFolder(launched.results, run), slug(mirror.name)))) onAwaited();
  if (job.claim) succeeded(await call(joiner, "claim", job.claim));
  if (launched?.phase.name === "running") return;
  await stopRuns([joiner], run);
  const order = { work: workFolder(job.stack), results: runFolder(job.results, ""), sites: [joiner], run };
  for (const { message } of (await collectOutputs(order)).failures) say(message);
}

/** Brings its results home, and removes all that the stack has there. */
export async function seeOff(job: ListenJob, mirror: Site, why: () => Hello["leaving"]): Promise<void> {
  const joiner = joinerOf(mirror);
  const launched = launchOf(job, mirror, (await reportOf(mirror)).one("run"));
  // The others may need it for their board, and a checkpoint is whole only with every worker's part.
  while (launched && why() === "ended" && (await goesOn(launched))) await sleep(2000);
  succeeded(await call(joiner, "stop_runs", {}));
  if (launched) {
    for (const end = monotonic() + FOR_THE_OTHERS; monotonic() < end && (await goesOn(launched));) await sleep(1000);
    const { results, run, sites } = launched;
    await collect(job.stack, results, run, sites, { tell: () => undefined });
    const folder = runFolder(results, run.id);
    const failures = notesIn(folder, new RegExp(`^NOT-COPIED-${slug(mirror.name)}$`));
    if (failures.length > 0) throw new UserError(failures.join("\n"));
    noteDeparture(mirror, await reportOf(mirror), folder);
  }
  await release(new Operation(workFolder(job.stack), randomBytes(4).toString("hex")), joiner, job.results);
}

async function goesOn({ run, sites }: Launched): Promise<boolean> {
  const { ranks } = runStatus(run, await lookAt(sites, "report"));
  return ranks.some(({ state }) => state === "running" || state === "restarting");
}
