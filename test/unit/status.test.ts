import assert from "node:assert/strict";
import { refusals } from "../../sources/joiners/window";
import { firstFailure, rankToBlame, runStatus } from "../../run/lifecycle/status";
import { Records } from "../../plan/records";

const member = (host, firstRank) => ({ host, key: "w", firstRank, vendor: "cpu", devices: [0] });
const RUN = { format: 1, id: "r", master: "", members: [member("a", 0), member("b", 1)] };

function statusOf(answers: Record<string, string>, ahead = {}) {
  const looks = Object.entries(answers).map(([name, text]) => [
    { name },
    { records: new Records(`run r\n${text}`), clockAhead: ahead[name] ?? 0 },
  ]);
  return runStatus(RUN, new Map(looks));
}

describe("a run's state", () => {
  const [running, done] = ["supervised w", "exit 0 0 exited 1700000000N"];

  it("is success only when every rank exited 0 by itself", () => {
    const states = [running, "exit 1 0 exited 1", "exit 1 0 stopped 1", "exit 1 9 exited 1", ""].map(
      (b) => statusOf({ a: done, b }).state,
    );
    assert.deepEqual(states, ["running", "succeeded", "stopped", "failed", "failed"]);
  });

  it("is unreachable, not failed, when a host is silent", () =>
    assert.equal(statusOf({ a: running }).state, "unreachable"));

  it("blames the rank that ended first, allowing for a clock that is wrong", () => {
    const answers = { a: "exit 0 1 exited 1700000005000000000", b: "exit 1 1 exited 1700000060000000000" };
    assert.equal(firstFailure(statusOf(answers)).rank, 0);
    assert.equal(firstFailure(statusOf(answers, { b: 58_000 })).rank, 1);
  });

  it("takes a failure from a later look only if it is on record", () => {
    const [stopped, failed] = ["exit 0 143 stopped 1700000005N", "exit 0 1 exited 1700000005N"];
    const hostsWith = (text) =>
      runStatus(RUN, new Map(["a", "b"].map((name) => [{ name }, { records: new Records(text), clockAhead: 0 }])));
    for (const replacedOrCleaned of [hostsWith("run next\nsupervised w"), hostsWith("")]) {
      assert.equal(rankToBlame(statusOf({ a: stopped, b: running }), replacedOrCleaned), undefined);
      assert.equal(rankToBlame(statusOf({ a: failed, b: running }), replacedOrCleaned).exitCode, 1);
    }
    const later = statusOf({ a: failed, b: "exit 1 9 exited 1700000001N" });
    assert.equal(rankToBlame(statusOf({ a: failed, b: running }), later).rank, 1);
  });
});

describe("the window", () => {
  it("refuses the stale worker even when it comes first", () => {
    const hellos = [
      { worker: "a", nonce: "old" },
      { worker: "b", nonce: "new" },
      { worker: "c", nonce: undefined },
    ];
    assert.deepEqual(
      refusals("new", hellos).map((line) => line[0]),
      ["a", "c"],
    );
  });
});
