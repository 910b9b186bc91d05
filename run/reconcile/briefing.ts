import { leavingMachines } from "../../sources/cloud/news";
import { isKnownClean } from "../../store/work-folder";
import { advance, isDaemonsOperation, lockOutDaemon } from "../hosts/advance";
import type { Intent, Situation } from "./run-changes";

/** For the start of an `up`, before any step: keeps the daemon out for as long as the program runs, and tells it what begins. */
export async function briefDaemon({
  model,
  memory,
  survey,
  intent,
  job,
  recovery,
}: Situation & { readonly intent: Intent }): Promise<void> {
  const { stack, results } = survey.ledger;
  // One that answers is left to its own delete, which a failed operation never comes to.
  const sites = survey.ledger.retired.filter(
    (site) => !isKnownClean(stack, site) && [...survey.looks.keys()].every(({ id }) => id !== site.id),
  );
  const cleans = model.run.on_lost_host === "recover" && results !== undefined && sites.length > 0;
  await lockOutDaemon(stack, "change");
  await advance(stack, {
    kind: "up began",
    retired: cleans ? { results, sites } : undefined,
    starting: intent.pending && !intent.held && !recovery ? { job, resumes: intent.resumes } : undefined,
    leavesVms: (isDaemonsOperation() && leavingMachines(model, memory).length > 0) || undefined,
    launch: intent.pending ? { recovery: recovery?.why } : undefined,
  });
}
