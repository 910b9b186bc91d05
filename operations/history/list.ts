import { inParallel } from "../../host/call";
import { lookAt } from "../../host/look";
import { workFolder } from "../../host/site";
import { lookUp } from "../../plan/collections";
import { statusOf } from "../../run/hosts/advance";
import { standingOfRun, statesOfStack, type StackStates } from "../../run/hosts/standing";
import { isOver } from "../../run/lifecycle/status";
import { collectOutputs } from "../../run/outputs/collect";
import { History, type RunEntry } from "../../store/history/history";
import { summariesOf, type Summary } from "../../store/history/summaries";
import type { WatchJob } from "../../store/jobs";
import { CURVE_PATTERNS } from "../../store/results/curves";
import { runFolder } from "../../store/results/results";
import { reviveFor } from "./project";

export interface ListedRun {
  readonly entry: RunEntry;
  readonly state: string;
  readonly why?: string;
  /** Absent until it has been published. */
  readonly summary?: Summary;
}

/** Brings home the curves of a run that is going, or all the results of one that has ended. The result is its state. */
async function catchUp({ stack, results, run, sites }: WatchJob): Promise<string> {
  const looks = await lookAt(sites, "report");
  const status = statusOf(stack, run, looks);
  const answering = sites.filter((site) => looks.has(site));
  const isGoing = !isOver(status);
  const order = { work: workFolder(stack), results: runFolder(results, ""), run: run.id, tell: () => undefined };
  const first = answering.filter(({ name }) => name === run.members[0]?.host);
  await collectOutputs(
    isGoing
      ? { ...order, sites: first, paths: CURVE_PATTERNS, onlyWritten: true, only: run.id }
      : { ...order, sites: answering },
  );
  return status.turn?.state === "missed" && status.state === "failed" ? "not started" : status.state;
}

/** It asks the hosts of those that are going. A run whose folder the user has removed is left out. */
export async function listProjectRuns(history: History, runs: readonly RunEntry[]): Promise<ListedRun[]> {
  const states = new Map<string, ReturnType<StackStates>>();
  const statesOf: StackStates = (name) => states.get(name) ?? lookUp(states.set(name, statesOfStack(name)), name);
  const present = runs.filter(({ isPruned }) => !isPruned);
  const going = present.flatMap((entry) => {
    const standing = standingOfRun(entry, statesOf, () => "succeeded");
    return "stack" in standing ? { entry, standing } : [];
  });
  await reviveFor(going.map(({ entry }) => entry));
  const asked = new Map(
    await inParallel(
      going,
      async ({ entry, standing }) =>
        [entry, standing.state === "running" ? await catchUp(standing.job) : undefined] as const,
    ),
  );
  const summaries = await summariesOf(history, present);
  return present.flatMap((entry) => {
    const summary = summaries.get(entry.id);
    if (entry.folder && !summary) return [];
    const standing = standingOfRun(entry, statesOf, () => summary?.outcome ?? "not started");
    return {
      entry,
      summary,
      state: asked.get(entry) ?? standing.state,
      why: "why" in standing ? standing.why : undefined,
    };
  });
}
