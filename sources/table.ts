// Where hosts come from. Other code asks what a host can do, and not which source has it.
import type { ClusterModel } from "../config/model";
import { atPlace } from "../plan/places";
import type { Plan } from "../plan/plan";
import { StackRecord } from "../store/record";
import { assertLaunchable } from "./cloud/launchable";
import { machineNews } from "./cloud/news";
import { describeJob } from "./slurm/request";

export interface Capabilities {
  /** It is there before the stack has it. So it can be probed, chosen among others and queued for. */
  readonly standsReady: boolean;
  /** Its disk outlasts the stack, so the ledger lists it, and results that cannot be copied may stay there. */
  readonly keepsFiles: boolean;
}

export interface HostSource extends Capabilities {
  provides(model: ClusterModel, host: string): boolean;
  /** Refuses what can be known to fail, before anything is touched. */
  check?(model: ClusterModel, memory: StackRecord, options: { preview: boolean }): void;
  /** What an `up` acquires and releases, in sentences. */
  describe?(model: ClusterModel, memory: StackRecord, plan: Plan): string[];
  /** What it acquires only for a run that is about to start. */
  describeStart?(model: ClusterModel): string[];
}

const owned: HostSource = { standsReady: true, keepsFiles: true, provides: () => true };

const cloud: HostSource = {
  standsReady: false,
  keepsFiles: false,
  provides: (model, host) => model.machines.has(host),
  check: assertLaunchable,
  describe: machineNews,
};

const slurm: HostSource = {
  standsReady: false,
  keepsFiles: true,
  provides: (model, host) => model.cluster?.nodes.host === host,
  describeStart: describeJob,
};

/** The first that provides a host has it. */
const SOURCES = [cloud, slurm, owned];

export function capabilitiesOf(model: ClusterModel, host: string): Capabilities {
  return SOURCES.find((source) => source.provides(model, host)) ?? owned;
}

export function checkSources(model: ClusterModel, memory: StackRecord, options: { preview: boolean }): void {
  const rented = !model.at && model.after !== undefined ? [atPlace(model, { kind: "rented" })] : [];
  for (const each of [model, ...rented]) for (const source of SOURCES) source.check?.(each, memory, options);
}

export function describeSources(model: ClusterModel, memory: StackRecord, plan: Plan, starts: boolean): string[] {
  return SOURCES.flatMap((source) => [
    ...(source.describe?.(model, memory, plan) ?? []),
    ...((starts ? source.describeStart?.(model) : undefined) ?? []),
  ]);
}
