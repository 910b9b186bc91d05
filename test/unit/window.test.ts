import assert from "node:assert/strict";
import fc from "fast-check";
import { advanceWindow, joinedRanks, LEASE_SECONDS, openWindow } from "../../sources/joiners/window";
import { SEEDED } from "../support/files";

const RULES = {
  nonce: "new",
  quorum: 2,
  target: 4,
  timeoutSeconds: 20,
  capSeconds: 40,
  start: "auto",
  discovery: true,
};
const hello = (name, nonce = "new", ranks = 1, session = name) => ({
  kind: "hello",
  seat: { name, session, nonce, ranks },
});
const [TICK, START] = [{ kind: "tick" }, { kind: "start" }];

/** Each step is a time and an event. */
function play(rules, steps, listed = []) {
  let window = openWindow(listed);
  const trace = steps.map(([at, event]) => {
    const [before, after] = [window, advanceWindow({ ...RULES, ...rules }, window, event, at)];
    window = after.window;
    return { at, event, before, ...after };
  });
  return { window, trace, outcome: `${window.phase} ${window.seats.map(({ name }) => name).join("")}`.trim() };
}

describe("the join window", () => {
  const cases = {
    "closes at once on the target": [
      {},
      [
        [0, hello("a", "new", 3)],
        [1, hello("b")],
        [1, hello("c")],
      ],
      "formed ab",
    ],
    "stays open on the quorum": [
      {},
      [
        [18, hello("a", "new", 2)],
        [19, TICK],
      ],
      "open a",
    ],
    "closes on the quorum at the timeout": [
      {},
      [
        [18, hello("a", "new", 2)],
        [20, TICK],
      ],
      "formed a",
    ],
    "closes on a late quorum": [
      {},
      [
        [30, hello("a")],
        [31, hello("b")],
      ],
      "formed ab",
    ],
    "fails at the cap": [
      {},
      [
        [39, hello("a")],
        [40, TICK],
      ],
      "failed a",
    ],
    "is not locked by a stale worker that comes first": [
      {},
      [
        [0, hello("s", "old")],
        [1, hello("a", "new", 4)],
      ],
      "formed a",
    ],
    "gates nothing on a missing nonce": [
      {},
      [
        [0, { kind: "hello", seat: { name: "a", session: "a", ranks: 1 } }],
        [0, hello("b", "new", 3)],
      ],
      "formed ab",
    ],
    "keeps a joiner's place as it says hello again": [
      {},
      [
        [0, hello("a")],
        [1, hello("b")],
        [2, hello("a")],
      ],
      "open ab",
    ],
    "gives a dead joiner's name to its successor": [
      {},
      [
        [0, hello("a")],
        [1, hello("a", "new", 4, "2")],
        [7, hello("a", "new", 4, "2")],
      ],
      "formed a",
    ],
    "waits for the word under manual": [
      { start: "manual", target: undefined },
      [
        [0, START],
        [25, hello("a", "new", 9)],
        [26, TICK],
      ],
      "open a",
    ],
    "takes the word under hybrid": [
      { start: "hybrid" },
      [
        [0, hello("a", "new", 2)],
        [1, START],
      ],
      "formed a",
    ],
    "ignores the word under auto": [
      {},
      [
        [0, hello("a", "new", 2)],
        [1, START],
      ],
      "open a",
    ],
    "admits nobody without discovery": [{ discovery: false }, [[0, hello("a", "new", 4)]], "open"],
  };
  for (const [title, [rules, steps, outcome]] of Object.entries(cases))
    it(title, () => assert.equal(play(rules, steps).outcome, outcome));

  const nonce = fc.constantFrom("new", "old", "older", undefined);
  const session = fc.constantFrom("1", "2", "3", "4", "5");
  const seat = fc.record({
    name: fc.constantFrom("a", "b", "c", "d", "L"),
    session,
    nonce,
    ranks: fc.integer({ min: 1, max: 3 }),
  });
  const event = fc.oneof(
    { weight: 6, arbitrary: seat.map((each) => ({ kind: "hello", seat: each })) },
    session.map((each) => ({ kind: "leave", session: each })),
    fc.constantFrom(TICK, START),
  );
  const games = fc
    .record({
      rules: fc.record({
        nonce,
        quorum: fc.integer({ min: 1, max: 5 }),
        target: fc.constantFrom(5, 7, undefined),
        start: fc.constantFrom("auto", "manual", "hybrid"),
      }),
      gaps: fc.array(fc.tuple(fc.integer({ min: 0, max: 3 }), event), { minLength: 10, maxLength: 40 }),
      isListed: fc.boolean(),
    })
    .map(({ rules, gaps, isListed }) => {
      let now = 0;
      const steps = gaps.map(([gap, each]) => [(now += gap), each]);
      return { rules, isListed, ...play(rules, steps, isListed ? [{ name: "L", nonce: rules.nonce, ranks: 2 }] : []) };
    });

  it("forms no world with two nonces, a dead joiner or too few, in any order of events", () => {
    let formed = 0;
    const property = fc.property(games, ({ rules, isListed, window, trace }) => {
      if (window.phase !== "formed") return;
      formed++;
      const world = window.seats;
      assert.ok(new Set([rules.nonce, ...world.map((each) => each.nonce)].filter(Boolean)).size <= 1);
      assert.ok(joinedRanks(window) >= rules.quorum);
      assert.equal(new Set(world.map(({ name }) => name)).size, world.length);
      if (isListed) assert.deepEqual([world[0].name, world[0].session], ["L", undefined]);
      const closing = trace.findIndex((step) => step.window.phase === "formed");
      for (const { session } of world.filter((each) => each.session)) {
        const last = trace.slice(0, closing + 1).findLast(({ event }) => (event.seat ?? event).session === session);
        assert.ok(last.event.kind === "hello" && !last.refusal && trace[closing].at - last.at <= LEASE_SECONDS);
      }
      for (const step of trace.slice(closing)) assert.equal(step.window, window);
    });
    fc.assert(property, { ...SEEDED, numRuns: 2000 });
    assert.ok(formed > 500, `only ${formed} worlds formed`);
  });

  it("never refuses a fresh worker with a free name, whoever was refused before", () => {
    const property = fc.property(games, ({ rules, trace }) => {
      for (const { event, before, refusal } of trace) {
        const isFresh = event.kind === "hello" && rules.nonce && event.seat.nonce === rules.nonce;
        if (isFresh && before.phase === "open" && before.seats.every(({ name }) => name !== event.seat.name))
          assert.equal(refusal, undefined);
      }
    });
    fc.assert(property, SEEDED);
  });
});
