import type { Intent, Situation } from "../reconcile/run-changes";
import { holdDaemon } from "./errand";
import { writeNote } from "./notes";

/** For the start of an `up`, before any step: holds the daemon for as long as the program runs, and leaves it word. */
export async function briefDaemon({
  model,
  survey,
  intent,
  job,
  recovery,
}: Situation & { readonly intent: Intent }): Promise<void> {
  const { stack, results } = survey.ledger;
  // One that answers is left to its own delete, which a failed operation never comes to.
  const retired = survey.ledger.retired.filter(({ id }) => [...survey.looks.keys()].every((site) => site.id !== id));
  const cleans = model.run.on_lost_host === "recover" && results !== undefined;
  // First, so that no host which this operation puts to use again is cleaned.
  writeNote(stack, "retired", cleans && retired.length > 0 ? { results, sites: retired } : undefined);
  await holdDaemon(stack, "change");
  writeNote(stack, "leaving");
  writeNote(
    stack,
    "starting",
    intent.pending && !intent.held && !recovery ? { job, resumes: intent.resumes } : undefined,
  );
  if (intent.pending) writeNote(stack, "recovering", recovery && { run: recovery.of.id, why: recovery.why });
}
