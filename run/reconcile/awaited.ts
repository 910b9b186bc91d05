// A run may wait on its host for the runs that it starts from, if they are going there: see awaited.sh.
import * as path from "node:path";
import { isDeepStrictEqual } from "node:util";
import { isHere, type Site, type StackIdentity } from "../../host/site";
import { soleWorkerOf } from "../../plan/host-queue";
import { rankTable } from "../../plan/layout";
import { isInJob } from "../../plan/slurm";
import type { RunEntry } from "../../store/history/history";
import { keptListing } from "../../store/source/kept-source";
import { goingAmong, metadataIn, publishedTree, type Input } from "../../store/source/published";
import { readRunState } from "../../store/state-file";
import { stacksWithWork } from "../../store/work-folder";
import { standingOfRun } from "../hosts/standing";
import { recovers, waitsOnHost } from "../lifecycle/queries";
import type { StackSource } from "../publish/stack-source";
import { ownSitesOf, type Subject } from "./placing";

/** A run that could be set up ahead of its inputs. */
export interface Waiter {
  readonly site: Site;
  readonly stack?: StackIdentity;
  readonly cwd?: string;
}

/** Undefined if it has no inputs or a choice of hosts, or if its build or its program may be among the inputs. */
export function waiterOf(
  subject: Pick<Subject, "stack" | "model" | "memory" | "plan">,
  { tree }: StackSource,
): Waiter | undefined {
  const { stack, model, plan } = subject;
  const worker = model.run.from?.length ? soleWorkerOf(model, plan) : undefined;
  const { cwd = ".", bin, build, command } = model.publish ?? {};
  const hasProgram = command !== undefined || tree?.listing.has(path.posix.join(cwd, bin ?? ""));
  const site = worker?.group.pool.length === 1 ? ownSitesOf(subject).get(worker.host) : undefined;
  return site && hasProgram && !build ? { site, stack, cwd } : undefined;
}

/** With `going` set on those that are. Undefined unless the host can wait for all of those, and the rest have succeeded. */
export function awaitedBy(waiter: Waiter, inputs: readonly Input[], runs: readonly RunEntry[]): Input[] | undefined {
  if (isHere(waiter.site)) return undefined;
  const awaited: Input[] = [];
  for (const input of inputs) {
    const entry = runs.find(({ id }) => id === input.id);
    const standing = entry && standingOfRun(entry);
    // What is home is put in place first, so it cannot come after one that is going.
    if (standing?.state === "succeeded" && !awaited.at(-1)?.going) {
      awaited.push(input);
      continue;
    }
    if (standing?.state !== "running") return undefined;
    const { stack, run, sites } = standing.job;
    const [site] = sites;
    const isBeside = isDeepStrictEqual(site?.ssh, waiter.site.ssh) && stack.id !== waiter.stack?.id;
    const state = readRunState(stack);
    const stays = run.members.length === 1 && !isInJob(run) && !recovers(state, run.id) && !state.policy?.endsDown;
    const isAlike = path.posix.relative(metadataIn(input.folder).cwd ?? ".", waiter.cwd ?? ".") === "";
    if (!site || !isBeside || !stays || !isAlike || !keptListing(input.folder)) return undefined;
    awaited.push({ ...input, going: { folder: site.folder, ranks: rankTable(run.members).length } });
  }
  return awaited.at(-1)?.going ? awaited : undefined;
}

/** By name, those whose runs have been left to wait for this one on its host. */
export function stacksWaitingFor(run: string): string[] {
  return stacksWithWork()
    .filter(
      (stack) => waitsOnHost(readRunState(stack)) && goingAmong(metadataIn(publishedTree(stack)).inputs).includes(run),
    )
    .map(({ name }) => name);
}
