// The runs of one command that cannot all start at once: a grid's, or one that waits for others. A process of their own
// starts them, so that they outlast the terminal.
import { once } from "node:events";
import * as fs from "node:fs";
import * as path from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { addressing } from "../../config/advice";
import { loadText } from "../../config/load";
import { messageOf, UserError } from "../../config/user-error";
import { listening } from "../../host/narration";
import { unlessGone } from "../../host/paths";
import type { GpusByHost } from "../../plan/spread";
import { queuedRun } from "../../run/hosts/advance";
import { hasStarted, hasStarter, isOpen, standingOfRun } from "../../run/hosts/standing";
import { awaitRun, awaitSuccess } from "../../run/launch/await-run";
import { notify } from "../../run/launch/notify";
import type { Happening } from "../../run/lifecycle/queries";
import { indexIn, readSource } from "../../run/publish/source";
import { seedSnapshot } from "../../run/publish/stack-source";
import { withForebears } from "../../run/reconcile/inputs";
import { AT_JOB_LIMIT } from "../../sources/slurm/request";
import { History, type RunEntry } from "../../store/history/history";
import { linkRuns } from "../../store/history/links";
import { titleOf } from "../../store/history/naming";
import { bytesIn } from "../../store/history/summaries";
import type { WaitJob } from "../../store/jobs";
import type { Submission } from "../../store/request";
import { unreserve } from "../../store/reservation";
import { outcomeIn } from "../../store/results/kept-runs";
import { layersOf } from "../../store/results/layers";
import { runFolder } from "../../store/results/results";
import { markLatest, runFileAt } from "../../store/stack-config";
import { stopEach } from "../history/stop";
import { noting } from "../pulumi/operation";
import { awaitRanks } from "../run";
import { hostsOf, runFileOf } from "../run-file";
import { GpuChoice } from "./gpu-choice";
import type { GridPoint } from "../../plan/grid";
import { isAwaitedOnHost, soleHostOf } from "./host-queue";
import { entryFor, orderAt, type RunOrder } from "./order";
import { begin, renewed } from "./start";

/** It holds secrets, so it travels on a pipe. */
export interface BatchJob {
  readonly order: RunOrder;
  readonly entries: readonly RunEntry[];
  readonly point: NonNullable<Submission["point"]>;
  /** Of the source. */
  readonly bytes: number;
}

export interface BatchWatcher {
  readonly interrupt: AbortSignal;
  /** What a start has to say beside its failure. */
  readonly note: (text: string) => void;
  /** This machine has yet to start them. */
  readonly waits: (news: string) => void;
  /** All are in a queue that needs no controller. */
  readonly handedOver: (news: string) => void;
  /** It returns once the run has ended. */
  readonly follow: (entry: RunEntry, job: WaitJob) => Promise<unknown>;
}

const LOOK_AGAIN = 3000;
/** Each run that waits on a host has its own copy of the source and the inputs there, and a daemon on this machine. */
const MOST_ON_HOST = { runs: 20, bytes: 100 * 1024 ** 3 };

const folderOfBatch = (history: History, { batch, id }: RunEntry): string =>
  path.join(history.folder, "batches", `${String(batch)}-${id}`);

/** Copies the source as it is now, so that the user can go on editing, and numbers the runs. */
export function prepareBatch(history: History, order: RunOrder, points: readonly GridPoint[]): BatchJob {
  const { folder, command, options, values } = order;
  const model = loadText(runFileOf(folder, command, options).textWith(folder), runFileAt(folder), {
    variables: values,
  });
  const { publish } = model;
  if (!publish) throw new UserError("There is nothing to publish.");
  dropAbandoned(history);
  const entries = history.enrol((batch) =>
    points.map((grid) => ({ ...entryFor(orderAt(order, grid)), batch, isWaiting: true, grid: options.grid && grid })),
  );
  const [first] = entries as [RunEntry];
  const cache = folderOfBatch(history, first);
  const snapshot = path.join(cache, "source");
  try {
    seedSnapshot(history.id, snapshot, indexIn(cache));
    const { digest, bytes } = readSource(model, publish, cache, snapshot);
    return { order, entries, bytes, point: { sources: { [publish.source.origin]: { digest, folder: snapshot } } } };
  } catch (error) {
    fs.rmSync(cache, { recursive: true, force: true });
    for (const { number } of entries) history.strike(number);
    throw error;
  }
}

/** The copies of batches whose process was killed. */
function dropAbandoned(history: History): void {
  const batches = path.join(history.folder, "batches");
  const names = unlessGone(() => fs.readdirSync(batches)) ?? [];
  const live = new Set(
    history
      .runs()
      .filter(hasStarter)
      .map(({ batch }) => batch),
  );
  for (const name of names)
    if (!live.has(parseInt(name))) fs.rmSync(path.join(batches, name), { recursive: true, force: true });
}

export class Batch {
  private readonly history: History;
  private readonly going = new Set<Promise<unknown>>();
  /** The results of the first run to start, whose packages the others take. */
  private first?: string;
  private readonly hostsInUse = new Set<string>();
  private hasWaited = false;
  private readonly pending: RunEntry[];
  /** By their numbers, the hosts on which runs could not be started. */
  private readonly failedOn = new Map<number, readonly string[]>();
  /** Those of them that are to blame, since the same run has started on another. */
  private readonly leftOut = new Set<string>();
  private readonly choices = new Map<string, GpuChoice>();
  /** The one host in whose queue the runs wait for their GPUs. */
  readonly queuesOn?: string;
  private mostOnHost?: number;

  constructor(
    private readonly job: BatchJob,
    private readonly watcher: BatchWatcher,
  ) {
    this.history = History.of(job.order);
    this.pending = [...job.entries];
    this.queuesOn = job.order.options.gpus ? soleHostOf(this.history, job.order)?.name : undefined;
  }

  /** Returns once all its runs have ended. */
  async run(): Promise<void> {
    const { history, job, watcher } = this;
    const interrupted = watcher.interrupt.aborted ? Promise.resolve() : once(watcher.interrupt, "abort");
    const stopping = interrupted.then(() => stopEach(history, job.entries));
    try {
      while (this.pending.length + this.going.size > 0) {
        // The host may be able to wait for them for one point, and not for the next.
        if (this.pending.length > 0) await this.awaitNeeds();
        const entry = this.pending.shift();
        const { shape, hosts } = job.order.options;
        const queue = shape && !hosts ? "Slurm's queue" : this.queuesOn && `the queue of ${this.queuesOn}`;
        if (!entry && queue && this.first) watcher.handedOver(`in ${queue}`);
        await (entry ? this.startWhenFree(entry) : Promise.race(this.going));
      }
    } catch (error) {
      await this.giveUp(
        job.entries.filter(({ number }) => history.entry(number)?.isWaiting),
        error,
      );
    }
    await Promise.all(this.going);
    if (watcher.interrupt.aborted) await stopping;
    fs.rmSync(folderOfBatch(history, job.entries[0] as RunEntry), { recursive: true, force: true });
    linkRuns(history);
  }

  private isWanted({ number }: RunEntry): boolean {
    return this.history.entry(number)?.isWaiting === true;
  }

  private async awaitNeeds(): Promise<void> {
    const { needs } = this.job.order;
    const going = needs.filter(({ number }) => isOpen(standingOfRun(this.history.entry(number) ?? { number, id: "" })));
    if (going.length === 0 || (this.queuesOn && isAwaitedOnHost(this.history, this.job.order))) return;
    this.hasWaited = true;
    this.watcher.waits(`for run ${going.map(titleOf).join(", and for run ")}`);
    const success = awaitSuccess(this.history, needs).then(() => true);
    const isAnyWanted = (): boolean =>
      this.history.runs().some(({ batch, isWaiting }) => isWaiting && batch === this.job.entries[0]?.batch);
    while (isAnyWanted() && !(await Promise.race([success, sleep(500, false)])));
    success.catch(() => undefined);
  }

  /**
   * The result is the GPUs that it has claimed, or undefined if it is to stand in the hosts' queues. It does that with none of
   * its own runs going, or others could pass it for ever, and on its one host for as long as there is room.
   */
  private async awaitTurn(entry: RunEntry): Promise<GpusByHost | undefined> {
    const { history, job, queuesOn, watcher } = this;
    while (this.isWanted(entry)) {
      const choice = this.choiceFor(entry);
      // A GPU that is free now is of no use to a run whose inputs are not there.
      const isEarly = job.order.needs.some(({ number }) => isOpen(standingOfRun(history.entry(number) ?? entry)));
      const chosen = isEarly ? undefined : await choice?.claim(entry);
      if (chosen ?? this.going.size === 0) return chosen;
      if (queuesOn) {
        const most = (this.mostOnHost ??= this.roomOnHost());
        const hasRoom = this.going.size < most;
        if (hasRoom && (await choice?.couldFit())) break;
        watcher.waits(`for ${queuesOn}, which ${hasRoom ? "does not answer" : `is given ${most} at a time`}`);
      }
      await Promise.race([...this.going, sleep(LOOK_AGAIN)]);
    }
    return undefined;
  }

  private async startWhenFree(entry: RunEntry): Promise<void> {
    // Slurm has a queue of its own.
    const chosen = this.job.order.options.shape ? undefined : await this.awaitTurn(entry);
    const [taken] = this.history.amend([entry.number], ({ isWaiting }) =>
      isWaiting ? { isWaiting: undefined } : { claims: undefined },
    );
    if (!taken || taken.unstarted) return;

    const hosts = [...(chosen?.keys() ?? [])];
    const others = [...this.going];
    const starting = this.start(entry, chosen).catch((error: unknown) =>
      AT_JOB_LIMIT.test(messageOf(error)) ? this.awaitRoom(entry, others) : this.afterFailure(entry, hosts, error),
    );
    const life = starting
      .then((follow) => (typeof follow === "function" ? follow() : undefined))
      .catch((error: unknown) => this.giveUp([entry], error))
      .finally(() => {
        this.history.amend([entry.number], ({ isWaiting }) =>
          isWaiting ? {} : { claims: undefined, starter: undefined },
        );
        this.going.delete(life);
      });
    this.going.add(life);
    // The first on a host installs what the others there take over. If the very first fails, so would the rest.
    if (chosen && !this.queuesOn && hosts.every((host) => this.hostsInUse.has(host))) return;
    await starting.catch((error: unknown) => {
      if (this.first === undefined)
        throw new UserError(`run ${entry.number} of the same grid could not be started`, { cause: error });
    });
  }

  private roomOnHost(): number {
    const { bytes, order } = this.job;
    const inputs = withForebears(this.history.runs(), order.needs).flatMap(({ folder }) => layersOf(folder));
    const each = inputs.reduce((sum, { folder }) => sum + bytesIn(folder), bytes);
    return Math.max(1, Math.min(MOST_ON_HOST.runs, Math.floor(MOST_ON_HOST.bytes / each)));
  }

  private orderFor({ number }: RunEntry): RunOrder {
    const { order } = this.job;
    if (order.options.shape) return order;
    const untried = hostsOf(order.options).filter((host) => !this.failedOn.get(number)?.includes(host));
    const sound = untried.filter((host) => !this.leftOut.has(host));
    return { ...order, options: { ...order.options, hosts: sound.length > 0 ? sound : untried } };
  }

  private choiceFor(entry: RunEntry): GpuChoice | undefined {
    const order = this.orderFor(entry);
    if (order.options.gpus === undefined || order.options.shape) return undefined;
    const key = String(order.options.hosts);
    if (!this.choices.has(key)) this.choices.set(key, new GpuChoice(this.history, order));
    return this.choices.get(key);
  }

  /** The site takes no more jobs of this user's. Any of them may end, so Slurm is asked again every minute. */
  private async awaitRoom(entry: RunEntry, others: readonly Promise<unknown>[]): Promise<void> {
    const { history, watcher } = this;
    const waiting = renewed(history, entry, { isWaiting: true });
    watcher.note(
      `From run ${entry.number} on, the site's limit on jobs holds them back. This machine submits each once there is room.`,
    );
    watcher.waits("for Slurm");
    const room = Promise.race([...others.filter((life) => this.going.has(life)), sleep(60_000)]).then(() => true);
    while (this.isWanted(waiting) && !(await Promise.race([room, sleep(500, false)])));
    this.pending.unshift(waiting);
  }

  /** A host that cannot start a run is soon free again, and would be given all the rest. So the others are tried. */
  private afterFailure(entry: RunEntry, failed: readonly string[], error: unknown): void {
    const { history, job, watcher } = this;
    const now = history.entry(entry.number) ?? entry;
    if (standingOfRun(now).state === "stopped") return void history.amend([entry.number], () => ({ unstarted: {} }));
    const tried = [...(this.failedOn.get(entry.number) ?? []), ...failed];
    const isLast = hostsOf(job.order.options).every((host) => tried.includes(host));
    if (failed.length !== 1 || isLast || watcher.interrupt.aborted || hasStarted(now)) throw error;
    watcher.note(
      `Run ${entry.number} could not be started on ${failed.join()}. ${messageOf(error).replace(/^error: /, "")}`,
    );
    this.failedOn.set(entry.number, tried);
    this.pending.unshift(renewed(history, entry, { isWaiting: true }));
  }

  /** The result follows the run to its end. */
  private async start(entry: RunEntry, chosen: GpusByHost | undefined): Promise<() => Promise<void>> {
    const { history, job, watcher } = this;
    const { options } = this.orderFor(entry);
    const choice = this.choiceFor(entry);
    const order = orderAt({ ...job.order, options: { ...options, save: options.save && !entry.grid } }, entry.grid);
    // An interrupt lets a start finish, and then stops its run.
    const never = new AbortController().signal;
    const onlooker = { interrupt: never, watch: noting(watcher.note) };
    const submission = { point: job.point, versionsOf: this.first };
    const { stack, audience, submitted } = await listening(watcher.note, () =>
      begin({ history, order, entry, choice, chosen, queue: true, submission, onlooker }),
    );
    try {
      if (!submitted) throw new UserError(`Stack ${stack} has another machine as its controller.`);
      if (queuedRun(submitted.workspace.recall().ledger?.stack)) watcher.waits("for GPUs");
      const started = await addressing(audience, () => awaitRanks(submitted, {}, never));
      if (typeof started !== "object") throw new UserError("It was not started.");
      markLatest(stack, true, submitted.epoch);
      // Its host has the say on which GPUs it takes.
      if (this.queuesOn) history.amend([entry.number], () => ({ claims: undefined }));
      for (const { host } of started.run.members) this.hostsInUse.add(host);
      for (const host of this.failedOn.get(entry.number) ?? []) this.leftOut.add(host);
      this.first ??= runFolder(started.results, started.run.id);
      linkRuns(history);
      if (this.hasWaited && !options.shape && !started.run.wasQueued && entry.number === entry.batch)
        await this.notify(entry, "started");
      return async () => {
        await addressing(audience, () => watcher.follow(entry, started));
        // It may be out of sight, or be recovering.
        if (outcomeIn(runFolder(started.results, started.run.id)) === "started") await awaitRun(history, entry.number);
        await this.notify(entry, "ended");
        unreserve(stack);
      };
    } catch (error) {
      unreserve(stack);
      throw error;
    }
  }

  private async giveUp(entries: readonly RunEntry[], error: unknown): Promise<void> {
    const why = messageOf(error).replace(/^It /, "it ");
    this.history.runs();
    const [first] = this.history.amend(
      entries.map(({ number }) => number),
      (entry) => (hasStarted(entry) ? {} : { isWaiting: undefined, unstarted: entry.unstarted ?? { why } }),
    );
    if (first?.grid && !hasStarted(first) && entries.length === 1)
      this.watcher.note(`Run ${first.number} never started: ${why}`);
    if (first) await this.notify(first, "ended");
  }

  private async notify({ number }: RunEntry, happening: Happening): Promise<void> {
    const { folder, options } = this.job.order;
    const entry = this.history.entry(number);
    const hook = options.notify;
    if (hook === undefined || !entry) return;
    await listening(this.watcher.note, () => notify({ hook, folder }, this.history, entry, happening));
  }
}
