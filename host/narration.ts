import { AsyncLocalStorage } from "node:async_hooks";

// What an operation has to say is news, which the user is to read, or narration, which its next line makes stale.

const MARK = "... ";

const listener = new AsyncLocalStorage<(line: string) => void>();

/** Whatever the work says goes to `hear`, in place of stderr. */
export function listening<T>(hear: (line: string) => void, work: () => T): T {
  return listener.run(hear, work);
}

export function say(line: string): void {
  (listener.getStore() ?? console.error)(line);
}

export function asNarration(text: string): string {
  return MARK + text;
}

export function narrate(text: string): void {
  say(asNarration(text));
}

/** Undefined for news. */
export function narrationIn(line: string): string | undefined {
  return line.startsWith(MARK) ? line.slice(MARK.length) : undefined;
}
