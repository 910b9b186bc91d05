import { isDeepStrictEqual } from "node:util";
import { say } from "../../host/narration";
import { STILL_RUNNING } from "../../run/outputs/copy-plan";
import type { Outcome } from "./operation";
import type { Review } from "./review";
import { Workspace } from "./workspace";

/** What an operation would do, as the user is shown it. */
export interface Proposal {
  readonly review: Review;
  /** What it would delete without a copy. */
  readonly discards?: readonly string[];
}

export interface Confirmation {
  /** Previews the operation. A failure ends it. */
  readonly propose: () => Promise<Proposal | Result>;
  readonly confirm: (proposal: Proposal) => Promise<boolean>;
  /** Pulumi previews a destroy only with the stack's lock. */
  readonly needsLock?: boolean;
}

export type Result = Pick<Outcome, "failure">;

/** What running ranks write is always changing, and the user has been told that it goes too. */
function essenceOf({ review, discards = [] }: Proposal): unknown {
  return [review.changes, review.billed, discards.includes(STILL_RUNNING) || discards];
}

/**
 * The daemon is locked out while this acts, and never while it waits for an answer. That may come hours later, so the
 * preview is repeated, and the user is asked again if it differs.
 */
export async function onceConfirmed(
  workspace: Workspace,
  { propose, confirm, needsLock }: Confirmation,
  act: (agreed: Proposal) => Promise<Result>,
): Promise<Result> {
  let next = await (needsLock ? workspace.aheadOfDaemon(propose) : propose());
  while ("review" in next) {
    const shown = next;
    if (!(await confirm(shown))) return { failure: "" };
    next = await workspace.aheadOfDaemon(async () => {
      const wasAsked = needsLock === true || shown.review.changes.length > 0;
      const now = wasAsked ? await propose() : shown;
      if (!("review" in now)) return now;
      if (isDeepStrictEqual(essenceOf(now), essenceOf(shown))) return act(shown);
      say("Something has changed since that was shown.");
      return now;
    });
  }
  return next;
}
