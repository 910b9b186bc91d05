import { constants } from "node:os";
import { setTimeout as sleep } from "node:timers/promises";
import { commandFor, runName } from "../../config/advice";
import { plural } from "../../config/amounts";
import { UserError } from "../../config/user-error";
import { monotonic } from "../../host/clock";
import { lookAt } from "../../host/look";
import { say } from "../../host/narration";
import { isInJob } from "../../plan/slurm";
import type { WaitJob } from "../../store/jobs";
import { readRunState } from "../../store/state-file";
import { advance, statusOf } from "../hosts/advance";
import { lastLines } from "../hosts/last-lines";
import { stopRuns } from "../hosts/stop";
import { describeJob } from "../lifecycle/job";
import { inLightOf, laterLaunchOf, recovers } from "../lifecycle/queries";
import { rankToBlame, runStatus, summarise, type RunStatus } from "../lifecycle/status";
import { describeTurn } from "../lifecycle/turn";
import { collect } from "../outputs/collect-run";

export const howToRerun = (): string => ` To run it again: ${commandFor("up", "--rerun")}`;
const AGAIN_IN_PULUMI = " To run it again, give muster:rerun a new value.";

const STALLED =
  "It stalled: no rank printed or wrote a checkpoint for run.stall_timeout. The ranks' logs have Python's stack traces.";

/** In milliseconds. Whatever comes later is collected by the next command. */
const WINDING_UP = 10_000;

/** The wait is over, and the run may not be. */
export class OutOfSight extends UserError {}

/** A rank has ended the run. */
export class RankFailure extends UserError {
  constructor(
    message: string,
    readonly exitCode: number | null,
    readonly lastLines: string,
  ) {
    super(message);
  }
}

interface Listeners {
  /** Told how the ranks are doing, ever more seldom. */
  readonly running?: (line: string) => void;
  readonly copying?: (line: string) => void;
  /** Told when its standing changes, in Slurm's queue or its host's. */
  readonly queue?: (line: string) => void;
}

/** Returns once every rank has exited 0. Otherwise it stops the rest and says why. */
export async function wait(
  given: WaitJob,
  { running, copying, queue = running }: Listeners = { running: say, copying: say },
): Promise<string> {
  let job = given;
  const began = monotonic();
  const silentSince = new Map<string, number>();
  const collected = (): Promise<string[]> => collect(job.stack, job.results, job.run, job.sites, { tell: copying });
  let nextProgress = 0;
  let lastOfJob = "";
  let lastOfTurn = "";
  let succeededAt: number | undefined;
  for (;;) {
    const latest = laterLaunchOf(readRunState(job.stack), job.run);
    if (latest) job = { ...job, run: latest.run, sites: [...latest.sites] };
    const looks = await lookAt(job.sites, "report");
    const state = readRunState(job.stack);
    const status = inLightOf(state, job.run, runStatus(job.run, looks));
    if (laterLaunchOf(state, job.run)) continue;
    const isTended = recovers(state, job.run.id) && !job.holdsLock;
    if (status.state === "recovering" && !isTended)
      throw new OutOfSight(
        `Run ${runName(status.id)} has lost a host, and the daemon recovers it once this up has ended. ${commandFor("wait")} follows it from there.`,
      );
    if (status.replacedBy)
      throw new UserError(`Run ${runName(status.id)} was replaced by run ${status.replacedBy}, which goes on.`);
    const elapsed = monotonic() - began;
    const isNews = status.job?.state === "running" || (status.job?.state === "queued" && status.job.reason);
    if (status.job && isNews && describeJob(status.job) !== lastOfJob) {
      lastOfJob = describeJob(status.job);
      queue?.(describeJob(status.job, Date.now() / 1000));
    }
    const turn = status.turn && status.turn.state !== "missed" ? describeTurn(status.turn) : "";
    if (turn !== lastOfTurn && turn && (lastOfTurn || status.state === "queued")) queue?.((lastOfTurn = turn));
    if (running && elapsed >= nextProgress) {
      const line = await lastLines(job, status.ranks[0], 1);
      running(
        `${Math.round(elapsed / 1000)} s: ${status.state === "recovering" ? "recovering" : summarise(status)}${status.restarts > 0 ? `, after ${plural(status.restarts, "restart")}` : ""}${line ? ` | ${line.slice(-120)}` : ""}`,
      );
      // Pulumi stores these lines in the state, so they thin out as the run goes on.
      nextProgress = elapsed + Math.max(2000, elapsed / 30);
    }
    if (status.state === "succeeded") {
      // What the ranks have left running may still write, and the last checkpoint is still being copied.
      succeededAt ??= monotonic();
      const isWindingUp = [...looks.values()].some(({ records }) => records.one("supervised") !== undefined);
      if (isWindingUp && monotonic() - succeededAt < WINDING_UP) {
        await sleep(100);
        continue;
      }
      const failures = await collected();
      if (failures.length > 0)
        throw new UserError(
          [
            `Run ${runName(status.id)} succeeded, but:`,
            ...failures,
            "The next up, status or destroy tries again.",
          ].join("\n"),
        );
      await advance(job.stack, { kind: "user collected", run: job.run });
      return `Run ${runName(status.id)} succeeded.`;
    }
    const lost = lostHosts(status, silentSince, job.unreachableSeconds);
    const isStopped = status.state !== "recovering" && status.ranks.some((rank) => rank.state === "stopped");
    if (status.state === "failed" || isStopped || (lost.length > 0 && job.run.apart)) {
      const reachable = job.sites.filter((site) => !silentSince.has(site.name));
      await stopRuns(reachable, job.run.id);
      const failure = await explain(job, status, status.lost ? [status.lost] : lost);
      failure.message = [failure.message, ...(await collected())].join("\n");
      throw failure;
    }
    // The workers give up on a host a little later than we do, if they cannot reach it either.
    if (!isTended && lostHosts(status, silentSince, job.unreachableSeconds + 30).length > 0)
      throw new OutOfSight(
        `${lost.join(", ")} did not answer for ${job.unreachableSeconds} s, so muster has stopped waiting. Run ${runName(status.id)} may well go on: ${commandFor("status")} tells.`,
      );
    await sleep(Math.min(3000, 300 + elapsed / 30));
  }
}

function lostHosts({ ranks }: RunStatus, silentSince: Map<string, number>, seconds: number): string[] {
  for (const { host, state } of ranks) {
    if (state !== "unreachable") silentSince.delete(host);
    else if (!silentSince.has(host)) silentSince.set(host, monotonic());
  }
  return [...silentSince].filter(([, since]) => monotonic() - since >= seconds * 1000).map(([host]) => host);
}

async function explain(job: WaitJob, seen: RunStatus, lost: readonly string[]): Promise<UserError> {
  const again = job.isPoint || job.isWatched ? "" : (job.again ?? (job.holdsLock ? AGAIN_IN_PULUMI : howToRerun()));
  const next = job.isWatched ? "" : " The next up starts it again.";
  if (seen.givenUp)
    return new UserError(
      `Run ${runName(seen.id)} has failed: ${seen.givenUp}. ${commandFor("logs", "--step daemon")} tells why.${next}`,
    );
  if (seen.turn?.state === "missed")
    return new UserError(describeTurn(seen.turn).replace("It", `Run ${runName(seen.id)}`));
  if (seen.job?.ending)
    return new UserError(
      `Run ${runName(seen.id)} ${seen.state === "failed" ? "has failed" : "was stopped"}: ${seen.job.ending.replace(/[^?]$/, "$&.")}${next}`,
    );
  const answering = job.sites.filter(
    (site) => !seen.ranks.some((rank) => rank.host === site.name && rank.state === "unreachable"),
  );
  const rank = rankToBlame(seen, runStatus(job.run, await lookAt(answering, "report")));
  if (seen.lost ?? (!rank && lost.length > 0)) {
    return new UserError(
      `${lost.join(", ")} did not answer for ${job.unreachableSeconds} s, so run ${runName(seen.id)} has failed. Its ranks on other hosts were stopped.${next}`,
    );
  }
  if (!rank && seen.state === "failed")
    return new UserError(`Run ${runName(seen.id)} failed, on a host that does not answer.${again}`);
  // A down may come and go between two looks, and takes the run's records with it.
  const isTakenDown = rank?.exitCode === null && readRunState(job.stack).launched?.run.id !== seen.id;
  if (!rank || isTakenDown) return new UserError(`Run ${runName(seen.id)} was stopped before it finished.${next}`);
  const lines = await lastLines(job, rank, 25);
  const told = [
    `Run ${runName(seen.id)} failed${seen.restarts > 0 ? ` after ${plural(seen.restarts, "restart")}` : ""}. ${rank.stalled ? STALLED : `The first to fail was rank ${rank.rank} on ${rank.node ?? rank.host}: ${describeExit(rank.exitCode)}.`}`,
    ...(job.isWatched
      ? []
      : [
          lines ? `Its last lines:\n${lines.replace(/^/gm, "  ")}` : "It printed nothing.",
          `The other ranks were stopped.${again}`,
        ]),
  ];
  const memory = memoryNewsIn(lines);
  if (memory && job.isWatched) told.push(memory);
  if (/^flodl cluster rank: .*Connection refused/m.test(lines))
    told.push("This is a floDl program, which finds no launcher of floDl's to reach. Set run.launcher: flodl.");
  return new RankFailure(told.join("\n"), rank.exitCode, lines);
}

/** As explain_end in memory.sh has left it in a rank's log. */
export function memoryNewsIn(lastLines: string): string | undefined {
  return /muster: (.*ran out of memory.*)/.exec(lastLines)?.[1]?.replace(/^the GPU/, "The GPU");
}

function describeExit(code: number | null): string {
  if (code === null) return "it is gone with no exit status, as after a reboot";
  const signal = Object.entries(constants.signals).find(([, number]) => number === code - 128)?.[0];
  return `exit status ${code}${signal ? ` (${signal})` : ""}`;
}

/** Returns once the run's Slurm job, if it has one, is no longer in the queue. */
export async function awaitNodes({ stack, run, sites }: WaitJob): Promise<void> {
  while (isInJob(run) && statusOf(stack, run, await lookAt(sites, "report")).state === "queued") await sleep(500);
}
