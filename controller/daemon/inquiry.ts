import type { StackIdentity } from "../../host/site";
import { isPast } from "../cloud/rentals";
import type { Orders } from "../jobs";
import type { MachineState } from "../state/stored-machine";
import { readNote, tell } from "./notes";
import type { Operations } from "./operations";

/** What has become of a VM that does not answer. */
export interface Fate {
  /** Otherwise it is stopped, and has its disk. */
  readonly isEnded: boolean;
  /** Its lifetime is over, so it is neither replaced nor started. */
  readonly isExpired: boolean;
}

const FIRST_PAUSE = 10_000;
const LONGEST_PAUSE = 300_000;

/** Asks the clouds about silent VMs. Silence alone may be a fault of the network, with the VM's work still on its disk. */
export class Inquiry {
  private readonly states = new Map<string, MachineState>();
  private asked = { hosts: "", at: 0, times: 0 };

  constructor(
    private readonly stack: StackIdentity,
    private readonly orders: Orders | undefined,
    private readonly operations: Operations,
  ) {}

  isRented(host: string): boolean {
    return this.orders?.machines?.some((machine) => machine.host === host) === true;
  }

  /** By host. A VM that still runs, or of which the cloud could not be asked, has no entry. */
  async about(silent: readonly string[]): Promise<Map<string, Fate>> {
    const machines = this.orders?.machines?.filter(({ host }) => silent.includes(host)) ?? [];
    // GCP stops a spot VM on the way to deleting it.
    const open = machines.filter(({ host }) => this.states.get(host) !== "ended");
    const hosts = open.map(({ host }) => host).join();
    if (hosts !== this.asked.hosts) this.asked = { hosts, at: 0, times: 0 };
    const pause = Math.min(LONGEST_PAUSE, FIRST_PAUSE * 2 ** (this.asked.times - 1));
    if (this.orders && open.length > 0 && Date.now() > this.asked.at + pause) await this.ask(this.orders, open);
    return new Map(
      machines.flatMap(({ host, renewableUntil }) => {
        const state = this.states.get(host) ?? "running";
        return state === "running"
          ? []
          : [[host, { isEnded: state === "ended", isExpired: isPast(renewableUntil) }] as const];
      }),
    );
  }

  /** For after an `up`, which may have brought some of them back. */
  forget(): void {
    this.states.clear();
    this.asked = { hosts: "", at: 0, times: 0 };
  }

  private async ask(orders: Orders, machines: NonNullable<Orders["machines"]>): Promise<void> {
    const result = await this.operations.askClouds(orders);
    this.asked = { ...this.asked, at: Date.now(), times: this.asked.times + 1 };
    if (result.kind === "failed" && this.asked.times === 1)
      tell(this.stack, `The cloud could not be asked about ${this.asked.hosts}:\n${result.said}`);
    const states = result.kind === "done" ? readNote(this.stack, "machines") : undefined;
    if (states) for (const { host, name } of machines) this.states.set(host, states[name] ?? "ended");
  }
}
