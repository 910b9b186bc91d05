import type { Ending } from "../../host/program";
import type { Hello, VerbRequest, Welcome } from "./protocol";
import {
  advanceWindow,
  joinedRanks,
  LEASE_SECONDS,
  openWindow,
  worldOf,
  type Window,
  type WindowEvent,
  type WindowRules,
  type WindowSeat,
} from "./window";

export interface LobbyState {
  readonly phase: Window["phase"];
  readonly ranks: number;
  /** In rank order. */
  readonly joiners: readonly (Hello & { readonly firstRank: number })[];
  /** The last refusal of each name. */
  readonly refused: Readonly<Record<string, string>>;
}

interface PendingCall {
  readonly request: VerbRequest;
  readonly settle: (reply: Ending) => void;
  sent: boolean;
}

const MOST_REFUSALS_KEPT = 20;

/** One window on the clock, and the launch's calls for those whom it has admitted. */
export class Lobby {
  private window: Window;
  private readonly openedAt = performance.now();
  private readonly hellos = new Map<string, Hello>();
  private readonly refused = new Map<string, string>();
  private readonly calls = new Map<string, PendingCall>();

  constructor(
    private readonly rules: WindowRules,
    listed: readonly WindowSeat[],
  ) {
    this.window = openWindow(listed);
  }

  /** The result is the refusal, if there is one. */
  apply(event: WindowEvent): string | undefined {
    const { window, refusal } = advanceWindow(
      this.rules,
      this.window,
      event,
      (performance.now() - this.openedAt) / 1000,
    );
    this.window = window;
    for (const session of this.hellos.keys()) if (!this.isSeated(session)) this.hellos.delete(session);
    return refusal;
  }

  private isSeated(session: string): boolean {
    return this.window.phase !== "failed" && this.window.seats.some((seat) => seat.session === session);
  }

  greet({ reply, ...hello }: Hello): Welcome {
    const { session, name, nonce, devices } = hello;
    if (this.window.phase === "open") {
      const refusal = this.apply({ kind: "hello", seat: { session, name, nonce, ranks: devices.length } });
      if (refusal && this.refused.size < MOST_REFUSALS_KEPT) this.refused.set(name, refusal);
      if (refusal) return { seated: false, refusal };
      this.refused.delete(name);
      this.hellos.set(session, hello);
    }
    const pending = this.calls.get(session);
    if (reply && pending?.sent) pending.settle(reply);
    const request = pending && !pending.sent ? pending.request : undefined;
    if (pending) pending.sent = true;
    // A seat in the last run's window is none in the next.
    return { seated: this.isSeated(session) && (!nonce || nonce === this.rules.nonce), request };
  }

  /** The joiner picks the request up with its next hello, and brings the reply with a later one. */
  send(session: string, request: VerbRequest, seconds: number): Promise<Ending> {
    return new Promise((resolve) => {
      const gone = {
        status: 255,
        stdout: "",
        stderr: `${String(this.hellos.get(session)?.name)} has joined, and then gone silent.`,
      };
      const timers = [
        setTimeout(() => pending.sent || pending.settle(gone), 2 * LEASE_SECONDS * 1000),
        setTimeout(() => pending.settle(gone), seconds * 1000),
      ];
      const pending: PendingCall = {
        request,
        sent: false,
        settle: (reply) => {
          timers.forEach(clearTimeout);
          this.calls.delete(session);
          resolve(reply);
        },
      };
      this.calls.set(session, pending);
    });
  }

  get state(): LobbyState {
    this.apply({ kind: "tick" });
    const joiners = worldOf(this.window).flatMap(({ session = "", firstRank }) => {
      const hello = this.hellos.get(session);
      return hello ? [{ ...hello, firstRank }] : [];
    });
    return {
      phase: this.window.phase,
      ranks: joinedRanks(this.window),
      joiners,
      refused: Object.fromEntries(this.refused),
    };
  }
}
