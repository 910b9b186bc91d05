import { monotonic } from "../../host/clock";
import {
  advanceWindow,
  joinedRanks,
  openWindow,
  type Window,
  type WindowEvent,
  type WindowRules,
  type WindowSeat,
} from "./window";

export interface LobbyState {
  readonly phase: Window["phase"];
  readonly ranks: number;
  /** The sessions that have a seat, in rank order. */
  readonly seated: readonly string[];
  /** By session, why one that is ready has none. */
  readonly refused: Readonly<Record<string, string>>;
}

/** One window on the clock. */
export class Lobby {
  /** It does not fail while a joiner is being made ready, which may take a long build. */
  isAwaitingBuild = false;
  private window: Window;
  private readonly openedAt = monotonic();
  private readonly ready = new Map<string, WindowSeat>();
  private readonly refused = new Map<string, string>();

  constructor(
    private readonly rules: WindowRules,
    listed: readonly WindowSeat[],
  ) {
    this.window = openWindow(listed);
  }

  /** The result is the refusal, if there is one. */
  apply(event: WindowEvent): string | undefined {
    const rules = this.isAwaitingBuild ? { ...this.rules, capSeconds: Infinity } : this.rules;
    const { window, refusal } = advanceWindow(rules, this.window, event, (monotonic() - this.openedAt) / 1000);
    this.window = window;
    return refusal;
  }

  /** Each later hello of the joiner renews it. */
  expect(session: string, seat: WindowSeat): void {
    this.ready.set(session, { ...seat, session });
    this.hear(session);
  }

  hear(session: string): void {
    const seat = this.ready.get(session);
    if (!seat || this.window.phase !== "open") return;
    const refusal = this.apply({ kind: "hello", seat });
    if (refusal) this.refused.set(session, refusal);
    else this.refused.delete(session);
  }

  get state(): LobbyState {
    this.apply({ kind: "tick" });
    return {
      phase: this.window.phase,
      ranks: joinedRanks(this.window),
      seated: this.window.seats.flatMap(({ session }) => session ?? []),
      refused: Object.fromEntries(this.refused),
    };
  }
}
