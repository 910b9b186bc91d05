import { setTimeout as sleep } from "node:timers/promises";
import pLimit from "p-limit";
import type { ClusterModel } from "../../config/model";
import { UserError } from "../../config/user-error";
import { say } from "../../host/narration";
import { needsGpus } from "../../plan/fitting";
import { place, type Seat } from "../../plan/placement";
import { queuedRun } from "../../run/hosts/advance";
import { OutOfSight, wait } from "../../run/launch/wait";
import type { Snapshot } from "../../run/publish/sweep-snapshot";
import { capabilitiesOf } from "../../sources/table";
import { runFolder } from "../../store/results/results";
import { storedOwner } from "../../store/stack-config";
import type { Result } from "../pulumi/confirmation";
import { assertDone, DESTROY, operate, type Onlooker } from "../pulumi/operation";
import { Workspace } from "../pulumi/workspace";
import { claimStack } from "../stack/ownership";
import { carryOut } from "../stack/request";
import { awaitLaunch, waitJob } from "../stack/started-run";
import { recallOwn } from "../stack/target";
import { Teardown } from "../stack/teardown";
import { sweepOwner } from "./owner";
import { modelAt, type Point, type PointOutcome, type SweepRecord } from "./record";

function tell({ stack, values }: Point, news: string): void {
  const named = Object.entries(values).map((pair) => pair.join("="));
  say(`${new Date().toLocaleTimeString("sv")} ${stack} (${named.join(" ")}): ${news}`);
}

async function failureOf(work: Promise<unknown>): Promise<string | undefined> {
  try {
    await work;
    return undefined;
  } catch (error) {
    if (error instanceof UserError && !(error instanceof OutOfSight)) return error.message;
    throw error;
  }
}

/** For a failure, which may be that of a program that Ctrl-C has reached first. Rejects if so. */
export function heedInterrupt(signal: AbortSignal): Promise<void> {
  return sleep(100, undefined, { signal });
}

/** Takes points from their `up` to their `destroy`. Each can be taken up again from wherever it was left. */
export class SweepRunner {
  // So that points which need GPUs take their tickets in the grid's order.
  private readonly inOrder = pLimit(1);
  private readonly seats = new Map<Point, readonly Seat[]>();
  private readonly operations = new Set<Promise<unknown>>();

  constructor(
    private readonly record: SweepRecord,
    private readonly snapshot: Snapshot,
    private readonly interrupt: AbortSignal,
  ) {}

  async run(point: Point): Promise<void> {
    if (!this.record.outcomeOf(point)) {
      const outcome = await this.runToEnd(point).catch((error: unknown) => {
        if (!(error instanceof OutOfSight)) throw error;
        tell(point, `is left up. ${error.message}`);
      });
      this.interrupt.throwIfAborted();
      if (!outcome) return;
      this.record.record(point, outcome);
      tell(point, [outcome.state, outcome.error?.replace(/^/gm, "  ")].filter(Boolean).join("\n"));
    }
    await this.takeDown(point);
  }

  async takeDown(point: Point): Promise<void> {
    const workspace = await Workspace.open(point.stack);
    const teardown =
      workspace.recall().ledger && new Teardown(await recallOwn(this.snapshot.file, { stack: point.stack }));
    const news = async (lines: Promise<string[]> | string[] = []): Promise<void> => {
      const text = (await lines).join("\n  ");
      if (text) tell(point, text);
    };
    await news(teardown?.discards());
    await news(teardown?.prepare());
    const failure =
      teardown &&
      (await this.operate(workspace, () => operate(workspace, [...DESTROY, "--continue-on-error"], {}, this.onlooker)));
    await news(teardown?.notes());
    this.seats.delete(point);
    if (failure) tell(point, `could not be taken down\n${failure.replace(/^/gm, "  ")}`);
  }

  /** Pulumi must be left to save its state. */
  async settle(): Promise<void> {
    await Promise.allSettled(this.operations);
  }

  private get onlooker(): Onlooker {
    return { interrupt: this.interrupt };
  }

  private async operate(workspace: Workspace, operation: () => Promise<Result>): Promise<string | undefined> {
    this.interrupt.throwIfAborted();
    const outcome = workspace.aheadOfDaemon(operation);
    const work = failureOf(outcome.then(assertDone));
    this.operations.add(work);
    const failure = await work.finally(() => this.operations.delete(work));
    if (failure) await heedInterrupt(this.interrupt);
    this.interrupt.throwIfAborted();
    return failure;
  }

  private async runToEnd(point: Point): Promise<PointOutcome> {
    const workspace = await Workspace.open(point.stack);
    const model = modelAt(this.snapshot, point);
    const seats = this.seat(point, model, workspace);
    const bringUp = (): Promise<string | undefined> => this.bringUp(point, model, workspace, seats);
    const mayQueue = place(model.groups).some(
      (worker) => needsGpus(worker) && capabilitiesOf(model, worker.host).standsReady,
    );
    const refusal = await (mayQueue ? this.inOrder(bringUp) : bringUp());
    const isQueued = queuedRun(workspace.recall().ledger?.stack) !== undefined;
    // One that was resumed may be running, whatever has kept this up from passing.
    if (refusal && !isQueued && !workspace.recall().run) return { state: "not started", error: refusal };
    if (isQueued) tell(point, "waits for free GPUs");
    await awaitLaunch({ workspace }, this.interrupt);
    const recalled = await recallOwn(this.snapshot.file, { stack: point.stack });
    if (!recalled.memory.run)
      return { state: "not started", error: await failureOf(Promise.resolve(recalled).then(waitJob)) };
    const job = waitJob(recalled);
    const doing = job.run.wasQueued ? "waits for free GPUs" : "running";
    tell(point, `${doing} on ${job.sites.map(({ name }) => name).join(", ")}`);
    const heed = (): void => this.interrupt.throwIfAborted();
    const error = await failureOf(wait({ ...job, isPoint: true }, { running: heed, copying: heed }));
    const results = runFolder(job.results, job.run.id);
    return error ? { state: "failed", results, error } : { state: "succeeded", results };
  }

  /** Spreads the points over their hosts. Whether those have the GPUs free is for each one's `up` to see. */
  private seat(point: Point, { groups }: ClusterModel, workspace: Workspace): readonly Seat[] {
    const others = [...this.seats.values()].flat();
    const load = (host: string): number => others.filter((seat) => seat.host === host).length;
    const spread = groups.map((group) => ({ ...group, pool: group.pool.toSorted((a, b) => load(a) - load(b)) }));
    const seats =
      workspace.recall().ledger?.seats ?? place(spread).map(({ type, index, host }) => ({ type, index, host }));
    this.seats.set(point, seats);
    return seats;
  }

  private async bringUp(
    point: Point,
    model: ClusterModel,
    workspace: Workspace,
    seats: readonly Seat[],
  ): Promise<string | undefined> {
    workspace.installPlugins([...model.machines.values()].map(({ cloud }) => cloud));
    if (!workspace.exists()) workspace.create();
    const { file } = this.snapshot;
    const config = { "muster:snapshot": this.record.snapshotFile, "muster:vars": point.variables };
    await claimStack(point.stack, file, { config, claimant: sweepOwner(this.record) });
    const values = { PWD: point.variables.PWD ?? process.env.PWD ?? process.cwd() };
    const request = { file, owner: storedOwner(point.stack), values, seats, queue: true };
    return this.operate(workspace, () => carryOut(workspace, request, [], this.onlooker));
  }
}
