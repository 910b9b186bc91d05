import { setTimeout as sleep } from "node:timers/promises";
import { monotonic } from "../host/clock";
import type { Site, StackIdentity } from "../host/site";
import { atPlace } from "../plan/places";
import { reseat } from "../plan/reseating";
import { lookAt } from "../host/look";
import type { Observation, Rules } from "../run/lifecycle/events";
import { isSameAttempt } from "../run/lifecycle/following";
import { hostsToClean, runToFollow } from "../run/lifecycle/queries";
import { modelFrom, reopened } from "../run/publish/given";
import { isPast } from "../sources/cloud/rentals";
import type { Orders } from "../store/jobs";
import type { RunState } from "../store/run-state";
import { readRunState } from "../store/state-file";
import { QueueWatch } from "./queue-watch";
import { RunWatch } from "./run-watch";

/** Looks at whatever the run's state says is to be looked after. */
export class Observer {
  private run?: RunWatch;
  private queue?: QueueWatch;
  /** By a retired site's id. It may never come back, so it is asked less and less often. */
  private readonly absences = new Map<string, { since: number; askedAt: number; isBack: boolean }>();

  constructor(
    private readonly stack: StackIdentity,
    private readonly orders: Orders | undefined,
  ) {}

  /** It first waits for as long as is fitting. */
  async observe(): Promise<Omit<Observation, "locks">> {
    const state = readRunState(this.stack);
    this.turnTo(state);
    const queue = await this.queue?.look();
    if (!queue) await this.pause(state, this.run?.pauseIn(state) ?? 1000);
    const now = readRunState(this.stack);
    const run =
      this.run && isSameAttempt(runToFollow(now)?.run, this.run.launched.run) ? await this.run.look(now) : undefined;
    return {
      kind: "observed",
      date: Date.now(),
      rules: this.orders && rulesOf(this.stack, this.orders),
      run,
      queue,
      returned: this.returned(now),
    };
  }

  close(): void {
    this.run?.close();
    this.queue?.close();
  }

  afterOperation(): void {
    this.queue?.distrust();
  }

  private turnTo(state: RunState): void {
    const { stack, orders } = this;
    const { ticket, policy } = state;
    const isQueued = orders?.queue !== undefined && ticket?.run === orders.run;
    const followed = isQueued ? undefined : runToFollow(state);
    const queue = isQueued ? orders.queue : ticket?.leaves && orders?.places;
    if (!queue || !ticket || this.queue?.isFor(ticket) === false) {
      this.queue?.close();
      this.queue = undefined;
    }
    if (queue && ticket) this.queue ??= new QueueWatch(stack, ticket, queue, orders?.places?.cluster);

    if (this.run && isSameAttempt(followed?.run, this.run.launched.run)) return;
    this.run?.close();
    const own = orders?.run === followed?.run.id && policy ? orders : undefined;
    this.run = followed && new RunWatch(stack, followed, own);
  }

  /** A command that moves the run cuts it short. */
  private async pause({ launched }: RunState, milliseconds: number): Promise<void> {
    for (const end = monotonic() + milliseconds; monotonic() < end;) {
      await sleep(Math.min(500, end - monotonic()));
      const now = readRunState(this.stack).launched;
      if (now?.run.id !== launched?.run.id || now?.phase.name !== launched?.phase.name || now?.move) return;
    }
  }

  /** Each answer is told once. */
  private returned(state: RunState): Site[] {
    const now = monotonic();
    return hostsToClean(state).filter((site) => {
      const absence = this.absences.get(site.id) ?? { since: now, askedAt: -Infinity, isBack: false };
      const { isBack } = absence;
      this.absences.set(site.id, absence);
      absence.isBack = false;
      if (isBack || now - absence.askedAt < Math.min(30_000, 2000 + (now - absence.since) / 60)) return isBack;
      absence.askedAt = Infinity;
      void lookAt([site], "report").then((looks) =>
        Object.assign(absence, { askedAt: monotonic(), isBack: looks.size > 0 }),
      );
      return false;
    });
  }
}

function rulesOf(stack: StackIdentity, { run, cluster, project, machines = [], recovery, places }: Orders): Rules {
  return {
    run,
    target: { cluster, project },
    machines: machines.map(({ host, name, renewableUntil }) => ({ host, name, isOver: isPast(renewableUntil) })),
    places: places && { first: places.first, own: places.own, cluster: places.cluster?.site, after: places.after },
    recovery: recovery && {
      timeout: recovery.seconds * 1000,
      hosts: recovery.hosts.map(({ name }) => name),
      reseat: (launched, avoided) =>
        reseat(
          atPlace(modelFrom(reopened(recovery.given), stack.name), launched.place),
          launched.seats ?? [],
          new Set(avoided),
          launched.run.members,
        ),
    },
  };
}
