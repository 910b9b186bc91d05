import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { describeInLab, PYTHON_BIN } from "../support/lab";
import { eventually, exits, ok, ROOT } from "../support/process";
import { musterIn } from "../support/python";
import { scenario } from "../support/scenario";
import { assertSiteIsClean, COMPUTE, queueOf, startSlurm, takeCluster } from "../support/slurm";
import { assertUndisturbed, PACED } from "../support/training";

describeInLab("a Slurm job with a checkpoint", 3, (lab) => {
  const muster = (args) => musterIn(lab, "lm", args);
  const onDisk = (rank) => lab.ask("node1", `cat ${lab.shared}/scratch/.muster/*/*/*/runs/*/*/rank-${rank}.log`);
  const logged = (pattern, seconds = 200) => eventually(async () => assert.match(await onDisk(0), pattern), seconds);
  beforeEach(() => startSlurm(lab));

  scenario("outlives time limits and a preemption, with the controller cut off", (stage) => {
    stage("it is submitted to a full cluster", async () => {
      await lab.write("desk", {
        "lm/train.py": readFileSync(`${ROOT}/examples/recovery/train/train.py`),
        "lm/paced.py": PACED.replace("END", `${lab.shared}/end`),
      });
      const giveBack = await takeCluster(lab);
      const options = "--gpus 2 --sbatch=--nodes=2 --sbatch=--time=1 --checkpoint checkpoints -d";
      await ok(muster(`run --slurm node1 ${options} -- ${PYTHON_BIN}/python paced.py --steps 80 --sharded`));
      await lab.control("cut", "desk");
      assert.match((await queueOf(lab)).join(), /PENDING/);
      await giveBack();
    });

    stage("it passes two time limits", () => logged(/(time limit.*resuming at step.*){2}/s, 400));

    stage("it is preempted", async () => {
      const giveBack = await takeCluster(lab);
      await logged(/preempted/);
      await lab.ask("node1", `touch ${lab.shared}/end`);
      await giveBack();
      await eventually(async () => assert.deepEqual(await queueOf(lab), []), 200);
    });

    stage("the next command brings home the weights of a run that was left alone", async () => {
      await lab.control("heal", "desk");
      await ok(muster("wait"));
      const logs = await Promise.all(
        [0, 1].map((rank) => lab.ask("desk", `cat lm/muster-runs/1/logs/rank-${rank}.log`)),
      );
      assert.match(logs[0], /resuming at step 20.*resuming at step 40.*preempted.*resuming at step [46]0/s);
      await assertUndisturbed(lab, logs);
      await ok(muster("down -y"));
      await assertSiteIsClean(lab);
    });
  });

  scenario(
    "keeps a save that is made on TERM, is safe from a node that is cut off, and gives up in the end",
    (stage) => {
      stage("a preempted rank has the time to save", async () => {
        await lab.write("desk", {
          "lm/go": `#!/bin/bash
[[ $RANK == 1 ]] || { echo "has $(cat ck/state)"; ((SLURM_RESTART_COUNT > 1)) || trap 'sleep 1; echo saved $SLURM_RESTART_COUNT >ck/state; sleep 0.5; exit' TERM; }
[[ $RANK == 0 ]] || while sleep 0.1; do echo $SLURM_RESTART_COUNT >>$SCRATCH/../writers; done
sleep 999 & wait`,
        });
        await ok(muster("run --slurm node1 --devices cpu:1 --sbatch=-N2 --checkpoint ck -d -- ./go"));
        await logged(/has$/);
        await (
          await takeCluster(lab)
        )();
        await logged(/preempted.*has saved$/s);
      });

      stage("so it has where only the step's task gets the TERM, as under cgroups and GraceTime", async () => {
        for (const node of COMPUTE) await lab.ask(node, "pkill -TERM -P $(sudo pgrep -d, slurmstepd) -f serve_node");
        await logged(/step ended.*has saved 1$/s);
      });

      stage("a node that Slurm has lost stops writing before the next ranks start", async () => {
        await lab.control("cut", "node3");
        await eventually(async () => assert.match((await queueOf(lab)).join(), /PENDING|COMPLETING/), 100);
        // The test has only two nodes, so this one comes back with a new slurmd, which knows nothing of the old step.
        await lab.ask("node3", "sudo pkill -KILL -x 'slurmd|slurmstepd'; sudo rm -rf /run/site/spool/*");
        await lab.control("heal", "node3");
        await lab.ask("node3", "sudo slurmd");
        await logged(/(has saved 1.*){2}/s);
        await eventually(async () =>
          assert.match(await lab.ask("node1", `tail -n 9 ${lab.shared}/writers | uniq`), /^3$/),
        );
        assert.equal(await lab.ask("node1", `grep . ${lab.shared}/writers | uniq | xargs`), "1 2 3");
      });

      stage("starts that save nothing are not repeated for ever", async () => {
        await lab.ask(
          "node1",
          `sed -i -E 's/^([0-9]+) [0-9]+/\\1 10/' ${lab.shared}/scratch/.muster/*/*/*/jobs/*/starts.*`,
        );
        await lab.ask("node1", "scontrol requeue $(squeue -ho %i)");
        assert.match((await exits(1, muster("wait"))).output, /makes no progress/);
        await ok(muster("down -y"));
        await assertSiteIsClean(lab);
      });
    },
  );
});
