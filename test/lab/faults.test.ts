import { setTimeout as sleep } from "node:timers/promises";
import { FAULTS } from "../faults/faults";
import { planWalk, type Round } from "../faults/plan";
import { World } from "../faults/world";
import { SEEDED } from "../support/files";
import { IS_LONG } from "../support/files";
import { describeInLab } from "../support/lab";
import { ok } from "../support/process";
import { scenario } from "../support/scenario";

const WALKS = Number(process.env.FAULT_WALKS ?? 1);
const SEED = Number(process.env.FAULT_SEED ?? SEEDED.seed);

describeInLab("one fault at a named step", [2, 3, "64m"], (lab) => {
  let world: World;
  const assertReached = (operation) => (operation === "destroy" ? world.assertDown() : world.assertUp());
  beforeEach(() => (world = new World(lab)).open());
  afterEach(() => world.cloud.close());

  // Each walk does all of this too, after a fault.
  if (IS_LONG)
    it("comes up, takes an edit and goes down when it is left alone", async () => {
      for (const operation of ["up", "edit", "destroy"]) {
        if (operation === "edit") await world.edit(7);
        await ok(world.operate(operation));
        await assertReached(operation);
      }
    });

  async function play({ fault, during, at, dice, edits, then }: Round) {
    if (during === "edit") await world.edit(edits);
    const { ending: operation } = await world.operateUntil(during, at);
    const { what, mend, seconds } = await FAULTS[fault](world, dice);
    await world.resume();
    await Promise.race([operation, sleep(1000 * (seconds ?? 3600), undefined, { ref: false })]);
    await mend?.();
    const struck = await operation;
    await world.cloud.settled();

    let recovery;
    try {
      recovery = await ok(world.operate(then));
      await world.assertNeighbourUnharmed();
      await assertReached(then);
    } catch (error) {
      error.message += `\n\nThe fault: ${what}. The ${during} printed:\n${struck.output}\n\nThe ${then} printed:\n${recovery?.output ?? "the above"}`;
      throw error;
    }
    console.log(`      ${what} at ${at}: the ${during} exited ${struck.status}, and one ${then} was enough`);
  }

  for (let seed = SEED; seed < SEED + WALKS; seed++) {
    scenario(`needs one up or destroy after each fault, with seed ${seed}`, (stage) => {
      for (const round of planWalk(seed)) stage(`${round.fault} at ${round.at} in ${round.during}`, () => play(round));
    });
  }
});
