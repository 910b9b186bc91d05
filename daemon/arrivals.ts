// What the listener does on a joiner as it comes and goes. The launch does the rest.
import { randomBytes } from "node:crypto";
import { existsSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { call, type Reply } from "../host/call";
import { monotonic } from "../host/clock";
import { joinerOf, noted } from "../host/joined";
import { lookAt } from "../host/look";
import { say } from "../host/narration";
import { succeeded } from "../host/program";
import { workFolder, type Site } from "../host/site";
import { slug } from "../plan/names";
import { stopRuns } from "../run/hosts/stop";
import { endingOf } from "../run/lifecycle/queries";
import { runStatus } from "../run/lifecycle/status";
import { collectOutputs } from "../run/outputs/collect";
import { release } from "../run/steps/deletes";
import { Operation } from "../run/steps/step";
import { apartFromDepartures, noteDeparture } from "../sources/joiners/mirrors";
import type { Hello } from "../sources/joiners/protocol";
import type { ListenJob } from "../store/jobs";
import { wholeMark } from "../store/results/notes";
import { runFolder } from "../store/results/results";
import type { Launched } from "../store/run-state";
import { readRunState } from "../store/state-file";

/** For the other workers to stop, once a joiner has been interrupted. In milliseconds. */
const FOR_THE_OTHERS = 30_000;

async function reportOf(mirror: Site): Promise<Reply<"report">["records"]> {
  return succeeded(await call(joinerOf(mirror), "report", {})).records;
}

/** The stack's last run, if the joiner has a part in it and its results are not all home. */
export function awaitedRun({ results }: ListenJob, mirror: Site): string | undefined {
  const run = noted(mirror, "current");
  return run && !existsSync(wholeMark(runFolder(results, run), slug(mirror.name))) ? run : undefined;
}

async function bringHome({ stack, results }: ListenJob, run: string, sites: readonly Site[]): Promise<void> {
  const order = { work: workFolder(stack), results: runFolder(results, ""), sites, run, tell: () => undefined };
  for (const { message } of (await collectOutputs(order)).failures) say(message);
}

/** While it was away, its run may have been stopped or replaced, and the file may have come to collect more. */
export async function catchUp(job: ListenJob, mirror: Site, onAwaited: () => void): Promise<void> {
  const joiner = joinerOf(mirror);
  const awaited = awaitedRun(job, mirror);
  const run = (await reportOf(mirror)).one("run");
  if (run === undefined) return;
  if (run === awaited) onAwaited();
  if (job.claim) succeeded(await call(joiner, "claim", job.claim));
  if (run === noted(mirror, "current") && !endingOf(readRunState(job.stack), run)) return;
  await stopRuns([joiner], run);
  await bringHome(job, run, [joiner]);
}

/** Brings its results home, and removes all that the stack has there. */
export async function seeOff(job: ListenJob, mirror: Site, why: () => Hello["leaving"]): Promise<void> {
  const work = workFolder(job.stack);
  const joiner = joinerOf(mirror);
  const run = (await reportOf(mirror)).one("run");
  const launched = await apartFromDepartures(work, () => {
    const last = readRunState(job.stack).launched;
    return Promise.resolve(last?.run.id === run && noted(mirror, "current") === run ? last : undefined);
  });
  // The others may need it for their board, and a checkpoint is whole only with every worker's part.
  while (launched && why() === "ended" && (await goesOn(launched))) await sleep(2000);
  succeeded(await call(joiner, "stop_runs", {}));
  const end = monotonic() + FOR_THE_OTHERS;
  while (launched && monotonic() < end && (await goesOn(launched))) await sleep(1000);
  await apartFromDepartures(work, async () => {
    if (run !== undefined && run === noted(mirror, "current")) {
      const report = await reportOf(mirror);
      await bringHome(job, run, launched?.sites ?? [mirror]);
      if (awaitedRun(job, mirror) !== undefined || report.one("run") !== run) return;
      noteDeparture(mirror, report, runFolder(job.results, run));
    }
    await release(new Operation(work, randomBytes(4).toString("hex")), joiner, job.results);
  });
}

async function goesOn({ run, sites }: Launched): Promise<boolean> {
  const { ranks } = runStatus(run, await lookAt(sites, "report"));
  return ranks.some(({ state }) => state === "running" || state === "restarting");
}
