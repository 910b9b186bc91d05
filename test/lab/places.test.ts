import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { Cloud } from "../support/cloud";
import { describeInLab, PYTHON_BIN } from "../support/lab";
import { eventually, exits, ok, ROOT } from "../support/process";
import { giveGpus, musterIn } from "../support/python";
import { scenario } from "../support/scenario";
import { assertSiteIsClean, queueOf, startSlurm, takeCluster } from "../support/slurm";
import { assertUndisturbed, PACED } from "../support/training";

const SAVER = `#!/bin/bash
echo "$HOSTNAME has $(cat ck/by 2>/dev/null)."; echo $HOSTNAME >ck/new; mv ck/new ck/by; exec sleep 999`;

describeInLab("a move whose controller dies as the new ranks start", 2, (lab) => {
  it("is finished by the next command, with what those have saved", async () => {
    const muster = (args) => musterIn(lab, "lm", args);
    await lab.write("desk", { "lm/go": SAVER });
    await ok(muster("run -H node1 --gpus 0 --checkpoint ck -d -- ./go"));
    await eventually(() => lab.ask("desk", "ls lm/muster-runs/1/checkpoints/latest/by"));
    const hold = "[[ $MUSTER_OWNER != */session ]] || { touch ~/held; until [ -e ~/go-on ]; do sleep 0.3; done; }";
    await lab.write("node2", { ".bash_profile": hold });
    const moving = muster("move -H node2");
    await eventually(() => lab.read("node2", "held"), 120);
    await lab.shell("desk", "pkill -KILL -u lab");
    await moving;
    await lab.ask("node2", "touch go-on");
    await eventually(() => lab.ask("node2", "grep -x node2 .muster/*/*/*/runs/*/*/sets/kept/*/files/by"));
    await eventually(async () => assert.match((await muster("logs")).stdout, /node2 has node2\./), 120);
    assert.deepEqual(
      [await lab.processes("node1", /^sleep 999/), (await lab.processes("node2", /^sleep 999/)).length],
      [[], 1],
    );
    await ok(muster("down -y"));
  });
});

describeInLab("a run with several places", [5, 1], (lab) => {
  let cloud: Cloud;
  const muster = (args) => musterIn(lab, "lm", args);
  const status = async () => JSON.parse((await ok(muster("status --json"))).stdout);
  const logged = (pattern) => eventually(async () => assert.match((await muster("logs")).stdout, pattern), 180);
  const takeGpu = () =>
    lab.ask(
      "node4",
      "set /tmp/muster-gpu,nvidia,0,abc,theirs,w; mkdir -p $1; setsid -f flock $1 sleep 4711 &>/dev/null",
    );
  const freeGpu = () => lab.ask("node4", "pkill -fx 'sleep 4711'; rmdir /tmp/muster-gpu,*,theirs,w");
  const file = (after) => `slurm_nodes: {hpc: {login: node1, gpus: 1}}
aws_nodes: {burst: {count: 1, after: ${after}, KeyName: key, InstanceType: g4dn.xlarge, skip_default_setup: true}}
available_node_types:
  w: {compatible_ips: [node4, "@hpc:0", "@burst:0"], local_devices: {gpu: 1}}
publish: {source: ., command: ${PYTHON_BIN}/python paced.py --steps 80}
run: {checkpoint: checkpoints}`;

  beforeEach(async () => {
    cloud = await new Cloud(lab, ["cloud1"]).open();
    cloud.onBoot = (host) => giveGpus(lab, host, 1);
    await Promise.all([startSlurm(lab), giveGpus(lab, "node4", 1)]);
    await lab.write("desk", {
      "plugins/curl": "#!/bin/sh\necho 198.51.100.7",
      "lm/train.py": readFileSync(`${ROOT}/examples/recovery/train/train.py`),
      "lm/paced.py": PACED.replace("END", `${lab.shared}/end`),
    });
  });
  afterEach(() => cloud.close());

  scenario("starts in the first that can take it", (stage) => {
    const run = (flags = "") => muster(`run -H node4 --slurm node1 --gpus 1 ${flags} -- hostname`);
    let giveBack;

    stage("the user's own host wins a tie, and Slurm is asked for nothing", async () => {
      assert.equal((await ok(run())).stdout, "node4\n");
      assert.equal(await lab.ask("node1", "squeue -h -t all"), "");
    });

    stage("it waits in both, and the job is withdrawn once the host is free", async () => {
      await takeGpu();
      giveBack = await takeCluster(lab);
      assert.match((await ok(run("-d"))).output, /waits in each of its places.*--via/);
      await eventually(async () =>
        assert.match(JSON.stringify((await status()).places), /waits for free GPUs.*job \d+ is queued/),
      );
      await freeGpu();
      await ok(muster("wait"));
      assert.match((await ok(muster("logs"))).stdout, /node4\n$/);
      await eventually(async () => assert.equal((await queueOf(lab)).length, 1));
    });

    stage("a job whose controller is away gives its nodes back, and the next one wins", async () => {
      await takeGpu();
      await ok(run("-d"));
      await eventually(async () => assert.equal((await queueOf(lab)).length, 2));
      await lab.ask("desk", "pkill -KILL -f 'step.js daemon'");
      await lab.ask("node1", `for each in ${lab.shared}/scratch/.muster/*/*/*/jobs/*/renewed; do echo 1 >$each; done`);
      await giveBack();
      await eventually(async () => assert.deepEqual(await queueOf(lab), []));
      await ok(muster("wait"));
      assert.match((await ok(muster("logs"))).stdout, /^\[node1:0\] node2\n$/);
      assert.equal(await lab.ask("node4", "ls /tmp | grep -c muster-ticket; :"), "0");
      await ok(muster("down --all -y"));
      await assertSiteIsClean(lab);
    });
  });

  scenario("goes from Slurm to a VM to the user's own host, as one run", (stage) => {
    let id;

    stage("it starts on Slurm, and nothing is rented", async () => {
      await lab.write("desk", { "lm/cluster.yaml": file("25s") });
      await takeGpu();
      await ok(muster("up -y"));
      await logged(/hpc:0\] .*step 10:/);
      await eventually(() =>
        lab.ask("node1", `ls ${lab.shared}/scratch/.muster/*/hpc/*/runs/*/*/sets/kept/*/files/step-000020`),
      );
      ({ id } = (await status()).run);
      assert.deepEqual(cloud.news(), []);
      await ok(muster("preview --exit-code"));
    });

    stage("it is preempted, and goes on on a VM once it has waited", async () => {
      await takeCluster(lab);
      await logged(/preempted.*resuming at step 20.*step 30:/s);
      await eventually(() => lab.ask("cloud1", "ls .muster/*/*/*/runs/*/*/sets/kept/*/files/step-000040"));
      assert.deepEqual([cloud.running, (await status()).ranks[0].host], [["burst+0"], "@burst:0"]);
      await eventually(async () => assert.equal((await queueOf(lab)).length, 1));
    });

    stage("a move that fails leaves the very same process running", async () => {
      const pid = () => lab.ask("cloud1", "pgrep -f 'python paced.py'");
      const before = await pid();
      await freeGpu();
      await lab.ask("node4", "touch .muster");
      assert.match((await exits(1, muster("move -H node4"))).output, /Cannot create.*goes on where it was/s);
      await lab.ask("node4", "rm .muster");
      assert.deepEqual([await pid(), (await status()).run.state], [before, "running"]);
    });

    stage("it is moved, and ends with the weights of a run that was left alone", async () => {
      const waiting = muster("wait");
      cloud.refuses = /^delete aws:ec2\/instance:/;
      assert.match((await exits(1, muster("move -H node4"))).output, /has moved, but @burst:0 could not be ended/);
      cloud.refuses = undefined;
      await logged(/resuming at step 40/);
      await eventually(() => assert.deepEqual(cloud.running, []), 120);
      await lab.ask("node4", `touch ${lab.shared}/end`);
      await ok(waiting);
      const log = await lab.ask("desk", `cat .local/share/muster/results/*/${id}/logs/rank-0.log`);
      assert.match(log, /step 0:.*resuming at step 20.*resuming at step 40/s);
      await assertUndisturbed(lab, [log]);
      await eventually(() => assert.deepEqual(cloud.events, ["create burst+0", "delete burst+0"]));
      assert.equal((await queueOf(lab)).length, 1);
      await ok(muster("down -y"));
    });
  });

  it("goes on in another after it has lost a host for which it has no spare", async () => {
    await giveGpus(lab, "node5", 1);
    await lab.write("desk", {
      "lm/go": SAVER.replace("\n", "\n[[ $RANK == 0 ]] || exec sleep 999\n"),
      "lm/cluster.yaml": `slurm_nodes: {hpc: {login: node1, gpus: 1, count: 2}}
available_node_types: {w: {num_workers: 2, compatible_ips: [node4, node5, "@hpc:0", "@hpc:1"], local_devices: {gpu: 1}}}
publish: {source: ., bin: go}\nrun: {checkpoint: ck, on_lost_host: recover, unreachable_timeout: 5}`,
    });
    await ok(muster("up -y"));
    await eventually(() => lab.ask("desk", "ls .local/share/muster/results/*/*/checkpoints/latest/by"));
    await lab.control("stop", "node5");
    await logged(/node2 has node4\./);
    assert.deepEqual(await lab.processes("node4", /^sleep 999/), []);
    await ok(muster("down -y --forget node5"));
    await assertSiteIsClean(lab);
  });

  it("may be one that muster move names, though the run had only one", async () => {
    const go = `#!/bin/bash
echo "$HOSTNAME has $(cat ck/by 2>/dev/null)."; trap 'echo $HOSTNAME >ck/by; sleep 0.5; exit' TERM; sleep 999 & wait`;
    await lab.write("desk", { "lm/go": go });
    await ok(muster("run -H node4 --gpus 1 --checkpoint ck -d -- ./go"));
    await logged(/node4 has \./);
    const giveBack = await takeCluster(lab);
    const moving = muster("move --slurm node1");
    await eventually(async () => assert.equal((await queueOf(lab)).length, 2));
    assert.equal((await status()).run.state, "running");
    assert.match((await exits(1, muster("move -H node4"))).output, /is moving already/);
    assert.match((await exits(1, muster("up -s lm -y"))).output, /run is moving/);
    await giveBack();
    await ok(moving);
    await logged(/node4 has \..*node2 has node4\./s);
    assert.match((await exits(2, muster("move --slurm node1"))).output, /is on Slurm already/);
    assert.match((await ok(muster("move -H node4"))).stdout, /goes on on node4 \(GPU 0\)/);
    await logged(/node2 has node4\..*node4 has node2\./s);

    const giveBackAgain = await takeCluster(lab);
    const stopped = muster("move --slurm node1");
    await eventually(async () => assert.equal((await queueOf(lab)).length, 2));
    await ok(muster("stop"));
    await exits(1, stopped);
    await eventually(async () => assert.equal((await queueOf(lab)).length, 1));
    assert.equal((await status()).run.state, "stopped");
    await giveBackAgain();
    await ok(muster("down -y"));
    await assertSiteIsClean(lab);
  });
});
