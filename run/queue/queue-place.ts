import { declaredCount } from "../../config/topology-rules";
import { call, inParallel, type Reply } from "../../host/call";
import type { SettingsOf } from "../../host/protocol";
import type { Site, StackIdentity } from "../../host/site";
import { groupBy } from "../../plan/collections";
import { couldUse, fit, ifAllWereFree, needsGpus, shareOut } from "../../plan/fitting";
import { slug } from "../../plan/names";
import type { PlacedWorker } from "../../plan/placement";
import { ticketsAhead } from "../../plan/tickets";
import type { HostProbes } from "./host-probes";

// Well within the 30 s after which a ticket lapses; see tickets.sh.
const RENEW_EVERY = 7000;

/** A host is told this in place of a date, since its clock may differ. */
export function secondsWaited({ since }: { readonly since: number }): number {
  return Math.max(0, Math.round((Date.now() - since) / 1000));
}

/**
 * A stack's place in the queues of its hosts. Its number is the same on all of them, so all jobs stand in one order, and
 * the first in it waits for no other. It holds no GPU until it can have them all.
 */
export class QueuePlace {
  constructor(
    private readonly stack: StackIdentity,
    private readonly hostProbes: HostProbes,
    private readonly place: { readonly number: number; readonly since: number },
  ) {}

  private ticketFor(vendor = "nvidia"): Omit<SettingsOf<"reserve">, "devices"> {
    const { workers } = this.hostProbes.demand;
    const count = workers.filter(needsGpus).reduce((sum, { group }) => sum + (declaredCount(group.devices) ?? 1), 0);
    const waited = secondsWaited(this.place);
    return { number: this.place.number, stack_name: slug(this.stack.name), count, vendor, waited };
  }

  /** It would fit on the hosts that answer, if they were free. */
  get isFeasible(): boolean {
    return fit(this.hostProbes.demand, ifAllWereFree(this.hostProbes)) !== undefined;
  }

  /** Puts its ticket on one host, and probes that. With `seen`, it first waits a little for the queue there to change. */
  async stand(
    site: Site,
    more: Partial<Pick<SettingsOf<"stand_in_line">, "seen" | "resets" | "could_use">>,
  ): Promise<Reply<"stand_in_line">> {
    const probe = this.hostProbes.probes.get(site.name);
    // A job that waits for a silent host keeps nobody else waiting.
    const usable = probe && this.isFeasible ? couldUse(this.hostProbes.demand, site.name, probe) : undefined;
    const ticket = {
      ...this.ticketFor(usable?.vendor === "amd" ? "amd" : undefined),
      could_use: usable?.devices.join("+") ?? "",
    };
    const reply = await call(site, "stand_in_line", { ...this.hostProbes.settingsFor(site), ...ticket, ...more });
    this.hostProbes.take(site, reply);
    return reply;
  }

  async standEverywhere(): Promise<void> {
    const sites = this.hostProbes.gpuSites.filter(({ name }) => !this.hostProbes.silent.has(name));
    await inParallel(sites, (site) => this.stand(site, { resets: true }));
  }

  /** Where its workers go, if its turn has come. */
  get turn(): PlacedWorker[] | undefined {
    return fit(this.hostProbes.demand, this.hostProbes);
  }

  /** How many jobs come before it. */
  get ahead(): number {
    const tickets = [...this.hostProbes.probes.values()].flatMap(ticketsAhead).filter(({ isGranted }) => !isGranted);
    return new Set(tickets.map(({ id }) => id)).size;
  }

  /** Takes all the GPUs of its turn, or none. They stay its own for as long as its tickets live, or until its ranks have them. */
  async reserve(workers: readonly PlacedWorker[]): Promise<boolean> {
    const byHost = groupBy(workers.filter(needsGpus), ({ host }) => host);
    const sites = this.hostProbes.gpuSites.filter(({ name }) => !this.hostProbes.silent.has(name));
    const [chosen, others] = [true, false].map((isChosen) =>
      sites.filter(({ name }) => byHost.has(name) === isChosen),
    ) as [Site[], Site[]];
    const replies = await inParallel(chosen, (site) => {
      const probe = this.hostProbes.probes.get(site.name);
      const onGpus =
        (probe && shareOut(byHost.get(site.name) ?? [], probe))?.filter(({ vendor }) => vendor !== "cpu") ?? [];
      const devices = onGpus.flatMap((each) => each.devices.map(String));
      return call(site, "reserve", {
        ...this.ticketFor(onGpus[0]?.vendor),
        devices,
        share: this.hostProbes.settingsFor(site).share,
      });
    });
    if (replies.some(({ status }) => status !== 0)) {
      await this.standEverywhere();
      return false;
    }
    await inParallel(others, (site) => call(site, "withdraw_ticket", {}));
    return true;
  }

  /** For as long as this process lives. An `up` may build for minutes before the daemon or the ranks take over. */
  keepAlive(): void {
    const sites = this.hostProbes.gpuSites.filter(({ name }) => !this.hostProbes.silent.has(name));
    setInterval(() => void inParallel(sites, (site) => call(site, "renew_ticket", {})), RENEW_EVERY).unref();
  }
}
