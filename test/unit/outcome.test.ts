import assert from "node:assert/strict";
import { blamedHost, endOf, exitsIn, outcomeOf } from "../../plan/outcome";

describe("a run's outcome", () => {
  // Each rank is its exit record, or its state while it has none.
  const TABLE: [string[], boolean, string][] = [
    [["0 exited", "0 exited"], false, "succeeded"],
    [["0 exited", "0 exited"], true, "succeeded"],
    [["0 exited", "running"], false, "running"],
    [["0 exited", "7 exited"], false, "failed"],
    [["running", "7 exited"], false, "failed"],
    [["0 halted", "unreachable"], false, "failed"],
    [["0 stopped", "0 exited"], false, "stopped"],
    [["143 stopped", "running"], false, "running"],
    [["143 stopped", "7 exited"], false, "failed"],
    [["running", "unreachable"], false, "unreachable"],
    [["running", "unreachable"], true, "failed"],
    [["restarting", "unreachable"], false, "restarting"],
  ];
  for (const [ranks, isLost, expected] of TABLE)
    it(`is ${expected} for ${ranks.join(" and ")}${isLost ? ", with a host given up" : ""}`, () => {
      const ends = ranks.map((text) => exitsIn([`0 ${text} 1700000000`]).map(endOf)[0] ?? { state: text });
      assert.equal(outcomeOf(ends, isLost), expected);
    });

  it("blames the host that the others have missed", () => {
    const blamed = (named) => blamedHost(new Map(Object.entries(named)), "a");
    const cases = [{ a: "c", b: "a", c: "a" }, { a: "c", b: "c", c: "a" }, { a: "b", b: "a" }, { b: "a" }, {}];
    assert.deepEqual(cases.map(blamed), ["a", "c", "b", "a", undefined]);
  });
});
