import fc from "fast-check";
import { FAULTS } from "./faults";

export interface Round {
  readonly fault: keyof typeof FAULTS;
  readonly during: "up" | "edit" | "destroy";
  /** As a share of the time that the operation takes when it is left alone. */
  readonly at: number;
  /** Chooses the host, and the fault's variant. */
  readonly dice: number;
  /** Which of the source, the hooks and the number of VMs an edit changes: a bit for each. */
  readonly edits: number;
  readonly then: "up" | "destroy";
}

/** Each round starts where the last one ended, and the first with the stack down. Every seven have each fault once. */
export function planRounds(count: number, seed: number): Round[] {
  const names = Object.keys(FAULTS) as Round["fault"][];
  const sample = (arbitrary) => fc.sample(arbitrary, { seed, numRuns: count, unbiased: true });
  const faults = sample(fc.shuffledSubarray(names, { minLength: names.length })).flat();
  const throws = sample(
    fc.record({
      whenUp: fc.constantFrom("edit", "destroy"),
      at: fc.nat(99).map((percent) => percent / 100),
      dice: fc.nat(9999),
      edits: fc.integer({ min: 1, max: 7 }),
      then: fc.constantFrom("up", "up", "destroy"),
    }),
  );
  return throws.map(({ whenUp, ...rest }, index) => ({
    ...rest,
    fault: faults[index],
    during: throws[index - 1]?.then === "up" ? whenUp : "up",
  }));
}
