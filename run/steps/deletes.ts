// The deletes on owned hosts. None of these fails, since that would halt every later one. The ledger's delete has the last
// word, and removes whatever these have missed.
import * as fs from "node:fs";
import { messageOf } from "../../config/user-error";
import { call, inParallel } from "../../host/call";
import { disconnect, logIn } from "../../host/connections";
import { joinerOf, mirrorsIn, mirrorSite } from "../../host/joined";
import { operatorFile, withListener } from "../../host/listener-client";
import { say } from "../../host/narration";
import { controllerSite, workFolder, type Site, type StackIdentity } from "../../host/site";
import { apartFromDepartures } from "../../sources/joiners/mirrors";
import type { ListenJob } from "../../store/jobs";
import { KEPT_LIST } from "../../store/results/notes";
import { runFolder } from "../../store/results/results";
import { readRunState } from "../../store/state-file";
import { cleanMark, hasKit, isKnownClean } from "../../store/work-folder";
import { advance, isDaemonsOperation, queuedRun } from "../hosts/advance";
import { stopDaemon } from "../launch/daemon-process";
import type { CommandEvent } from "../lifecycle/events";
import { recoveryUnderWay } from "../lifecycle/queries";
import { collectBeforeDelete } from "../outputs/before-delete";
import { reopenMachines } from "./machines";
import { Operation, Step } from "./step";

/** The host asks for a copy of what its ranks wrote. */
const WANTS_COPY = 3;
const MOST_COPIES = 3;

export async function releaseClaim(step: Step): Promise<void> {
  await releaseHost(step.operation, step.site, step.text("results"));
}

async function releaseHost(operation: Operation, site: Site, results: string): Promise<void> {
  if (!isKnownClean(operation.stack, site) && (await release(operation, site, results)))
    fs.writeFileSync(cleanMark(operation.stack, site), "");
  await disconnect(site, true);
}

/** Once what its ranks wrote is safe. The host keeps what goes on changing. */
export async function release(operation: Operation, site: Site, results: string): Promise<boolean> {
  for (let copies = 0; ; copies++) {
    const { status, stdout } = await operation.undo(
      site,
      "release",
      operation.verdictsFor(site, copies === MOST_COPIES),
    );
    if (status === 0) noteWhatIsKept(site, stdout, results);
    if (status !== WANTS_COPY || copies === MOST_COPIES) return status === 0;
    const failures = await collectBeforeDelete({
      work: operation.work,
      operation: operation.id,
      results,
      sites: [site],
    });
    if (failures.length > 0) return false;
  }
}

function noteWhatIsKept({ name }: Site, reply: string, results: string): void {
  for (const [, size = "", folder] of reply.matchAll(/^muster-kept-size (.*)\nmuster-kept (.*)$/gm)) {
    const amount = /[KMGT]$/.test(size) ? ` (${size.slice(0, -1)} ${size.slice(-1)}iB)` : "";
    const line = `${name} keeps outputs${amount} in ${String(folder)}`;
    say(line);
    fs.mkdirSync(runFolder(results, ""), { recursive: true });
    fs.appendFileSync(runFolder(results, KEPT_LIST), `${line}\n`);
  }
}

export async function takeNodeDown({ operation, site, settings }: Step): Promise<void> {
  await operation.undo(site, "node_down", settings);
}

/** The hub, or a tunnel at each end. */
export async function undoPart({ operation, sites, settings }: Step): Promise<void> {
  for (const site of sites) await operation.undo(site, "remove_part", settings);
}

/**
 * Stops the ranks everywhere, and copies their results back. A host that this misses is stopped by the next launch or by
 * its claim, and keeps its results until they have been copied.
 */
export function endRun(step: Step): Promise<void> {
  return apartFromDepartures(step.operation.work, () => stopAndCollect(step));
}

async function stopAndCollect(step: Step): Promise<void> {
  const { operation, sites } = step;
  const { stack, work } = operation;
  // In a recovery the run goes on, in the same folders. The launch takes what it needs from them.
  if (recoveryUnderWay(readRunState(stack))) return;
  await advanceIfPossible(stack, { kind: "launch removed" });
  if (!isDaemonsOperation() && !fs.existsSync(operatorFile(workFolder(stack))) && !queuedRun(stack))
    await stopDaemon(stack);
  await inParallel(sites, async (site) => (await logIn(site)) && fs.writeFileSync(operation.silentMark(site), ""));
  const rented = step.list("rented");
  await reopenMachines(
    operation,
    sites.filter((site) => rented.includes(site.name) && operation.isSilent(site)),
  );
  const joiners = mirrorsIn(work);
  await Promise.all([...joiners, ...sites].map((site) => operation.undo(site, "stop_runs")));
  const order = { work, operation: operation.id, results: step.text("results"), run: step.text("nonce") };
  await collectBeforeDelete({
    ...order,
    sites: [...sites, ...joiners],
    rented: [...rented, ...joiners.map(({ name }) => name)],
  });
}

export async function withdrawPublish({ operation: { stack } }: Step): Promise<void> {
  if (hasKit(stack)) await call(controllerSite(stack), "withdraw", {});
}

/** It first cleans the joiners, which nobody can reach afterwards. */
export async function stopListener(step: Step): Promise<void> {
  const { operation } = step;
  const { stack, work } = operation;
  const names = await withListener(work, (client) => client.ask<string[]>("/names")).catch(() => []);
  const clean = async (name: string): Promise<void> => {
    const { results } = JSON.parse(step.text("muster_record")) as ListenJob;
    if (!(await release(operation, joinerOf(mirrorSite(work, name)), results))) say(`${name} was not cleaned.`);
  };
  await apartFromDepartures(work, () => inParallel(names, clean));
  if (!isDaemonsOperation()) await stopDaemon(stack);
  fs.rmSync(operatorFile(workFolder(stack)), { force: true });
}

export function dismissDaemon({ operation: { stack } }: Step): Promise<void> {
  return advanceIfPossible(stack, { kind: "daemon dismissed" });
}

/** A full disk must not keep the ranks from being stopped. */
function advanceIfPossible(stack: StackIdentity, event: CommandEvent): Promise<void> {
  return advance(stack, event).catch((error: unknown) => say(messageOf(error)));
}

export interface CleaningJob {
  readonly stack: StackIdentity;
  readonly site: Site;
  readonly results: string;
}

/** For a host that a recovery has given up. Whatever else fails, its ranks are stopped first. */
export async function cleanReturned({ stack, site, results }: CleaningJob): Promise<void> {
  const operation = new Operation(workFolder(stack), String(process.pid));
  if ((await operation.undo(site, "stop_runs")).status === 0) await releaseHost(operation, site, results);
  if (!isKnownClean(stack, site)) process.exitCode = 1;
}
