import { declaredCount } from "../../config/topology-rules";
import { call, inParallel, type Reply } from "../../host/call";
import type { SettingsOf } from "../../host/protocol";
import type { Site, StackIdentity } from "../../host/site";
import { groupBy } from "../../plan/collections";
import { couldUse, fit, ifAllWereFree, needsGpus, shareOut } from "../../plan/fitting";
import { slug } from "../../plan/names";
import type { PlacedWorker } from "../../plan/placement";
import { ticketsAhead } from "../../plan/tickets";
import { readNote, writeNote } from "../daemon/notes";
import type { Scouting } from "./hosts";

// Well within the 30 s after which a ticket lapses; see tickets.sh.
const RENEW_EVERY = 7000;

/**
 * A stack's place in the queues of its hosts. Its number is the same on all of them, so all jobs stand in one order, and
 * the first in it waits for no other. It holds no GPU until it can have them all.
 */
export class Line {
  constructor(
    private readonly stack: StackIdentity,
    private readonly scouting: Scouting,
    private readonly place: { readonly number: number; readonly since: number },
  ) {}

  private ticketFor(vendor = "nvidia"): Omit<SettingsOf<"reserve">, "devices"> {
    const { workers } = this.scouting.demand;
    const count = workers.filter(needsGpus).reduce((sum, { group }) => sum + (declaredCount(group.devices) ?? 1), 0);
    const waited = Math.max(0, Math.round((Date.now() - this.place.since) / 1000));
    return { number: this.place.number, stack_name: slug(this.stack.name), count, vendor, waited };
  }

  /** It would fit on the hosts that answer, if they were free. */
  get isFeasible(): boolean {
    return fit(this.scouting.demand, ifAllWereFree(this.scouting)) !== undefined;
  }

  /** Puts its ticket on one host, and probes that. With `seen`, it first waits a little for the queue there to change. */
  async stand(
    site: Site,
    more: Partial<Pick<SettingsOf<"stand_in_line">, "seen" | "resets" | "could_use">>,
  ): Promise<Reply<"stand_in_line">> {
    const probe = this.scouting.probes.get(site.name);
    // A job that waits for a silent host keeps nobody else waiting.
    const wish = probe && this.isFeasible ? couldUse(this.scouting.demand, site.name, probe) : undefined;
    const ticket = {
      ...this.ticketFor(wish?.vendor === "amd" ? "amd" : undefined),
      could_use: wish?.devices.join("+") ?? "",
    };
    const reply = await call(site, "stand_in_line", { ...this.scouting.settingsFor(site), ...ticket, ...more });
    this.scouting.take(site, reply);
    return reply;
  }

  async standEverywhere(): Promise<void> {
    const sites = this.scouting.gpuSites.filter(({ name }) => !this.scouting.silent.has(name));
    await inParallel(sites, (site) => this.stand(site, { resets: true }));
  }

  /** Where its workers go, if its turn has come. */
  get turn(): PlacedWorker[] | undefined {
    return fit(this.scouting.demand, this.scouting);
  }

  /** How many jobs come before it. */
  get ahead(): number {
    const tickets = [...this.scouting.probes.values()].flatMap(ticketsAhead).filter(({ isGranted }) => !isGranted);
    return new Set(tickets.map(({ id }) => id)).size;
  }

  /** Takes all the GPUs of its turn, or none. They stay its own for as long as its tickets live, or until its ranks have them. */
  async reserve(workers: readonly PlacedWorker[]): Promise<boolean> {
    const byHost = groupBy(workers.filter(needsGpus), ({ host }) => host);
    const sites = this.scouting.gpuSites.filter(({ name }) => !this.scouting.silent.has(name));
    const [chosen, others] = [true, false].map((isChosen) =>
      sites.filter(({ name }) => byHost.has(name) === isChosen),
    ) as [Site[], Site[]];
    const replies = await inParallel(chosen, (site) => {
      const probe = this.scouting.probes.get(site.name);
      const onGpus =
        (probe && shareOut(byHost.get(site.name) ?? [], probe))?.filter(({ vendor }) => vendor !== "cpu") ?? [];
      const devices = onGpus.flatMap((each) => each.devices.map(String));
      return call(site, "reserve", {
        ...this.ticketFor(onGpus[0]?.vendor),
        devices,
        share: this.scouting.settingsFor(site).share,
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
    const sites = this.scouting.gpuSites.filter(({ name }) => !this.scouting.silent.has(name));
    setInterval(() => void inParallel(sites, (site) => call(site, "renew_ticket", {})), RENEW_EVERY).unref();
  }
}

/** Takes the stack's tickets off its hosts, and with them what it has reserved. One on a silent host lapses. */
export async function withdrawTickets(stack: StackIdentity, { keepsNote = false } = {}): Promise<void> {
  const ticket = readNote(stack, "ticket");
  if (!ticket) return;
  writeNote(stack, "ticket", keepsNote ? { ...ticket, isServed: true } : undefined);
  await inParallel(ticket.sites, (site) => call(site, "withdraw_ticket", {}));
}

/** The run that waits for its turn. */
export function queuedRun(stack: StackIdentity | undefined): string | undefined {
  return stack && readNote(stack, "ticket")?.run;
}
