import fc from "fast-check";
import { FAULTS } from "./faults";

export interface Round {
  readonly fault: keyof typeof FAULTS;
  readonly during: "up" | "edit" | "destroy";
  /** The step that has just begun. */
  readonly at: string;
  /** Chooses the host, and the fault's variant. */
  readonly dice: number;
  /** Which of the source, the hooks and the number of VMs an edit changes: a bit for each. */
  readonly edits: number;
  readonly then: "up" | "destroy";
}

const RUN = ["node1-probe", "publish", "node2-build", "launch"];
const STEPS = {
  up: [
    "ledger",
    "node1-claim",
    "hub",
    "node2-tunnel",
    "east+0",
    "east+0-setup",
    "head",
    "cloud3-tunnel",
    "boxed-0@node2",
    ...RUN,
  ],
  destroy: [
    "launch",
    "publish",
    "boxed-0@node2",
    "cloud3-tunnel",
    "head",
    "east+0-setup",
    "east+0",
    "hub",
    "node2-claim",
  ],
  // For each bit of an edit.
  edit: [RUN, ["near-0@node1", "boxed-0@node2", "far-0@cloud3"], ["ledger"]],
};

/** Each round starts where the last one ended, and the first with the stack down. A walk has each fault once. */
export function planWalk(seed: number): Round[] {
  const names = Object.keys(FAULTS) as Round["fault"][];
  const sample = (arbitrary) => fc.sample(arbitrary, { seed, numRuns: names.length, unbiased: true });
  const [faults] = sample(fc.shuffledSubarray(names, { minLength: names.length }));
  const throws = sample(
    fc.record({
      whenUp: fc.constantFrom("edit", "destroy"),
      step: fc.nat(9999),
      dice: fc.nat(9999),
      edits: fc.integer({ min: 1, max: 7 }),
      then: fc.constantFrom("up", "up", "destroy"),
    }),
  );
  return throws.map(({ whenUp, step, ...rest }, index) => {
    const during = throws[index - 1]?.then === "up" ? whenUp : "up";
    const steps = during === "edit" ? STEPS.edit.filter((_, bit) => (rest.edits >> bit) & 1).flat() : STEPS[during];
    return { ...rest, fault: faults[index], during, at: steps[step % steps.length] };
  });
}
