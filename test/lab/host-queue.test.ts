import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { A100, H100, installGpus } from "../support/gpus";
import { describeInLab } from "../support/lab";
import { changes, eventually, exits, filesUnder, ok } from "../support/process";
import { musterIn } from "../support/python";
import { scenario } from "../support/scenario";

const JOB = `echo "$1 $CUDA_VISIBLE_DEVICES" >>~/started; echo $1 >out; until [[ -e ~/end-$1 ]]; do sleep 0.3; done`;
const PREP = `until [[ -e ~/end-$1 ]]; do sleep 0.3; done; mkdir -p data ckpt empty env/bin; touch env/{pyvenv.cfg,bin/python}; head -c 17M /dev/zero >large; echo words >data/text; echo 1 >ckpt/step
echo kept >$MUSTER_OUTPUT_DIR/o; echo new >table; printf '#!/bin/sh\\nset -e; test -d empty -a -s large -a ! -e env/bin; cat data/text ckpt/step $MUSTER_OUTPUT_DIR/o table >seen; echo 2 >ckpt/step' >made
chmod +x made; [[ $1 != bad ]]`;

describeInLab("a host's own queue", 2, (lab) => {
  const muster = (args) => musterIn(lab, "lm", args, { MUSTER_HOSTS: "node1" });
  const runs = async () => JSON.parse((await ok(muster("runs --json"))).stdout).reverse();
  const states = async (from = 1) => (await runs()).slice(from - 1).map(({ state }) => state);
  const started = () => lab.read("node1", "started").trim().split("\n");
  const hasStarted = (line) => eventually(() => assert.equal(started().at(-1), line), 60);
  const end = (name) => lab.ask("node1", `touch end-${name}`);
  const result = (number, file) => lab.ask("desk", `cat lm/muster-runs/${number}/${file}`);
  const waiting = async () =>
    JSON.parse((await ok(muster("gpus -H node1 --json"))).stdout).queue.map(({ stack }) => stack);
  const shutLaptop = async () => {
    await lab.control("cut", "desk");
    await lab.shell("desk", "pkill -KILL -u lab");
  };

  scenario("starts runs with the controller off", (stage) => {
    stage("a grid is handed over whole, and says so", async () => {
      await installGpus(lab, "node1", [A100, H100]);
      await lab.write("desk", { "lm/job.sh": JOB, "lm/prep.sh": PREP, "lm/table": "old" });
      const { output } = await ok(muster("run --gpus 1 -d --grid n=a,b,c,d -- bash job.sh {n}"));
      assert.match(output, /^Runs 1-4 are in the queue of node1. This machine need not stay on./);
      assert.deepEqual(await states(), ["running", "running", "queued", "queued"]);
      assert.match((await ok(muster("status --run 4"))).stdout, /waits on its host for free GPUs, behind 1 job/);
    });

    stage("so are a run for all its GPUs, a step with its input still going, and a step after that", async () => {
      assert.match(
        (await ok(muster("run --queue -d --restarts 1 -- bash job.sh both"))).output,
        /^Run 5 is queued on node1, and starts there even if this machine is off/,
      );
      await ok(muster("run --gpus 0 --name prep -d -- bash prep.sh prep"));
      assert.match(
        (await ok(muster("run --gpus 1 --from prep --checkpoint ckpt -d -- ./made"))).output,
        /^Run 7 is queued on node1/,
      );
      await ok(muster("run --gpus 0 --from 7 -d -- bash -c 'cat seen ckpt/step | tee all >~/last'"));
      assert.match((await ok(muster("status --run 7"))).stdout, /waits on its host for run 6 \(prep\)/);
    });

    stage("each takes the GPU that comes free, in their order, and none that a stranger is on", async () => {
      await shutLaptop();
      await end("b");
      await hasStarted("c 1");
      await lab.ask("node1", "echo 0,1,python3 >/tmp/programs; touch end-a end-prep");
      await eventually(async () => assert.equal(await lab.ask("node1", "ls -d /tmp/muster-gpu,*,0,* 2>&- || :"), ""));
      await end("c");
      await hasStarted("d 1");
      await lab.ask("node1", "rm /tmp/programs; touch end-d");
      await hasStarted("both 0,1");
      assert.ok(!existsSync(lab.home("node1", "last")));
      await end("both");
      await eventually(() => assert.equal(lab.read("node1", "last"), "words\n1\nkept\nnew\n2\n"), 60);
      // Only prep's own is left, and the one that it offers.
      await eventually(async () => assert.equal(await lab.ask("node1", "find .muster -name large | wc -l"), "2"));
    });

    stage("the next command brings home what each has written, with the GPUs that it had", async () => {
      await lab.control("heal", "desk");
      await eventually(async () => assert.deepEqual(await states(), Array(8).fill("succeeded")));
      const { gpus, ranks } = JSON.parse(await result(3, "run.json"));
      assert.deepEqual(
        [gpus, ranks[0].device, await result(3, "node1/*/out")],
        [["NVIDIA H100 80GB HBM3"], "nvidia:1", "c"],
      );
      const written = async (number) =>
        filesUnder(
          `${lab.home("desk")}${(await lab.ask("desk", `readlink lm/muster-runs/${number}`)).replace("/home/lab", "")}/node1`,
        )
          .map((file) => file.replace(/.*\/node1\/[^/]+\//, ""))
          .sort();
      assert.deepEqual([await written(7), await written(8)], [["ckpt/step", "seen"], ["all"]]);
      assert.equal((await ok(muster("exec --run 4 -- printenv CUDA_VISIBLE_DEVICES"))).stdout, "1\n");
    });

    stage("a step never starts if its input fails, or would undo an edit", async () => {
      await ok(muster("run --gpus 0 -d -- bash prep.sh bad"));
      await ok(muster("run --gpus 0 -d -- bash prep.sh good"));
      await lab.write("desk", { "lm/table": "edited" });
      for (const input of [9, 10]) await ok(muster(`run --gpus 0 --from ${input} -d -- true`));
      await lab.ask("node1", "touch end-bad end-good");
      assert.match(
        (await exits(1, muster("wait --run 11"))).output,
        /Run 11 never started: it needs run 9, which failed/,
      );
      assert.match(
        (await exits(1, muster("wait --run 12"))).output,
        /run 10 wrote table, and the source has since been given another/,
      );
      assert.deepEqual(await states(11), ["not started", "not started"]);
    });

    stage("a step that has waited for its input can move, and has that input there too", async () => {
      await lab.write("desk", { "lm/table": "old" });
      await ok(muster("run --gpus 0 --checkpoint ckpt -d -- bash prep.sh late"));
      await ok(
        muster(
          "run --gpus 0 --from 13 --checkpoint ck -d -- bash -c 'echo $HOSTNAME $(cat data/text); exec sleep 999'",
        ),
      );
      assert.match((await exits(1, muster("move --run 13 -H node2"))).output, /cannot move while runs wait for it/);
      await end("late");
      await ok(muster("wait --run 13"));
      await eventually(async () => assert.match((await muster("logs --run 14")).stdout, /node1 words/));
      await ok(muster("move --run 14 -H node2"));
      await eventually(async () => assert.match((await muster("logs --run 14")).stdout, /node2 words/));
      await ok(muster("stop --run 14"));
    });

    stage("a file's run keeps its place through an edit, and a reboot ends its wait", async () => {
      const file = (name) => `available_node_types: {w: {compatible_ips: [node1], local_devices: all}}
publish: {source: lm, command: bash job.sh ${name}}\nrun: {on_change: keep}`;
      await lab.write("desk", { "first.yaml": file("first") });
      await ok(muster("run -d --gpus 1 -- bash job.sh holder"));
      assert.match(
        (await ok(lab.muster("up first.yaml -y --queue"))).output,
        /node1 is set up now, and starts it at its turn/,
      );
      await ok(muster("run -d --gpus 1 --queue -- bash job.sh later"));
      const [, later] = await waiting();
      assert.deepEqual(changes((await ok(lab.muster("up first.yaml -y -v"))).output), []);
      await lab.write("desk", { "first.yaml": file("first").replace("keep", "keep, stall_timeout: 1h") });
      await ok(lab.muster("up first.yaml -y"));
      assert.deepEqual(await waiting(), ["first", later]);
      // The GPUs come free while the edit is being built.
      const build =
        "[ $(hostname) = desk ] || { touch ~/end-holder; while ls /tmp/muster-gpu,*; do sleep 0.1; done; sleep 3; }";
      await lab.write("desk", { "first.yaml": file(`edited, build: "${build}"`) });
      await ok(lab.muster("up first.yaml -y"));
      await hasStarted("edited 0,1");
      assert.deepEqual([started().filter((line) => line.startsWith("first")), await waiting()], [[], [later]]);
      await lab.control("reboot", "node1");
      assert.match(
        (await exits(1, muster("wait --run 16"))).output,
        /never started: its wait on node1 was cut short, as by a reboot/,
      );
    });

    stage("a run that is then allowed to share the GPUs waits no longer", async () => {
      const file = (run) => `available_node_types: {w: {compatible_ips: [node1], local_devices: {gpu: 2}}}
publish: {source: lm, command: bash job.sh sharer}\nrun: {queue: true, ${run}}`;
      await ok(muster("run -d --gpus 1 -- bash job.sh long"));
      for (const run of ["", "share_devices: true"]) {
        await lab.write("desk", { "first.yaml": file(run) });
        await ok(lab.muster("up first.yaml -y"));
        assert.equal((await lab.status("first.yaml")).run.state, run ? "running" : "queued");
      }
    });

    stage("down leaves nothing", async () => {
      await ok(lab.muster("down first.yaml -y"));
      await ok(muster("down --all -y"));
      assert.equal(
        await lab.ask(
          "node1",
          "find . /tmp -maxdepth 1 -name .muster -o -name 'muster-[gl]*' -o -name 'muster-ticket*'",
        ),
        "",
      );
      assert.deepEqual(await lab.processes("node1"), []);
    });
  });
});
