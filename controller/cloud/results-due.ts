import { spawn } from "node:child_process";
import { once } from "node:events";
import * as fs from "node:fs";
import * as path from "node:path";
import { text } from "node:stream/consumers";
import { UserError } from "../../config/user-error";
import { controllerSteps } from "../../host/kit";
import { assignments } from "../../host/shell";
import { siteCommand, workFolder, type Site, type StackIdentity } from "../../host/site";
import { sshSecondsOf } from "../../plan/machines";
import { slug } from "../../plan/names";
import type { LaunchJob } from "../jobs";
import { wholeMark } from "../outputs/notes";
import type { Situation } from "../reconcile/run-changes";
import { runFolder } from "../run/results";
import type { StackRecord } from "../state/record";
import type { LedgerSite } from "../state/schema";
import { markHome, unmarkEveryHome } from "./marks";

// A VM is ended only once its results are home. Its setup's delete sees to that, and this covers the rest.

/** For a host that may be written on from now on. If it falls silent, its results no longer count as home. */
export function expectWrites(stack: StackIdentity, host: string, resultsOfRun: string | undefined): void {
  markHome(workFolder(stack), host, false);
  if (resultsOfRun) fs.rmSync(wholeMark(resultsOfRun, slug(host)), { force: true });
}

/** Comes before any rank starts. A recovery goes on under the run's id, so an earlier copy of that is no longer whole. */
export function expectResults({ stack, sites, results, runId, once }: LaunchJob): void {
  for (const { name } of sites) expectWrites(stack, name, runFolder(results, runId));
  // Its tasks may write on any node.
  if (once === "as Ray's driver") unmarkEveryHome(workFolder(stack));
}

function stillExists({ machines }: StackRecord, { epoch }: LedgerSite): boolean {
  return [...machines.values()].some(({ state, location }) => state !== "ended" && location.id === epoch);
}

interface Emptying {
  readonly results: string;
  readonly env?: NodeJS.ProcessEnv;
  readonly sshSeconds?: number;
  /** If one of them is stopped, those that have been emptied are ended. */
  readonly endsOthers?: boolean;
}

/** Does what their setup's delete does, for those of `sites` that are VMs. The result tells of those that must not be ended. */
export async function emptyMachines(
  memory: StackRecord,
  sites: readonly Site[],
  { results, env = process.env, sshSeconds = 120, endsOthers }: Emptying,
): Promise<string | undefined> {
  const rented = memory.rentedSites.filter(
    (site) => stillExists(memory, site) && sites.some(({ id }) => id === site.id),
  );
  if (!memory.ledger || rented.length === 0) return undefined;
  const variables = assignments({
    ...{ work: workFolder(memory.ledger.stack), results, ssh_seconds: sshSeconds, keeps_others: !endsOthers },
    names: rented.map(({ name }) => name),
    sites: rented.map((site) => `${siteCommand(site)}; ${assignments({ muster_site: JSON.stringify(site) })}`),
  });
  const bash = spawn("bash", ["--norc", "-pc", 'eval "$(cat)"'], { env });
  bash.stdin.end(`${controllerSteps()}\n${variables}\n{ empty_machines; } </dev/null 2>&1`);
  const [said, [status]] = await Promise.all([text(bash.stdout), once(bash, "close") as Promise<[number | null]>]);
  return status === 0 ? undefined : said.trim();
}

/** Pulumi ends a VM that it replaces ahead of every step that is on it, so the program has to see to its results. */
export async function emptyAheadOfUp({ model, memory, survey: { ledger, leaving } }: Situation): Promise<void> {
  const work = workFolder(ledger.stack);
  // What an earlier operation was about to end, this one may put to work again.
  for (const name of fs.readdirSync(work))
    if (/^(emptied|spared|renewed)\./.test(name)) fs.rmSync(path.join(work, name));
  // Their deletes then need not ask the cloud.
  for (const site of memory.rentedSites) if (!stillExists(memory, site)) markHome(work, site.name, true);
  const isUnguarded = ({ id }: Site): boolean => memory.unguardedSites.some((site) => site.id === id);
  const doomed = leaving.filter((site) => model.machines.has(site.name) || isUnguarded(site));
  const sshSeconds = Math.max(1, ...[...model.machines.values()].map(sshSecondsOf));
  const wishes = { results: ledger.results ?? "", sshSeconds: model.machines.size > 0 ? sshSeconds : undefined };
  const refusal = await emptyMachines(memory, doomed, wishes);
  if (refusal !== undefined) throw new UserError(refusal);
}
