import { plural, timeText } from "../../config/amounts";
import type { StackRecord } from "../../store/record";
import { wasStopped } from "./marks";

/** A VM as `ls` and `status` show it. */
export interface Billed {
  readonly name: string;
  readonly cloud: string;
  readonly size: string;
  readonly id: string;
  readonly spot: boolean;
  /** As of the last time that the cloud was asked. */
  readonly state: string;
  readonly billed_seconds: number | null;
}

export function billedIn({ ledger, machines }: StackRecord): Billed[] {
  return [...machines].map(([name, machine]) => {
    const { cloud, size, location, isSpot, created } = machine;
    const isStopped = machine.state === "running" && ledger && wasStopped(ledger.stack, name, machine);
    return {
      name,
      cloud,
      size,
      id: location.id,
      spot: isSpot,
      state: isStopped ? "stopped" : machine.state,
      billed_seconds: created ? Math.max(0, Math.round((Date.now() - Date.parse(created)) / 1000)) : null,
    };
  });
}

export function billedText({ billed_seconds: seconds }: Pick<Billed, "billed_seconds">): string | undefined {
  return seconds === null ? undefined : timeText(seconds);
}

/** Such as "2 VMs: @a:0 (c5.large), @a:1 (c5.large)". Undefined if there is none. */
export function describeBilled(memory: StackRecord, unrecorded: readonly string[] = []): string | undefined {
  const machines = [
    ...billedIn(memory).map(
      ({ name, size, state }) => `${name} (${state === "stopped" ? "stopped, so only its disk" : size})`,
    ),
    ...unrecorded.map((name) => `${name} (if its launch went through)`),
  ];
  return machines.length > 0 ? `${plural(machines.length, "VM")}: ${machines.join(", ")}` : undefined;
}
