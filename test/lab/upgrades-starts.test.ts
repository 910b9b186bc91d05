import assert from "node:assert/strict";
import { describeInLab } from "../support/lab";
import { eventually, ok } from "../support/process";
import { musterIn } from "../support/python";
import { scenario } from "../support/scenario";
import { assertClean, assertRestartsNothing, broughtHome, storedRuns } from "../upgrades/checks";
import { tell } from "../upgrades/histories";
import { restore } from "../upgrades/restore";
import { VARIABLES } from "../upgrades/stored";

describeInLab('the stored stack "queued"', 1, (lab) => {
  const muster = (args) => ok(lab.muster(args));
  const [id] = storedRuns("queued");
  const standing = async () => {
    const { run } = await lab.status("c.yaml");
    return [run.id, run.state];
  };
  const isInLine = () =>
    eventually(async () => {
      const { queue } = JSON.parse((await muster("gpus -H node1 --json")).stdout);
      assert.deepEqual(
        queue.map(({ stack }) => stack),
        ["c"],
      );
    });

  scenario("starts at its turn, with its id and its code", (stage) => {
    stage("a command revives the daemon, which stands in line again", async () => {
      await restore(lab, "queued");
      assert.match((await muster("ls")).stdout, /^c +up .* queued/m);
      await isInLine();
      assert.deepEqual(await standing(), [id, "queued"]);
    });

    stage("the GPU comes free, after an edit that no up has seen", async () => {
      await lab.ask("desk", "sed -i s/first/edited/ job/go");
      await lab.ask("node1", "rm /tmp/programs");
      await eventually(async () => assert.deepEqual(await standing(), [id, "running"]), 180);
      await tell(lab, "node1", "echo served >model.pt");
      assert.match((await muster("logs c.yaml")).stdout, /first edition, rank 0 on node1/);
    });

    stage("down brings its model home", async () => {
      await muster("down c.yaml -y");
      assert.deepEqual(broughtHome(lab, id), { "node1/w-0/model.pt": "served" });
      await assertClean(lab, ["desk", "node1"]);
    });
  });

  it("stays in line, with its id, through an unchanged up", async () => {
    await restore(lab, "queued");
    await muster("up c.yaml -y");
    await isInLine();
    assert.deepEqual(await standing(), [id, "queued"]);
  });
});

describeInLab('the stored stack "via"', 2, (lab) => {
  const muster = (args) => ok(lab.muster(args, VARIABLES));
  const [id] = storedRuns("via");
  // That release has left no record of what it pulled, so its copy is kept too.
  const earlier = { "node2/w-0/model.earlier.pt": "early", "node2/w-0/notes.txt": "early" };
  const withModel = (model) => ({ ...earlier, "node2/w-0/model.pt": model });

  scenario("is still worked from the desk", (stage) => {
    stage("the commands go to its controller", async () => {
      await restore(lab, "via");
      const { run } = JSON.parse((await muster("status c.yaml --json")).stdout);
      assert.deepEqual([run.id, run.state], [id, "running"]);
      assert.match((await muster("logs c.yaml")).stdout, /first edition, rank 0 on node2/);
      assert.match((await muster("ls")).stdout, /^c +via node1/m);
    });

    stage("pull puts a new version in the place of the one that was pulled", async () => {
      await tell(lab, "node2", "echo later >model.pt");
      await muster("pull c.yaml");
      assert.deepEqual(broughtHome(lab, id), withModel("later"));
    });

    stage("an unchanged up restarts nothing", () =>
      assertRestartsNothing(lab, ["node2"], () => muster("up c.yaml -yv")),
    );

    stage("down leaves the results to be pulled", async () => {
      await tell(lab, "node2", "echo last >model.pt");
      await muster("down c.yaml -y");
      await muster("pull c.yaml");
      assert.deepEqual(broughtHome(lab, id), withModel("last"));
      await assertClean(lab, ["desk", "node1", "node2"]);
    });
  });
});

describeInLab('the stored stack "python"', 1, (lab) => {
  const muster = (args, folder = "repo") => ok(musterIn(lab, folder, args));
  const json = async (args, folder?) => JSON.parse((await muster(`${args} --json`, folder)).stdout);
  const [id] = storedRuns("python");
  const IMPORT = `python -c 'import six; print("has", six.__name__)'`;
  let stack;

  scenario("is found from its folder, and takes that folder's next run", (stage) => {
    stage("the commands find it, also from a folder inside", async () => {
      await restore(lab, "python");
      const status = await json("status", "repo/lm");
      assert.deepEqual([status.run.id, status.run.state], [id, "running"]);
      ({ stack } = status);
      assert.match((await muster("logs")).stdout, /rank 0 on node1, with \[--lr=1\][^]*trained with six/);
      assert.equal((await muster(`exec -- ${IMPORT}`)).stdout, "has six\n");
    });

    stage("once it is stopped, muster run uses the same stack", async () => {
      await muster("stop");
      assert.equal((await muster(`run -H node1 -- ${IMPORT}`)).stdout, "has six\n");
      assert.deepEqual(
        (await json("ls")).map((each) => each.stack),
        [stack],
      );
      const ids = (await json("runs")).map((run) => run.id);
      assert.deepEqual([ids.length, ids.includes(id)], [2, true]);
    });

    stage("down brings home the model, and nothing of the environment", async () => {
      await muster("down -y");
      assert.deepEqual(broughtHome(lab, id, stack), { "node1/node1-0/model.pt": "trained with six" });
      await assertClean(lab, ["desk", "node1"]);
    });
  });
});
