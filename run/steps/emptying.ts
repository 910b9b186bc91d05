// A VM is ended only once its results are home. Its setup's delete sees to that, and this covers the rest.
import { UserError } from "../../config/user-error";
import { stepProgram } from "../../host/kit";
import { runProgram } from "../../host/program";
import { workFolder, type Site } from "../../host/site";
import { sshSecondsOf } from "../../plan/machines";
import { markHome } from "../../sources/cloud/marks";
import { capabilitiesOf } from "../../sources/table";
import { StackRecord } from "../../store/record";
import type { LedgerSite } from "../../store/schema";
import type { Situation } from "../reconcile/run-changes";
import type { EmptyingJob } from "./machines";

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
  const releases = rented.map((site) => ({ site, results, sshSeconds, goesOn: !endsOthers }));
  const input = JSON.stringify({ stack: memory.ledger.stack, releases } satisfies EmptyingJob);
  const [program, ...args] = stepProgram();
  const { status, stdout, stderr } = await runProgram(program, [...args, "empty-machines"], { env, input });
  return status === 0 ? undefined : `${stderr}\n${stdout}`.trim();
}

/** Pulumi ends a VM that it replaces ahead of every step that is on it, so the program has to see to its results. */
export async function emptyAheadOfUp({ model, memory, survey: { ledger, leaving } }: Situation): Promise<void> {
  const work = workFolder(ledger.stack);
  // Their deletes then need not ask the cloud.
  for (const site of memory.rentedSites) if (!stillExists(memory, site)) markHome(work, site.name, true);
  const isUnguarded = ({ id }: Site): boolean => memory.unguardedSites.some((site) => site.id === id);
  const doomed = leaving.filter((site) => !capabilitiesOf(model, site.name).keepsFiles || isUnguarded(site));
  const sshSeconds = Math.max(1, ...[...model.machines.values()].map(sshSecondsOf));
  const options = { results: ledger.results ?? "", sshSeconds: model.machines.size > 0 ? sshSeconds : undefined };
  const refusal = await emptyMachines(memory, doomed, options);
  if (refusal !== undefined) throw new UserError(refusal);
}
