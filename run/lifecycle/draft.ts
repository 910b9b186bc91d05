import type { DaemonMemory, Launched, RunEnding, RunState } from "../../store/run-state";
import type { UserLock } from "../../store/state-file";
import type { Action, OperationAction, Transition } from "./events";

/** One transition while it is being worked out. It never changes the state that it was given. */
export class Draft implements Transition {
  readonly actions: Action[] = [];

  constructor(
    public state: RunState,
    readonly now: number,
  ) {}

  get daemon(): Partial<DaemonMemory> {
    return this.state.daemon ?? {};
  }

  get mayRetry(): boolean {
    return this.now >= (this.daemon.retryAt ?? -Infinity);
  }

  set(changes: Partial<RunState>): void {
    this.state = { ...this.state, ...changes };
  }

  setLaunched(changes: Partial<Launched>): void {
    if (this.state.launched) this.set({ launched: { ...this.state.launched, ...changes } });
  }

  remember(changes: Partial<DaemonMemory>): void {
    if (this.state.daemon) this.set({ daemon: { ...this.state.daemon, ...changes } });
  }

  /** For when what the daemon has seen and tried no longer bears on the run. */
  forget(): void {
    if (this.state.daemon) this.set({ daemon: { process: this.state.daemon.process, said: this.state.daemon.said } });
  }

  log(text: string): void {
    if (text !== this.daemon.said) this.actions.push({ kind: "log", text });
    this.remember({ said: text });
  }

  /** False if another is under way, or a user's command has the stack. */
  begin(action: OperationAction, locks: readonly UserLock[]): boolean {
    const isKeptOut = locks.some((lock) => lock === "change" || action.kind === "down");
    if (isKeptOut || this.state.operation) return false;
    this.set({ operation: action.kind });
    this.actions.push(action);
    return true;
  }

  endRun(ending: RunEnding): void {
    this.stopSeeking();
    this.setLaunched({ phase: { ...ending, name: "ended", failedCopies: 0 } });
    this.remember({ retryAt: undefined, troubleSince: undefined });
  }

  /** A run that has started leaves the queues of its other places. */
  stopSeeking(): void {
    const move = this.state.launched?.move;
    if (move?.bidsAt) this.actions.push({ kind: "withdraw tickets", sites: [move.bidsAt] });
    if (move ?? this.state.ticket?.leaves) this.withdrawTicket();
  }

  withdrawTicket(): void {
    if (this.state.ticket) this.actions.push({ kind: "withdraw tickets", sites: this.state.ticket.sites });
    this.set({ ticket: undefined });
  }
}

export function shortId(run: string): string {
  return run.slice(0, 8);
}
