/** A failure whose message is meant for the user, and so is shown without a stack trace. */
export class UserError extends Error {}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

export const EXIT = { done: 0, failed: 1, badInput: 2, changes: 3, timedOut: 4 } as const;
