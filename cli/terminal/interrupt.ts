import { setMaxListeners } from "node:events";
import { constants } from "node:os";

// npx sends a copy of the terminal's Ctrl-C.
const ECHO_MS = 1000;

/** Aborted by Ctrl-C or TERM, with the signal's name for its reason. A terminal that closes sends HUP, which ends muster. */
export function onInterrupt(again: (signal: AbortSignal) => void = () => undefined): AbortSignal {
  const controller = new AbortController();
  let first = Infinity;
  setMaxListeners(0, controller.signal);
  for (const signal of ["SIGINT", "SIGTERM"])
    process.on(signal, () => {
      first = Math.min(first, Date.now());
      if (Date.now() - first > ECHO_MS) again(controller.signal);
      controller.abort(signal);
    });
  return controller.signal;
}

/** As a shell reports a command that the signal has ended. */
export function statusAfter({ reason }: AbortSignal): number {
  return 128 + constants.signals[reason as "SIGINT" | "SIGTERM"];
}

export function exitAtOnce(interrupt: AbortSignal): never {
  process.exit(statusAfter(interrupt));
}
