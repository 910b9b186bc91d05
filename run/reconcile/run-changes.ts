import { plural } from "../../config/amounts";
import { checkpointOf } from "../../config/job";
import type { ClusterModel } from "../../config/model";
import { UserError } from "../../config/user-error";
import { roleOf, type PlannedNode } from "../../plan/nodes";
import type { Plan } from "../../plan/plan";
import type { Recovery, Wait } from "../../store/jobs";
import type { StackRecord } from "../../store/record";
import { CheckpointStore } from "../../store/results/checkpoints";
import { listRuns, outcomeIn } from "../../store/results/kept-runs";
import { runFolder } from "../../store/results/results";
import { readManifest } from "../../store/source/manifest-file";
import { goingAmong, metadataIn, publishedTree } from "../../store/source/published";
import { readRunState } from "../../store/state-file";
import { hasKit } from "../../store/work-folder";
import { statusOf } from "../hosts/advance";
import { firstFailure, mayBeRunning, mayHaveWork, summarise, wasCutShort, type RunStatus } from "../lifecycle/status";
import { describeTurn } from "../lifecycle/turn";
import type { StackSource } from "../publish/stack-source";
import type { ChosenValues } from "./chosen-values";
import type { NodeIntent } from "./node-changes";
import { runKey } from "./run-key";
import type { Survey } from "../../sources/owned/survey";

/** What this operation means to do about the run. */
export interface Intent {
  /** Stands for everything that makes one run differ from another. */
  readonly key: string;
  /** The run that the file describes has yet to start. */
  readonly pending: boolean;
  /** It is pending, but waits for the one that is running. */
  readonly held: boolean;
  /** The one that is running is ended for it. */
  readonly endsRun: boolean;
  readonly publishes: boolean;
  /** The nonce that is published once more, in place of a new one. */
  readonly again?: string;
  /** The next ranks start with the last whole checkpoint of the first of these runs that has one. */
  readonly resumes?: readonly string[];
  readonly warnings: readonly string[];
}

export interface Situation {
  readonly model: ClusterModel;
  readonly plan: Plan;
  readonly memory: StackRecord;
  readonly survey: Survey;
  readonly nodeIntents: ReadonlyMap<PlannedNode, NodeIntent>;
  readonly source: StackSource | undefined;
  /** A secret of the stack's, so that the key gives nothing away about the values in `env`. */
  readonly salt: string;
  readonly chosen: ChosenValues;
  /** See `jobKey`. */
  readonly job: string;
  readonly recovery?: Recovery;
  /** The runs that the user has asked to resume. */
  readonly resume?: readonly string[];
  /** The run is queued, so it is published and not started. */
  readonly wait?: Wait;
  /** The run is left as it is, even if it has been stopped. */
  readonly keepsRun?: boolean;
}

const STARTS_FROM_NOTHING =
  "The run starts from nothing: muster hands no checkpoint on to it. To have it resume, name the program's folder for them in run.checkpoint.";

export function decide(situation: Situation): Intent {
  const { model, memory, survey, recovery, wait, job } = situation;
  const key = wait ? job : runKey(situation);
  const status = memory.run && statusOf(survey.ledger.stack, memory.run, survey.looks);
  // The ranks of a run that is to move are still running.
  const isRecovering = status?.state === "recovering" || recovery !== undefined;
  const live = status && mayBeRunning(status) && !isRecovering && !status.givenUp ? status : undefined;
  const pulledAway = live ? groundLost(situation, live) : [];
  const cutShort = status !== undefined && (wasCutShort(status) || isRecovering);
  const begun = [readRunState(survey.ledger.stack).starting].find((note) => note?.job === situation.job);
  const needNotWait = status?.turn?.state === "waiting" && model.run.share_devices && memory.run?.members[0]?.isLate;
  if (situation.keepsRun && pulledAway.length > 0)
    throw new UserError(`An up would end the ranks on ${pulledAway.join(", ")}.`);
  if (situation.keepsRun) return { key, pending: false, held: false, endsRun: false, publishes: false, warnings: [] };
  const isEdited = memory.step("launch")?.key !== key || needNotWait === true;
  const pending = isEdited || pulledAway.length > 0 || cutShort || (begun !== undefined && !live);
  const held = !wait && pending && live !== undefined && mayHaveWork(live) && model.run.on_change === "keep";
  if (held && (pulledAway.length > 0 || !model.publish)) {
    const change = model.publish ? `takes ${pulledAway.join(", ")} away from` : "removes";
    throw new UserError(
      `This change ${change} run ${live.id}, which run.on_change: keep spares. Let it finish, or set run.on_change: restart.`,
    );
  }
  const nonceIsSpent = pending && memory.published?.run === memory.run?.id;
  // An earlier release has stored no job.
  const isSameJob = memory.step("launch")?.job === situation.job || memory.step("launch")?.key === key;
  const goesOn = pending && !held && (recovery !== undefined || (isSameJob && status?.state !== "succeeded"));
  const orders = memory.daemonJob?.orders;
  // A run that has been queued keeps its id until it starts.
  const isUnstarted = orders?.queue && !memory.run && orders.run === memory.published?.run;
  const queued = isUnstarted && memory.step("daemon")?.job === job ? orders : undefined;
  const resumes =
    checkpointOf(model.run) && pending
      ? (situation.resume ??
        (recovery ? undefined : begun?.resumes) ??
        (goesOn && memory.run ? [memory.run.id] : undefined))
      : undefined;
  return {
    key,
    pending,
    resumes,
    again: recovery?.of.id ?? queued?.run,
    held,
    endsRun: pending && live !== undefined && !held,
    publishes:
      recovery !== undefined ||
      memory.step("publish")?.key !== key ||
      nonceIsSpent ||
      (pending && awaitsOthers(situation)) ||
      manifestIsLost(situation, pending),
    warnings: model.isFromOptions
      ? pending && !resumes && model.run.checkpoint
        ? describeFreshStart(situation)
        : []
      : [
          ...(status ? describeFailure(status, pending) : []),
          ...(pending && live ? [describeChange(live, held)] : []),
          ...(recovery ? [`This recovers run ${recovery.of.id}, as ${recovery.why}.`] : []),
          ...(status && isRecovering && !recovery ? [`This change ends run ${status.id}, which was recovering.`] : []),
          ...(resumes
            ? [`The ranks start from the last whole checkpoint of run ${resumes.join(", or else of ")}, if it has one.`]
            : []),
          ...(goesOn && cutShort && !resumes ? [STARTS_FROM_NOTHING] : []),
          ...(pending && !held && !recovery && !resumes ? describeFreshStart(situation) : []),
        ],
  };
}

/** For a run that starts without the checkpoint of the one before. */
function describeFreshStart({ model, memory, survey }: Situation): string[] {
  const results = memory.ledger?.results ?? survey.ledger.results;
  if (!results || !model.publish) return [];
  const last = memory.run?.id ?? listRuns(results).find(({ folder }) => outcomeIn(folder) !== "not started")?.id;
  if (last === undefined) return [];
  const folder = runFolder(results, last);
  // Until its end has come home, its hosts may hold one that has not been fetched.
  const mayHaveOne = memory.daemonJob?.orders?.checkpoint !== undefined && outcomeIn(folder).endsWith("started");
  if (!mayHaveOne && !new CheckpointStore(folder).latest) return [];
  if (model.isFromOptions) return ["It begins from nothing. To go on from the last checkpoint, pass --resume."];
  const how = `${model.run.checkpoint ? "" : "keep run.checkpoint and "}pass --resume to up, or under plain pulumi set muster:resume`;
  return [
    `Training will begin again from nothing. To go on from the last checkpoint of run ${last.slice(0, 8)}, ${how}.`,
  ];
}

/** An input that was going at the last publish may be home by now. */
function awaitsOthers({ source, survey }: Situation): boolean {
  const published = metadataIn(publishedTree(survey.ledger.stack)).inputs;
  return goingAmong(published).join() !== goingAmong(source?.inputs).join();
}

/** A failed publish leaves the old inputs in the state and no manifest on disk. */
function manifestIsLost({ memory, survey }: Situation, pending: boolean): boolean {
  const { stack } = survey.ledger;
  // On a machine that did not publish, a run that has started needs no manifest.
  if (!pending && !hasKit(stack)) return false;
  try {
    return readManifest(publishedTree(stack))?.run !== memory.published?.run;
  } catch (error) {
    if (error instanceof UserError) return true;
    throw error;
  }
}

/** The hosts and containers that ranks are running in, and that this operation removes. */
function groundLost({ survey, nodeIntents, memory }: Situation, { ranks }: RunStatus): string[] {
  const hosts = survey.leaving.map((site) => site.name).filter((name) => ranks.some(({ host }) => host === name));
  const undisturbed = new Set([...nodeIntents].flatMap(([node, { restarts }]) => (restarts ? [] : [roleOf(node)])));
  const containers = ranks.flatMap(({ worker: key, host }) => {
    const container = memory.containerOf({ key, host });
    return container && !undisturbed.has(roleOf({ key, host })) ? [`the container ${container} on ${host}`] : [];
  });
  return [...hosts, ...new Set(containers)];
}

function describeChange(status: RunStatus, held: boolean): string {
  const run = `run ${status.id} (${plural(status.ranks.length, "rank")}: ${summarise(status)})`;
  if (status.turn?.state === "waiting") return `This change takes the place of run ${status.id} in the queue.`;
  if (held) return `Leaving ${run} to finish, as run.on_change is keep. The first up after that starts the new one.`;
  return `This change ends ${run}. Set run.on_change: keep to let it finish.`;
}

function describeFailure(status: RunStatus, pending: boolean): string[] {
  if (status.state !== "failed" || (pending && !wasCutShort(status))) return [];
  const failed = firstFailure(status);
  const cause = status.lost
    ? `as ${status.lost} fell silent`
    : status.job?.ending
      ? `as ${status.job.ending}`
      : failed && `first at rank ${failed.rank} on ${failed.host}`;
  if (status.turn?.state === "missed") return [`Run ${status.id} is started again. ${describeTurn(status.turn)}`];
  const next = pending
    ? "Its program did not end it, so it starts again."
    : "It runs again only after a change, or with muster:rerun.";
  return [`Run ${status.id} has failed${cause ? `, ${cause}` : ""}. ${next}`];
}
