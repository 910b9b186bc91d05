import type { ClusterModel } from "../../config/model";
import type { RunPlace } from "../../config/places";
import { UserError } from "../../config/user-error";
import { lookAt } from "../../host/look";
import type { StackIdentity } from "../../host/site";
import { needsGpus } from "../../plan/fitting";
import { soleWorkerOf } from "../../plan/host-queue";
import { assertDistinctContainers } from "../../plan/nodes";
import type { Seat } from "../../plan/placement";
import { atPlace, hasChoice } from "../../plan/places";
import { planCluster, windowOf, type Plan } from "../../plan/plan";
import { assertNotMoving, queuedRun, statusOf } from "../../run/hosts/advance";
import { waitsOnHost } from "../../run/lifecycle/queries";
import { mayBeRunning, mayHaveWork, runStatus, wasCutShort } from "../../run/lifecycle/status";
import { seatingOf } from "../../run/reconcile/lost-hosts";
import { placingOf, whileQueued } from "../../run/reconcile/placing";
import { isDown } from "../../sources/cloud/rentals";
import { type HostWait, type Recovery, type Wait } from "../../store/jobs";
import { holdersFirst } from "../../store/results/layers";
import { goingAmong, type SourceState } from "../../store/source/published";
import { readRunState } from "../../store/state-file";
import type { ClusterRequest } from "./request";

/** Where an operation puts the workers, once it has looked at the hosts. */
export interface Seated {
  /** While the run is queued, these two have only what the stack has already. */
  readonly model: ClusterModel;
  readonly plan: Plan;
  readonly recovery?: Recovery;
  readonly wait?: Wait;
  readonly hostWait?: HostWait;
  readonly news: readonly string[];
}

export function planFor(
  { model, memory, seats: preferred }: Pick<ClusterRequest, "model" | "memory" | "seats">,
  seats?: readonly Seat[],
): Plan {
  const plan = planCluster(model, seats?.length ? seats : preferred, memory.lanes);
  assertDistinctContainers(plan.nodes);
  return plan;
}

/** A run stays in its place for as long as it goes on. A new one begins at the file's first, and waits in all. */
export async function placeFor(
  request: ClusterRequest,
  stack: StackIdentity,
  job: string,
): Promise<RunPlace | undefined> {
  const { model, memory, daemonRequest } = request;
  const { launched, ticket } = readRunState(stack);
  if (daemonRequest) {
    const isCarriedOn = request.queue !== true || ticket?.isServed;
    const place =
      (ticket?.isServed && request.queue ? undefined : daemonRequest.place) ??
      (isCarriedOn ? launched?.place : undefined);
    return place && (place.hosts ?? place.cluster ?? place.kind !== model.places[0]) ? place : undefined;
  }
  assertNotMoving(stack);
  const place = memory.ledger?.place;
  if (!place) return undefined;
  const there = { ...request, model: atPlace(model, place) };
  return (await startsRun(there, stack, job, planFor(there, memory.ledger.seats))) ? undefined : place;
}

export async function seat(
  request: ClusterRequest & Pick<SourceState, "inputs">,
  stack: StackIdentity,
  job: string,
  isPreview: boolean,
): Promise<Seated> {
  const { model, memory, daemonRequest } = request;
  const isSameJob = memory.step("launch")?.job === job;
  const isTurn = daemonRequest !== undefined && request.queue === true;
  if (daemonRequest?.onlyEndsVms) {
    // A VM that the run goes on without is not brought back.
    const rest = { ...model, machines: new Map([...model.machines].filter(([, machine]) => !isDown(machine, memory))) };
    return { model: rest, plan: planFor({ ...request, model: rest }, memory.ledger?.seats), news: [] };
  }
  // Its ranks have started, and the up was cut short before it could store that.
  if (isTurn && readRunState(stack).ticket?.isServed)
    return { model, plan: planFor(request, memory.ledger?.seats), news: [] };
  if (daemonRequest?.move) return seatMove(request, stack, isSameJob, daemonRequest.move);
  const {
    seats,
    recovery,
    news = [],
    forgone,
  } = await seatingOf(model, memory, isSameJob, isTurn ? undefined : daemonRequest);
  if (recovery) {
    const rest = { ...model, machines: new Map([...model.machines].filter(([host]) => !forgone?.includes(host))) };
    const plan = planFor({ ...request, model: rest }, seats);
    return {
      model: rest,
      plan: daemonRequest?.place ? await withFreeGpus(request, stack, plan) : plan,
      recovery,
      news,
    };
  }
  const plan = planFor({ ...request, model: nearInputs(model, request.inputs) }, seats);
  if (goingAmong(request.inputs).length > 0) return { model, plan, hostWait: {}, news };

  // The daemon has chosen among the places.
  const waitsInAll = hasChoice(model) && !model.at && !daemonRequest?.place;
  const isQueued = queuedRun(stack) !== undefined || waitsOnHost(readRunState(stack));
  const queues = (request.queue === true || model.run.queue || waitsInAll || isQueued) && !windowOf(model);
  const mayMove = plan.workers.some((worker) => needsGpus(worker) && (queues || worker.group.pool.length > 1));
  const starts = (mayMove || waitsInAll) && (await startsRun(request, stack, job, plan));
  const placing = await placingOf({
    stack,
    model,
    memory,
    plan,
    starts,
    queues,
    waitsInAll: waitsInAll && starts,
    isPreview,
    silent: daemonRequest?.silent,
  });
  const all = [...news, ...placing.news];
  const hostWait = starts ? placing.hostWait : standingWait(stack);
  if (!placing.wait)
    return { model, plan: placing.seats ? planFor(request, placing.seats) : plan, hostWait, news: all };
  const bare = whileQueued(model, memory, plan);
  return {
    model: bare.model,
    plan: { ...planFor({ memory, model: bare.model }, bare.seats), lost: [] },
    wait: placing.wait,
    news: all,
  };
}

/** For an edit that leaves the job as it is, and yet replaces the run that waits on its host. */
function standingWait(stack: StackIdentity): HostWait | undefined {
  const state = readRunState(stack);
  const number = state.launched?.number;
  return waitsOnHost(state) ? { place: number === undefined ? undefined : { number, since: Date.now() } } : undefined;
}

/** The ranks are still running where they were, and are stopped only by the launch. */
async function seatMove(
  request: ClusterRequest,
  stack: StackIdentity,
  isSameJob: boolean,
  move: "on" | "back",
): Promise<Seated> {
  const { model, memory } = request;
  const { launched } = readRunState(stack);
  if (!launched?.move || !memory.run) throw new UserError("The stack's run is no longer to move.");
  if (!isSameJob && move === "on") throw new UserError("The stack's file has been changed since this run started.");
  const { restarts } = runStatus(launched.run, await lookAt(launched.sites, "report"));
  const recovery = { of: memory.run, why: launched.move.why, restarts, notBefore: 0, silent: [], move };
  const plan = planFor(request, launched.seats);
  return { model, plan: move === "on" ? await withFreeGpus(request, stack, plan) : plan, recovery, news: [] };
}

/** For a run that goes on in another place. Its GPUs there are reserved. */
async function withFreeGpus(request: ClusterRequest, stack: StackIdentity, plan: Plan): Promise<Plan> {
  const { model, memory } = request;
  const { seats, wait } = await placingOf({
    stack,
    model,
    memory,
    plan,
    starts: true,
    queues: true,
    goesOn: true,
    isPreview: false,
  });
  if (wait) throw new UserError("The GPUs that the run needs there are not free. muster gpus shows who has them.");
  return seats ? planFor(request, seats) : plan;
}

/** A new worker takes the first of its hosts that will do, so those that hold the inputs go to the front. */
function nearInputs(model: ClusterModel, inputs: SourceState["inputs"]): ClusterModel {
  if (!inputs) return model;
  return { ...model, groups: model.groups.map((group) => ({ ...group, pool: holdersFirst(group.pool, inputs) })) };
}

/** As `decide` will find, which needs the workers to have been placed. */
async function startsRun(
  { model, memory }: ClusterRequest,
  stack: StackIdentity,
  job: string,
  plan: Plan,
): Promise<boolean> {
  const { run } = memory;
  if (!model.publish || !run) return model.publish !== undefined;
  // An earlier release has stored no job.
  const isEdited = (memory.step("launch")?.job ?? job) !== job || (run.maxRestarts ?? 0) !== model.run.max_restarts;
  const isMoved = plan.rankWorkers.some(({ host, key }) =>
    run.members.every((member) => member.host !== host || member.key !== key),
  );
  if (isEdited && model.run.on_change !== "keep") return true;
  const sites = memory.sites.filter(({ name }) => run.members.some(({ host }) => host === name));
  const status = statusOf(stack, run, await lookAt(sites, "report"));
  // The file may now let a run that waits on its host start sooner.
  const hasOtherWays = model.run.share_devices || soleWorkerOf(model, plan)?.group.pool.length !== 1;
  if (status.turn?.state === "waiting" && hasOtherWays) return true;
  if (model.run.on_change === "keep" && mayHaveWork(status)) return false;
  return (
    isEdited || isMoved || wasCutShort(status) || (readRunState(stack).starting?.job === job && !mayBeRunning(status))
  );
}
