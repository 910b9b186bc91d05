// Silence alone may be a fault of the network, with a VM's work still on its disk. So the cloud is asked.
import type { MachineState } from "../../store/stored-machine";
import { Draft } from "./draft";
import type { Observation, OperationResult } from "./events";

/** What has become of a VM that does not answer. */
export interface Fate {
  /** Otherwise it is stopped, and has its disk. */
  readonly isEnded: boolean;
  readonly isExpired: boolean;
}

const FIRST_PAUSE = 10_000;
const LONGEST_PAUSE = 300_000;

/**
 * By host. A VM that still runs, or of which the cloud could not be asked, has no entry.
 * Undefined if the cloud is now being asked, and the decision has to wait for that.
 */
export function fatesOf(
  draft: Draft,
  { rules, locks }: Observation,
  silent: readonly string[],
): Map<string, Fate> | undefined {
  const { machines: answer, asked } = draft.daemon;
  const stateOf = (name: string): MachineState => (answer ? (answer[name] ?? "ended") : "running");
  const machines = rules?.machines.filter(({ host }) => silent.includes(host)) ?? [];
  // GCP stops a spot VM on the way to deleting it.
  const hosts = machines.flatMap(({ host, name }) => (stateOf(name) === "ended" ? [] : host)).join();
  const times = asked?.hosts === hosts ? asked.times : 0;
  const isDue = !asked || times === 0 || draft.now > asked.at + Math.min(LONGEST_PAUSE, FIRST_PAUSE * 2 ** (times - 1));
  if (rules && hosts && isDue && draft.begin({ kind: "ask clouds", target: rules.target }, locks)) {
    draft.remember({ asked: { hosts, at: draft.now, times: times + 1 } });
    return undefined;
  }
  const down = machines.filter(({ name }) => stateOf(name) !== "running");
  return new Map(
    down.map(({ host, name, isOver }) => [host, { isEnded: stateOf(name) === "ended", isExpired: isOver }]),
  );
}

export function afterAsking(draft: Draft, result: OperationResult): void {
  const { asked } = draft.daemon;
  if (!asked) return;
  draft.remember({ asked: { ...asked, at: draft.now } });
  if (result.kind === "failed" && asked.times === 1)
    draft.log(`The cloud could not be asked about ${asked.hosts}:\n${result.said}`);
}

export function describeFate(host: string, { isEnded, isExpired }: Fate, isUsed: boolean): string {
  if (isExpired) return `The max_lifetime of ${host} is over, so it is not replaced.`;
  if (isEnded) return `The cloud has ended ${host}${isUsed ? ", so another is rented" : ""}.`;
  return `The cloud has stopped ${host}, which is started again.`;
}
