import { setTimeout as sleep } from "node:timers/promises";
import { call } from "../host/call";
import { monotonic } from "../host/clock";
import type { Site, StackIdentity } from "../host/site";
import { place } from "../plan/placement";
import { isBeingChanged, queuedRun } from "../run/hosts/advance";
import type { QueueObservation } from "../run/lifecycle/events";
import { modelFrom, reopened } from "../run/publish/given";
import { HostProbes } from "../run/queue/host-probes";
import { QueuePlace } from "../run/queue/queue-place";
import type { QueueOrders } from "../store/jobs";
import type { QueueTicket } from "../store/run-state";
import { readRunState } from "../store/state-file";

/** It keeps no GPU from others for longer than this while a user's command keeps it from starting. */
const LOCKED_OUT_PATIENCE = 60_000;

/** Keeps a queued run's tickets alive, and observes its hosts' queues. */
export class QueueWatch {
  private readonly probes: HostProbes;
  private readonly place: QueuePlace;
  private isClosed = false;
  /** The hosts that have not been probed since the last up, which may have failed for a change on any of them. */
  private unheard = new Set<Site>();
  private onNews = (): void => undefined;
  private readonly opened: Promise<unknown>;

  constructor(
    private readonly stack: StackIdentity,
    private readonly ticket: QueueTicket,
    { given, wait }: QueueOrders,
  ) {
    const model = modelFrom(reopened(given), stack.name);
    const workers = place(model.groups, wait.seats);
    const movable = new Set(workers.filter((_, position) => wait.movable.includes(position)));
    const names = ticket.sites.map(({ name }) => name);
    this.probes = new HostProbes(model, { workers, movable }, new Map(ticket.sites.map((site) => [site.name, site])));
    this.place = new QueuePlace(stack, this.probes, ticket);
    // A host that takes long to fail does not hold up the start on the others.
    for (const name of names) this.probes.silent.add(name);
    this.opened = Promise.race([this.probes.scout(names), sleep(5000)]);
    for (const site of ticket.sites) this.opened.then(() => this.keepTicket(site)).catch(() => undefined);
  }

  close(): void {
    this.isClosed = true;
  }

  /** For after an `up`. */
  distrust(): void {
    this.unheard = new Set(this.ticket.sites.filter(({ name }) => !this.probes.silent.has(name)));
  }

  /** Once there is news, or after a while. */
  async look(): Promise<QueueObservation> {
    await this.opened;
    await Promise.race([new Promise<void>((resolve) => (this.onNews = resolve)), sleep(this.place.turn ? 100 : 2000)]);
    for (const end = monotonic() + 15_000; this.isQueued && this.unheard.size > 0 && monotonic() < end;)
      await sleep(100);
    this.unheard.clear();
    return { hasTurn: this.place.turn !== undefined, ahead: this.place.ahead, silent: [...this.probes.silent] };
  }

  private get isQueued(): boolean {
    return !this.isClosed && queuedRun(this.stack) === this.ticket.run;
  }

  private async keepTicket(site: Site): Promise<void> {
    const stands = (): boolean => this.isQueued && !readRunState(this.stack).ticket?.isServed;
    for (let seen: string | undefined; !this.isClosed;) {
      const { operation, daemon } = readRunState(this.stack);
      if (operation === "start" || !stands()) {
        // The up sees to the tickets from the moment at which it has begun to.
        await call(site, "renew_ticket", {});
        await sleep(2000);
        seen = undefined;
        continue;
      }
      const before = seen;
      // It keeps no GPU from others that it cannot take now, nor while its up is kept from running.
      const isLockedOut = monotonic() - (daemon?.lockedOutSince ?? Infinity) > LOCKED_OUT_PATIENCE;
      const resets = (isLockedOut || !this.place.turn) && !isBeingChanged(this.stack);
      const { records } = await this.place.stand(site, { seen, resets, ...(isLockedOut && { could_use: "" }) });
      seen = records.one("seen");
      // A withdrawal may have crossed with this call. A user's up takes the ticket over.
      const { ticket } = readRunState(this.stack);
      if (!ticket || ticket.isServed) await call(site, "withdraw_ticket", {});
      this.unheard.delete(site);
      this.onNews();
      if (seen === undefined) await sleep(3000);
      else if (seen !== before) await sleep(100);
    }
  }
}
