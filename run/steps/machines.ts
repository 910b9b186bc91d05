// The delete of a VM's setup. Pulumi ends the VM only if this passes, which it does once the VM's results are home.
// Otherwise the VM is stopped, and the next try starts it again.
import * as fs from "node:fs";
import * as path from "node:path";
import { messageOf, UserError } from "../../config/user-error";
import { callStored, inParallel } from "../../host/call";
import { disconnect, logIn, tryAgain } from "../../host/connections";
import { say } from "../../host/narration";
import type { Verb } from "../../host/protocol";
import { isSilence, STATUS } from "../../host/shell-session";
import { workFolder, type Site, type StackIdentity } from "../../host/site";
import { renewRules, restoreRules } from "../../sources/cloud/firewall";
import { liveStack } from "../../sources/cloud/live-state";
import { isMarkedHome, markHome } from "../../sources/cloud/marks";
import { endMachine, spareMachine, wakeMachine, type Where } from "../../sources/cloud/stopping";
import { currentRequest } from "../../store/request";
import { isDaemonsOperation } from "../hosts/advance";
import { collectBeforeDelete } from "../outputs/before-delete";
import { awaitLogin } from "./creates";
import { Operation, Step } from "./step";

const SECONDS_AFTER_RENEWAL = 30;
const MOST_CHECKS = 4;

export interface MachineRelease {
  readonly site: Site & Where;
  readonly results: string;
  /** How long it may take to let ssh in once it has been started. */
  readonly sshSeconds: number;
  /** Those whose failed copies the ledger is to report. */
  readonly rented?: readonly string[];
  /** Pulumi goes on after a failure, and so comes to end the other VMs. */
  readonly goesOn: boolean;
}

// This process serves one operation.
const emptied: Where[] = [];
let isAnySpared = false;
let renewal: Promise<boolean> | undefined;

/** The result tells of a VM that must not be ended. */
async function emptyMachine(operation: Operation, job: MachineRelease): Promise<string | undefined> {
  const { site, goesOn } = job;
  const isForgotten = process.env.MUSTER_FORGET?.split(",").includes(site.name) === true;
  const isSafe = isForgotten || (await secureResults(operation, job).catch(isNotSafe));
  const refusal = isSafe ? undefined : await spareMachine(operation.stack, site);
  if (!isSafe && refusal === undefined) return undefined;
  if (isForgotten || !isSafe) fs.rmSync(path.join(operation.work, `lost.${operation.id}.${site.id}`), { force: true });
  isAnySpared ||= !isSafe;
  if (isSafe && !goesOn) emptied.push(site);
  // Unless it is told to go on, as muster down tells it, Pulumi begins no step after a failure. The others would run on.
  for (const each of isAnySpared ? emptied.splice(0) : []) {
    const said = await endMachine(operation.stack, each).catch(messageOf);
    if (said) say(said);
  }
  return refusal;
}

function isNotSafe(error: unknown): false {
  say(messageOf(error));
  return false;
}

export async function emptyMachineOfStep(step: Step): Promise<void> {
  const { epoch = "" } = JSON.parse(step.text("muster_site") || "{}") as Partial<Where>;
  const refusal = await emptyMachine(step.operation, {
    site: { ...step.site, epoch },
    results: step.text("results"),
    sshSeconds: Number(step.text("ssh_seconds")),
    rented: step.list("rented"),
    goesOn: currentRequest().down !== undefined,
  });
  if (refusal !== undefined) throw new UserError(refusal);
}

export interface EmptyingJob {
  readonly stack: StackIdentity;
  readonly releases: readonly MachineRelease[];
}

/** For the VMs that no delete will be in time for. */
export async function emptyMachinesAlone({ stack, releases }: EmptyingJob): Promise<void> {
  const operation = new Operation(workFolder(stack), String(process.pid));
  const refusals = await inParallel(releases, (release) => emptyMachine(operation, release));
  if (await renewal) await liveStack(stack).then(restoreRules).catch(isNotSafe);
  if (refusals.some(Boolean)) throw new UserError(refusals.filter(Boolean).join("\n"));
}

async function secureResults(operation: Operation, job: MachineRelease): Promise<boolean> {
  const { site } = job;
  const first = await bringHome(operation, job);
  if (first !== "silent") return first === "home";
  if (isMarkedHome(operation.work, site.name)) return true;
  const woken = await wakeMachine(
    operation.stack,
    site,
    isDaemonsOperation() || currentRequest().down?.isRetry === true,
  );
  if (!woken) say(`The cloud has ended ${site.name}, with whatever it still held.`);
  if (!woken || woken.state === "stopped") return !woken;

  const afterRenewal = (await renewOnce(operation)) ? SECONDS_AFTER_RENEWAL : 0;
  if (woken.state === "started") say(`${site.name} was stopped, and has been started for its results.`);
  await disconnect(site, true);
  // The site keeps its id, by which the copies that have been made are known.
  const moved = { ...site, ssh: [...site.ssh.slice(0, -1), woken.address] };
  tryAgain(site);
  fs.rmSync(operation.silentMark(site), { force: true });
  const failure = await awaitLogin(moved, woken.state === "started" ? job.sshSeconds : afterRenewal);
  if (failure) throw new UserError(failure.stderr);
  return (await bringHome(operation, { ...job, site: moved })) === "home";
}

async function bringHome(
  operation: Operation,
  { site, results, rented }: MachineRelease,
): Promise<"home" | "silent" | "failed"> {
  const { work } = operation;
  if (operation.isSilent(site) || (await logIn(site))) return "silent";
  const ask = async (verb: Verb, settings = ""): Promise<"home" | "silent" | "failed"> => {
    const reply = await callStored(site, verb, settings);
    if (reply.stderr) say(reply.stderr);
    if (isSilence(reply) || reply.status === STATUS.neverBegan) return "silent";
    if (reply.status !== 0) markHome(work, site.name, false);
    return reply.status === 0 ? "home" : "failed";
  };
  const copies = async (): Promise<boolean> =>
    (await collectBeforeDelete({ work, operation: operation.id, results, rented, sites: [site] })).length === 0;

  // The run's own delete may not have reached it.
  await operation.undo(site, "stop_runs");
  const gathered = await ask("gather_results");
  if (gathered === "failed") await copies();
  if (gathered !== "home") return gathered;
  for (let checks = 1; checks <= MOST_CHECKS; checks++) {
    const checked = await ask("check_stores", operation.verdictsFor(site));
    if (checked === "home") markHome(work, site.name, true);
    if (checked !== "failed" || (checks < MOST_CHECKS && !(await copies()))) return checked;
  }
  say(`Something on ${site.name} goes on changing its results.`);
  return "failed";
}

/** True if this machine has another address than the ssh rules were made for. They then let that in. */
function renewOnce({ stack }: Operation): Promise<boolean> {
  const renew = async (): Promise<boolean> => {
    const address = await liveStack(stack)
      .then(renewRules)
      .catch((error: unknown) => say(`The rules for ssh could not be renewed: ${messageOf(error)}`));
    if (address) say(`This machine's address is now ${address}, so the VMs' rules for ssh have been renewed.`);
    else renewal = undefined;
    return Boolean(address);
  };
  return (renewal ??= renew());
}

/** For a run's delete, with the VMs that have not let it in. They then have their ranks stopped and their hooks run as usual. */
export async function reopenMachines(operation: Operation, sites: readonly Site[]): Promise<void> {
  if (sites.length === 0 || !(await renewOnce(operation))) return;
  await inParallel(sites, async (site) => {
    if (!(await awaitLogin(site, SECONDS_AFTER_RENEWAL))) fs.rmSync(operation.silentMark(site), { force: true });
  });
}
