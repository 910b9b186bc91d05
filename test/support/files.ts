import assert from "node:assert/strict";
import { loadText } from "../../config/load";
import { InputError } from "../../config/problems";
import { planCluster } from "../../plan/plan";

export const SEEDED = { seed: 20261226, numRuns: 200 };

/** `npm run test:long` also takes the cases that repeat others under another setting. */
export const IS_LONG = process.env.MUSTER_TEST_LONG === "1";

/** `it`, `scenario` or `stage`, for such a case. */
export const inLong = (define) => (IS_LONG ? define : () => undefined);

export function load(text, variables = {}) {
  return loadText(text, "c.yaml", { variables });
}

export function planOf(text, variables = {}) {
  return planCluster(load(text, variables));
}

/** The problems that `attempt` is refused with, each as "LINE: MESSAGE | FIX". */
export function problemsOf(attempt) {
  try {
    if (typeof attempt === "string") planOf(attempt);
    else attempt();
  } catch (error) {
    if (!(error instanceof InputError)) throw error;
    return error.problems
      .toSorted((a, b) => a.line - b.line)
      .map(({ line, message, fix }) => `${line}: ${message} | ${fix}`);
  }
  return assert.fail("it was accepted");
}

export function assertEachMatches(lines, patterns) {
  assert.equal(lines.length, patterns.length, lines.join("\n"));
  patterns.forEach((pattern, index) => assert.match(lines[index], pattern));
}
