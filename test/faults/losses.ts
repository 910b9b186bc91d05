import fc from "fast-check";
import type { Lab } from "../support/lab";
import { ok } from "../support/process";

/** Each loses a host, and gives what brings it back. */
export const LOSSES = {
  "cut off": async (lab: Lab, host) => {
    await lab.control("cut", host);
    return () => lab.control("heal", host);
  },
  rebooted: async (lab: Lab, host) => {
    await lab.control("reboot", host);
    return () => undefined;
  },
  "destroyed with its disk": async (lab: Lab, host) => {
    await lab.control("stop", host);
    // A new machine takes its place, and the user accepts its key.
    return () => lab.control("start", host).then(() => ok(lab.shell("desk", `ssh-keygen -R ${host}`)));
  },
};

const DAEMON = "pkill -KILL -f 'step[.]js daemon'";

export const BLOWS = {
  "left alone": undefined,
  "killed beforehand": { isEarly: true, strike: (lab: Lab) => lab.shell("desk", DAEMON) },
  "killed in mid-recovery": { isEarly: false, strike: (lab: Lab) => lab.shell("desk", DAEMON) },
  "killed with its Pulumi": {
    isEarly: false,
    strike: (lab: Lab) => lab.shell("desk", `${DAEMON}; pkill -KILL -x pulumi`),
  },
  "lost with a reboot of the controller": { isEarly: false, strike: (lab: Lab) => lab.control("reboot", "desk") },
};

export interface Loss {
  readonly loss: keyof typeof LOSSES;
  readonly blow: keyof typeof BLOWS;
  readonly rank: number;
  /** Milliseconds from the start of the daemon's up to the blow. */
  readonly delay: number;
}

/** A walk has each blow to the daemon once. */
export function planLosses(seed: number): Loss[] {
  const blows = Object.keys(BLOWS) as Loss["blow"][];
  const sample = (arbitrary) => fc.sample(arbitrary, { seed, numRuns: blows.length, unbiased: true });
  const [order] = sample(fc.shuffledSubarray(blows, { minLength: blows.length }));
  const throws = sample(
    fc.record({ loss: fc.constantFrom(...Object.keys(LOSSES)), rank: fc.nat(1), delay: fc.nat(10_000) }),
  );
  return throws.map((rest, index) => ({ ...rest, blow: order[index] }));
}
