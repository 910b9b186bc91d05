import { plural } from "../config/problems";
import type { Memory } from "../controller/memory";

/** For the end of an operation that has failed, or been interrupted. */
export function warnOfBilling(stack: string, { machines }: Memory): void {
  if (machines.size === 0) return;
  const list = [...machines].map(([name, { size }]) => `${name} (${size})`).join(", ");
  console.error(`Stack ${stack} is still billed for ${plural(machines.size, "VM")}: ${list}. muster down ends them.`);
}
