import assert from "node:assert/strict";
import { inLong } from "../support/files";
import { describeInLab, type Lab } from "../support/lab";
import { eventually, ok } from "../support/process";
import { contentsOf } from "../support/results";
import { scenario } from "../support/scenario";
import { assertClean, assertRestartsNothing, broughtHome, storedRuns } from "../upgrades/checks";
import { RESULTS, save } from "../upgrades/histories";
import { restore } from "../upgrades/restore";
import { VARIABLES } from "../upgrades/stored";

const BOTH = ["node1", "node2"];

function commandsOf(lab: Lab) {
  const muster = (args) => ok(lab.muster(args, VARIABLES));
  const json = async (args) => JSON.parse((await muster(`${args} --json`)).stdout);
  const logsHave = (pattern: RegExp, flags = "") =>
    eventually(async () => assert.match((await muster(`logs c.yaml ${flags}`)).stdout, pattern));
  return { muster, json, logsHave };
}

/** What a rank has left: the model and the shard of its last step, and an output for each step that its host has seen. */
function leftBy(host: string, rank: number, ...steps: number[]) {
  const text = (step) => `step${step} of ${rank}`;
  return {
    [`${host}/w-${rank}/model.pt`]: text(steps.at(-1)),
    [`${host}/w-${rank}/ck/shard-${rank}`]: text(steps.at(-1)),
    ...Object.fromEntries(steps.map((step) => [`${host}/output/step${step}.pt`, text(step)])),
  };
}

const leftByBoth = (...steps: number[]) => ({ ...leftBy("node1", 0, ...steps), ...leftBy("node2", 1, ...steps) });

describeInLab('the stored stack "checkpointed"', 2, (lab) => {
  const { muster, json, logsHave } = commandsOf(lab);
  const [first, second] = storedRuns("checkpointed");
  beforeEach(() => restore(lab, "checkpointed"));

  scenario("goes on, and its daemon with it", (stage) => {
    stage("the commands show its runs", async () => {
      const { run, ranks, checkpoint } = await json("status c.yaml");
      assert.deepEqual([run.id, run.state, ranks.map(({ host }) => host)], [second, "running", BOTH]);
      assert.equal(await lab.ask("desk", `cat ${checkpoint.folder}/*`), "step3 of 0\nstep3 of 1");
      await logsHave(/second edition, rank 1 on node2[^]*saved step3/);
      assert.deepEqual((await json("runs c.yaml")).map(({ id }) => id).sort(), [first, second].sort());
      const [{ stack, state, run: listed }, ...others] = await json("ls");
      assert.deepEqual([stack, state, listed.id, others], ["c", "up", second, []]);
    });

    stage("they have revived the daemon, which takes sets", () => save(lab, BOTH, second, "step4"));

    stage("an unchanged up restarts nothing, and sets are still taken", async () => {
      await assertRestartsNothing(lab, BOTH, () => muster("up c.yaml -yv"));
      await save(lab, BOTH, second, "step5");
    });

    stage("down puts each new version in the place of the one that was pulled", async () => {
      await muster("down c.yaml -y");
      assert.deepEqual([broughtHome(lab, first), broughtHome(lab, second)], [leftByBoth(1), leftByBoth(1, 2, 3, 4, 5)]);
      await assertClean(lab, ["desk", ...BOTH]);
    });
  });

  it("goes down with no command before it", async () => {
    await muster("down c.yaml -y");
    assert.deepEqual([broughtHome(lab, first), broughtHome(lab, second)], [leftByBoth(1), leftByBoth(1, 2, 3)]);
    await assertClean(lab, ["desk", ...BOTH]);
  });
});

describeInLab('the stored stack "recovered"', 3, (lab) => {
  const { muster, json, logsHave } = commandsOf(lab);
  const [id] = storedRuns("recovered");
  const HOSTS = ["node3", "node2"];
  const standing = async () => {
    const { run, ranks, recoveries } = await json("status c.yaml");
    return [run.id, run.state, ranks.map(({ host }) => host), recoveries];
  };

  scenario("cleans the host that it lost, and recovers again", (stage) => {
    stage("the run is on the spare, with its first lines", async () => {
      await restore(lab, "recovered");
      await lab.control("cut", "node1");
      assert.deepEqual(await standing(), [id, "running", HOSTS, 1]);
      await logsHave(/rank 0 on node1[^]*recovery 1[^]*rank 0 on node3/, "--rank 0");
    });

    stage("the lost host comes back, and what only it had comes home", async () => {
      await lab.control("heal", "node1");
      await assertClean(lab, ["node1"]);
      assert.equal(broughtHome(lab, id)["node1/w-0/late.txt"], "only here");
    });

    stage("after a reboot of a host, the ranks start from the stored set", async () => {
      await lab.control("reboot", "node2");
      await eventually(async () => assert.deepEqual(await standing(), [id, "running", HOSTS, 2]), 240);
      await logsHave(/recovery 2.*\n.*rank 1 on node2, with \[\] and \[step2 of 0 step2 of 1\]/, "--rank 1");
    });

    stage("down brings home what each host had", async () => {
      await muster("down c.yaml -y");
      const { "node1/former-logs/rank-0.log": formerLog, ...files } = broughtHome(lab, id);
      assert.match(formerLog, /cut off/);
      assert.deepEqual(Object.fromEntries(Object.entries(files).filter(([name]) => !name.includes("/former-logs/"))), {
        ...{ ...leftBy("node1", 0, 1), "node1/w-0/late.txt": "only here" },
        ...Object.fromEntries(Object.entries(leftBy("node2", 1, 1, 2)).filter(([name]) => !name.includes("/ck/"))),
        "node2/w-1/ck": "-> ../../node3/w-0/ck",
        ...{ ...leftBy("node3", 0, 2), "node3/w-0/ck/shard-1": "step2 of 1" },
      });
      await assertClean(lab, ["desk", "node1", ...HOSTS]);
    });
  });

  inLong(it)("stays on the spare through an unchanged up", async () => {
    await restore(lab, "recovered");
    await lab.control("cut", "node1");
    await assertRestartsNothing(lab, HOSTS, () => muster("up c.yaml -yv"));
    assert.deepEqual(await standing(), [id, "running", HOSTS, 1]);
  });
});

describeInLab('the stored stack "results"', 2, (lab) => {
  const { muster, json, logsHave } = commandsOf(lab);
  const [first, second] = storedRuns("results");
  const kept = () => [first, second].map((run) => contentsOf(lab.home("desk", RESULTS, "c", run)));
  let before;

  scenario("is down, and its runs can be taken up again", (stage) => {
    stage("the commands show them", async () => {
      await restore(lab, "results");
      before = kept();
      const outcomes = Object.fromEntries((await json("runs c.yaml")).map(({ id, outcome }) => [id, outcome]));
      assert.deepEqual(outcomes, { [first]: "succeeded", [second]: "stopped" });
      assert.match((await muster("ls")).stdout, /^c +down/m);
      await logsHave(/second edition, rank 1 on node2/);
    });

    stage("--resume starts from the last whole set", async () => {
      await muster("up c.yaml -y --resume");
      await logsHave(/second edition, rank 1 on node2, with \[--lr=1\] and \[step3 of 0 step3 of 1\]/);
    });

    stage("--run starts the first run's code", async () => {
      await muster(`up c.yaml -y --run ${first.slice(0, 8)}`);
      await logsHave(/first edition, rank 1 on node2, with \[--lr=1\] and \[\]/);
    });

    stage("none of that has changed a stored file", async () => {
      await muster("down c.yaml -y");
      const stored = kept().map((files, index) =>
        Object.fromEntries(Object.entries(files).filter(([name]) => name in before[index])),
      );
      assert.deepEqual(stored, before);
      assert.deepEqual([broughtHome(lab, first), broughtHome(lab, second)], [leftByBoth(1), leftByBoth(1, 2, 3)]);
      await assertClean(lab, ["desk", ...BOTH]);
    });
  });
});
