import { setTimeout as sleep } from "node:timers/promises";
import { FAULTS } from "../faults/faults";
import { planRounds } from "../faults/plan";
import { World } from "../faults/world";
import { SEEDED } from "../support/files";
import { describeInLab } from "../support/lab";
import { ok } from "../support/process";

const ROUNDS = Number(process.env.FAULT_ROUNDS ?? Object.keys(FAULTS).length);
const SEED = Number(process.env.FAULT_SEED ?? SEEDED.seed);

// With the desk's disk full, Pulumi spends half a minute on each write of the state before the operation fails.
const ROUND_MS = 600_000;

const SIZE = [2, 3, "64m"] as const;

describeInLab(`one fault at a named step, with seed ${SEED}`, SIZE, (lab) => {
  let world = new World(lab);
  const assertReached = (operation) => (operation === "destroy" ? world.assertDown() : world.assertUp());

  let isSpoilt = false;

  before(() => world.open());
  afterEach(function () {
    isSpoilt = this.currentTest.state === "failed";
  });
  after(() => world.cloud.close());

  /** Each round starts from what the last one left, unless that one has failed. */
  async function startAfresh(isUp) {
    world.cloud.close();
    await lab.control("down");
    await lab.up(...SIZE);
    await (world = new World(lab)).open();
    if (isUp) await ok(world.operate("up"));
  }

  it("comes up, takes an edit and goes down when it is left alone", async () => {
    for (const operation of ["up", "edit", "destroy"]) {
      if (operation === "edit") await world.edit(7);
      await ok(world.operate(operation));
      await assertReached(operation);
    }
  });

  planRounds(ROUNDS, SEED).forEach(({ fault, during, at, dice, edits, then }, index) => {
    it(`${index + 1}: after ${fault} at ${at} in ${during}, one ${then} is enough`, async function () {
      if (isSpoilt) await startAfresh(during !== "up");
      if (during === "edit") await world.edit(edits);
      const { ending: operation } = await world.operateUntil(during, at);
      const { what, mend, seconds } = await FAULTS[fault](world, dice);
      await world.resume();
      await Promise.race([operation, sleep(1000 * (seconds ?? 3600), undefined, { ref: false })]);
      await mend?.();
      const struck = await operation;
      await world.cloud.settled();
      this.test.title += ` (${what}; it ${struck.status === 0 ? "passed" : "failed"})`;

      let recovery;
      try {
        recovery = await ok(world.operate(then));
        await world.assertNeighbourUnharmed();
        await assertReached(then);
      } catch (error) {
        error.message += `\n\nThe ${during} printed:\n${struck.output}\n\nThe ${then} printed:\n${recovery?.output ?? "the above"}`;
        throw error;
      }
    }).timeout(ROUND_MS);
  });
});
