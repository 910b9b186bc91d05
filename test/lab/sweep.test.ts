import assert from "node:assert/strict";
import { describeInLab, STAGE } from "../support/lab";
import { eventually, exits, ok } from "../support/process";
import { scenario } from "../support/scenario";

describeInLab("a sweep", 2, (lab) => {
  const job = (edition) => `#!/bin/sh
mkdir ~/gpu-in-use || exit 9
echo "$1 ${edition} $(hostname)" >>${lab.shared}/started
until [ -e ${lab.shared}/go-on ]; do sleep 0.3; done
rmdir ~/gpu-in-use
[ $1 != 3 -o -e ${lab.shared}/mended ] || { echo diverged; exit 1; }
echo "{\\"loss\\": 0.$1, \\"eval\\": {\\"steps\\": 10}, \\"note\\": \\"text\\"}" >metrics.json`;
  const started = async () => (await lab.ask("desk", `sort ${lab.shared}/started`)).split("\n");

  beforeEach(async () => {
    for (const host of ["node1", "node2"])
      await lab.write(host, {
        ".profile": `PATH=~/bin:${STAGE}/bin:$PATH`,
        "bin/nvidia-smi": "#!/bin/sh\necho 0, GPU-0, H100, 80 MiB",
      });
    await lab.write("desk", {
      "job/go": job("first"),
      "grid.yaml": `
available_node_types: {w: {compatible_ips: [node1, node2], local_devices: {gpu: 1}}}
publish: {source: job, bin: go, args: ["\${LR}"]}
sweep: {grid: {LR: [1, 2, 3]}, concurrency: 3, metrics: metrics.json}`,
    });
  });

  scenario("is interrupted, resumed and asked again", (stage) => {
    stage("gives each free GPU a point, queues the rest, and leaves them running when it is interrupted", async () => {
      const script = `setsid -w bash -c 'echo $$ >terminal; exec ${lab.checkout}/bin/muster sweep grid.yaml -y' &>said`;
      const sweeping = lab.shell("desk", script);
      await eventually(() => assert.match(lab.read("desk", "said"), /grid-p2 \(LR=3\): waits for free GPUs/), 180);
      assert.match((await exits(1, lab.muster("sweep grid.yaml -y"))).output, /Sweep grid is being run by process/);
      await lab.ask("desk", "pkill -INT -s $(cat terminal)");
      await exits(1, sweeping);
      assert.match(lab.read("desk", "said"), /Interrupted\. Points that are up go on/);
      await exits(2, lab.muster("sweep grid.yaml --rerun"));
      assert.equal((await lab.status("--stack grid-p0")).run.state, "running");
      assert.deepEqual(await started(), ["1 first node1", "2 first node2"]);
    });

    stage("resumes from its snapshot, repeats no point, compares the metrics, and leaves only results", async () => {
      await lab.write("desk", { "job/go": job("edited") });
      await lab.ask("desk", `touch ${lab.shared}/go-on`);
      const { stdout, output } = await exits(1, lab.muster("sweep grid.yaml"));
      assert.match(output, /Resuming sweep grid from its snapshot[^]*grid-p2 \(LR=3\): failed\n[^]*diverged/);
      assert.doesNotMatch(output, /To run it again/);
      assert.match(
        stdout,
        /^STACK +LR +STATE +loss +eval.steps\ngrid-p0 +1 +succeeded +0.1 +10\ngrid-p1 +2 +succeeded +0.2 +10\ngrid-p2 +3 +failed +- +-\n/,
      );
      assert.deepEqual(
        (await started()).map((line) => line.slice(0, 7)),
        ["1 first", "2 first", "3 first"],
      );
      for (const host of ["desk", "node1", "node2"])
        assert.equal(await lab.ask(host, "find . /tmp -name .muster -o -name 'muster-gpu*'"), "");
    });

    stage("only repeats its table while nothing has changed", async () => {
      await lab.write("desk", { "job/go": job("first") });
      const rows = JSON.parse((await exits(1, lab.muster("sweep grid.yaml --json"))).stdout);
      assert.deepEqual(
        [rows[1].values, rows[1].metrics, (await started()).length],
        [{ LR: "2" }, { loss: 0.2, "eval.steps": 10 }, 3],
      );
      assert.doesNotMatch((await ok(lab.muster("ls"))).stdout, / up /);
    });

    stage("retries only the point that has failed, and sorts by a metric", async () => {
      await lab.ask("desk", `touch ${lab.shared}/mended`);
      const { stdout } = await ok(lab.muster("sweep grid.yaml --retry --sort loss --descending"));
      assert.deepEqual(stdout.match(/^grid-p\d/gm), ["grid-p2", "grid-p1", "grid-p0"]);
      assert.deepEqual(
        (await started()).map((line) => line[0]),
        ["1", "2", "3", "3"],
      );
    });
  });

  it("stands in one queue with other stacks, and keeps the GPU of its turn while it builds", async () => {
    const worker = "available_node_types: {w: {compatible_ips: [node1], local_devices: {gpu: 1}}}";
    const build = "[ $(hostname) = desk ] || { touch ~/paused; until [ -e ~/go-on ]; do sleep 0.3; done; }";
    await lab.write("desk", {
      "race/go": "#!/bin/sh\n[ $1 != rival ] || exec sleep 86400",
      "rival.yaml": `${worker}\npublish: {source: race, bin: go, args: [rival]}`,
      "race.yaml": `${worker.replace("node1", "node1, nowhere")}\npublish: {source: race, bin: go, args: ["\${LR}"], build: "${build}"}\nsweep: {grid: {LR: [1]}}`,
    });
    await ok(lab.muster("up rival.yaml -y"));
    const sweeping = lab.muster("sweep race.yaml -y 2>said");
    await eventually(() => assert.match(lab.read("desk", "said"), /waits for free GPUs/), 120);
    await ok(lab.muster("stop rival.yaml"));
    await eventually(() => lab.ask("node1", "test -e paused"));
    assert.match((await exits(1, lab.muster("up rival.yaml -y"))).output, /GPU 0 is held by stack race-p0/);
    await lab.ask("node1", "touch go-on");
    assert.match((await ok(sweeping)).stdout, /race-p0 +1 +succeeded/);
  });
});
