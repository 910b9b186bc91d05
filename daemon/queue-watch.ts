import { setTimeout as sleep } from "node:timers/promises";
import { plural } from "../config/amounts";
import { call } from "../host/call";
import { monotonic } from "../host/clock";
import type { Site, StackIdentity } from "../host/site";
import { listed } from "../plan/host-list";
import { place } from "../plan/placement";
import { isBeingChanged } from "../run/hosts/advance";
import type { QueueObservation } from "../run/lifecycle/events";
import { modelFrom, reopened } from "../run/publish/given";
import { HostProbes } from "../run/queue/host-probes";
import { QueuePlace } from "../run/queue/queue-place";
import { type ClusterOrders, type QueueOrders } from "../store/jobs";
import type { QueueTicket } from "../store/run-state";
import { readRunState } from "../store/state-file";
import { BidWatch } from "./bid-watch";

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
  private readonly bid?: BidWatch;
  /** The user's own hosts, among those that have the ticket. */
  private readonly sites: readonly Site[];
  private readonly opened: Promise<unknown>;

  constructor(
    private readonly stack: StackIdentity,
    private readonly ticket: QueueTicket,
    { given, wait }: QueueOrders,
    cluster?: ClusterOrders,
  ) {
    this.sites = ticket.sites.filter(({ name }) => name !== cluster?.site.name);
    this.bid = cluster && this.sites.length < ticket.sites.length ? new BidWatch(stack, cluster) : undefined;
    const model = modelFrom(reopened(given), stack.name);
    const workers = place(model.groups, wait.seats);
    const movable = new Set(workers.filter((_, position) => wait.movable.includes(position)));
    const names = this.sites.map(({ name }) => name);
    this.probes = new HostProbes(model, { workers, movable }, new Map(this.sites.map((site) => [site.name, site])));
    this.place = new QueuePlace(stack, this.probes, ticket);
    // A host that takes long to fail does not hold up the start on the others.
    for (const name of names) this.probes.silent.add(name);
    this.opened = Promise.race([this.probes.scout(names), sleep(5000)]);
    for (const site of this.sites) this.opened.then(() => this.keepTicket(site)).catch(() => undefined);
  }

  close(): void {
    this.isClosed = true;
    this.bid?.close();
  }

  isFor({ run, since }: QueueTicket): boolean {
    return run === this.ticket.run && since === this.ticket.since;
  }

  private get hasTurn(): boolean {
    return this.sites.length > 0 && this.place.turn !== undefined;
  }

  /** For after an `up`. */
  distrust(): void {
    this.unheard = new Set(this.sites.filter(({ name }) => !this.probes.silent.has(name)));
  }

  /** Once there is news, or after a while. */
  async look(): Promise<QueueObservation> {
    await this.opened;
    await Promise.race([new Promise<void>((resolve) => (this.onNews = resolve)), sleep(this.hasTurn ? 100 : 2000)]);
    for (const end = monotonic() + 15_000; this.isQueued && this.unheard.size > 0 && monotonic() < end;)
      await sleep(100);
    this.unheard.clear();
    const { ahead, isFeasible } = this.place;
    const wait = isFeasible
      ? `waits for free GPUs, behind ${plural(ahead, "job")}`
      : "does not fit on those that answer";
    const own = this.sites.length > 0 ? `${listed(this.sites.map(({ name }) => name))}: it ${wait}` : undefined;
    return {
      hasTurn: this.hasTurn,
      ahead,
      silent: [...this.probes.silent],
      hasNodes: this.bid?.hasNodes,
      waited: (Date.now() - this.ticket.since) / 1000,
      standing: { own, slurm: this.bid?.standing },
    };
  }

  private get isQueued(): boolean {
    const { ticket } = readRunState(this.stack);
    return !this.isClosed && ticket !== undefined && this.isFor(ticket);
  }

  private async keepTicket(site: Site): Promise<void> {
    const stands = (): boolean => this.isQueued && !readRunState(this.stack).ticket?.isServed;
    for (let seen: string | undefined; !this.isClosed;) {
      const { operation, daemon, ticket: now } = readRunState(this.stack);
      if (operation === "start" || now?.tries || !stands()) {
        // The up sees to the tickets from the moment at which it has begun to. With its number, it can come back to its place.
        await call(site, (now?.tries ?? "own") === "own" ? "renew_ticket" : "withdraw_ticket", {});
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
