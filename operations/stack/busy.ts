import { isBeingChanged, queuedRun, statusOf } from "../../run/hosts/advance";
import { lookAt } from "../../host/look";
import { isMoving } from "../../run/lifecycle/queries";
import { mayBeRunning } from "../../run/lifecycle/status";
import type { StackRecord } from "../../store/record";
import { readRunState } from "../../store/state-file";
import type { Workspace } from "../pulumi/workspace";

/** Whether a new run would end anything in a stack. */
export interface Occupancy {
  readonly isUp: boolean;
  /** The run that was last started or queued. */
  readonly run?: string;
  /** Why it is busy, as a clause. */
  readonly busy?: string;
}

/** It asks the hosts only if it `mustBeSure`. */
export async function occupancyOf(workspace: Workspace, mustBeSure: boolean): Promise<Occupancy> {
  // In this order, so that an operation which ends in between is in the state.
  const wasChanging = workspace.isBusy();
  const memory = workspace.recall();
  const { ledger, run } = memory;
  const busy = mustBeSure ? await whyBusy(memory, wasChanging) : undefined;
  return { isUp: ledger !== undefined, run: queuedRun(ledger?.stack) ?? run?.id, busy };
}

async function whyBusy({ ledger, run, sites }: StackRecord, wasChanging: boolean): Promise<string | undefined> {
  const stack = ledger?.stack;
  if (queuedRun(stack)) return "its run is queued";
  if (wasChanging || (stack && (isBeingChanged(stack) || readRunState(stack).teardown)))
    return "another command is changing it";
  if (!stack) return undefined;
  if (isMoving(readRunState(stack))) return "its run is moving";
  const looks = await lookAt([...sites, ...(run?.joiners ?? [])], "report");
  const status = run && statusOf(stack, run, looks);
  if (status?.turn?.state === "waiting") return "its run is queued";
  if (status?.state === "recovering") return "its run is recovering";
  if (status?.ranks.some(({ state }) => state === "unreachable")) return "a host of its run does not answer";
  // A launch that was cut short is in no record.
  const hasUnrecorded = [...looks.values()].some(
    ({ records }) => records.one("run") !== run?.id && records.all("supervised").length > 0,
  );
  return hasUnrecorded || (status && mayBeRunning(status)) ? "its run is still going" : undefined;
}
