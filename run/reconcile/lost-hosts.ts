import { isDeepStrictEqual } from "node:util";
import type { ClusterModel } from "../../config/model";
import { UserError } from "../../config/user-error";
import { monotonic } from "../../host/clock";
import { lookAt } from "../../host/look";
import { siteOf, type Site, type StackIdentity } from "../../host/site";
import { place, type Seat } from "../../plan/placement";
import { reseat } from "../../plan/reseating";
import { REFRESH_HINT } from "../../sources/cloud/news";
import { isDown, isPast, renewableUntil } from "../../sources/cloud/rentals";
import { capabilitiesOf } from "../../sources/table";
import type { Recovery } from "../../store/jobs";
import type { StackRecord } from "../../store/record";
import type { DaemonRequest } from "../../store/request";
import { readRunState } from "../../store/state-file";
import { daemonPid, statusOf } from "../hosts/advance";
import { dueTimeFor, fenceUntil, lossOf } from "../lifecycle/loss";
import { recoveryUnderWay } from "../lifecycle/queries";
import { wasCutShort } from "../lifecycle/status";

// What an `up` under `on_lost_host: recover` does about hosts that are lost, whether the daemon or the user has begun it.

export interface Seating {
  readonly seats?: readonly Seat[];
  readonly recovery?: Recovery;
  readonly news?: readonly string[];
  /** The VMs that are down, and that the run goes on without. */
  readonly forgone?: readonly string[];
}

/** Every host that the file could use, as the stack knows it or would first reach it. */
export function candidatesOf(model: ClusterModel, stack: StackIdentity, known: readonly Site[]): Site[] {
  return [...model.logins].flatMap(
    ([host, login]) =>
      known.find(({ name }) => name === host) ??
      (!capabilitiesOf(model, host).standsReady ? [] : siteOf(stack, host, login, "~")),
  );
}

export async function seatingOf(
  model: ClusterModel,
  memory: StackRecord,
  isSameJob: boolean,
  daemonRequest?: DaemonRequest,
): Promise<Seating> {
  const { ledger, run } = memory;
  const { launched } = readRunState(ledger?.stack);
  // A try at another place may have left its seats in the ledger.
  const remembered = daemonRequest && !isDeepStrictEqual(ledger?.place, model.at) ? launched?.seats : ledger?.seats;
  if (!ledger || !run) return { seats: remembered };
  const found = remembered?.map((seat) => ({ ...seat, isLost: undefined }));
  if (model.run.on_lost_host !== "recover") return { seats: isSameJob ? remembered : found };

  const { stack } = ledger;
  const candidates = candidatesOf(model, stack, memory.sites);
  const known = launched?.sites ?? memory.sites;
  const members = known.filter(({ name }) => run.members.some(({ host }) => host === name));
  const looks = await lookAt(members, "report");
  const status = statusOf(stack, run, looks);
  const continues = status.state === "recovering" && (isSameJob || daemonRequest !== undefined);
  if (daemonRequest && !continues) throw new UserError(`Run ${run.id} needs no recovery by now.`);
  if (isSameJob && !continues && !wasCutShort(status)) return { seats: remembered };

  // A VM that is down runs no ranks, and this operation brings it back unless the daemon has given it up.
  const down = [...model.machines.values()].filter((machine) => isDown(machine, memory));
  const forgone = down
    .filter(
      (machine) =>
        daemonRequest?.silent.includes(machine.host) ||
        (daemonRequest && !daemonRequest.place && isPast(renewableUntil(machine, ledger.rentals))),
    )
    .map(({ host }) => host);
  const isUp = ({ name }: Site): boolean => down.every(({ host }) => host !== name);
  const unheard = members.filter((site) => isUp(site) && !looks.has(site)).map(({ name }) => name);
  const isWhole =
    unheard.length === 0 && !remembered?.some(({ isLost }) => isLost) && members.length === memory.sites.length;
  const others =
    daemonRequest || isWhole ? [] : candidates.filter(({ name }) => members.every((site) => site.name !== name));
  const heard = await lookAt(others, "report");
  const silent = new Set([
    ...(daemonRequest?.silent ?? []),
    ...unheard,
    ...forgone,
    ...others.flatMap((site) => (heard.has(site) || !isUp(site) ? [] : site.name)),
  ]);
  const moved = reseat(model, remembered ?? [], silent, run.members);
  if ("waitsFor" in moved)
    throw new UserError(
      `No answer from ${[...silent].join(", ")}. The run waits for ${moved.waitsFor}, so nothing was changed.${[...silent].some((host) => !capabilitiesOf(model, host).standsReady) ? ` ${REFRESH_HINT}` : ""}`,
    );

  const state = readRunState(stack);
  const why = recoveryUnderWay(state) ?? lossOf(status).why;
  // The times of a daemon that has gone may be from before a reboot.
  const trusted = daemonPid(stack) ? state : { ...state, daemon: undefined };
  const dueAt = dueTimeFor(trusted, status, unheard, {
    timeout: model.run.unreachable_timeout * 1000,
    now: monotonic(),
  });
  const notBefore = unheard.length > 0 ? fenceUntil(run, dueAt) : 0;
  const before = place(model.groups, remembered);
  const news = moved.seats.flatMap(({ type, index, host, isLost }, position) => {
    const was = before[position]?.host;
    if (isLost) return `${type} ${index} is left out, as ${host} does not answer and there is no spare.`;
    return was === host ? [] : `${type} ${index} moves from ${String(was)} to ${host}.`;
  });
  return {
    seats: moved.seats,
    news,
    forgone,
    recovery: continues
      ? { of: run, why, restarts: status.restarts, notBefore, silent: [...silent, ...down.map(({ host }) => host)] }
      : undefined,
  };
}
