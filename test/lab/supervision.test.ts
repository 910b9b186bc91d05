import assert from "node:assert/strict";
import { existsSync, readFileSync } from "node:fs";
import * as yaml from "yaml";
import { describeInLab, PYTHON_BIN } from "../support/lab";
import { changes, eventually, exits, filesUnder, ok } from "../support/process";

const JOB = `#!/bin/bash
echo "rank $RANK, attempt $TORCHELASTIC_RESTART_COUNT of $TORCHELASTIC_MAX_RESTARTS, $*"
mkdir -p out/deep skipped; echo $RANK "$@" >out/deep/rank; echo no >skipped/file; mkdir -p best; echo yes >best/model; ln -sfn best latest; echo "$1" >>"$MUSTER_OUTPUT_DIR/history.txt"
trap 'touch ~/termed' TERM
[[ ! -e ~/prologue ]] || . ~/prologue
until [[ -e ~/finish ]]; do
  [[ ! -e ~/fail ]] || exit 9
  [[ ! -e ~/termed || -e ~/stubborn ]] || exit 0
  sleep 0.1
done`;

describeInLab("runs that survive", 3, (lab) => {
  const HOSTS = ["node1", "node2", "node3"];
  const write = (name, run, args = "first") =>
    lab.write("desk", {
      "job/go": JOB,
      [`${name}.yaml`]: yaml.stringify({
        available_node_types: { w: { num_workers: 3, compatible_ips: HOSTS, local_devices: { cpu: 1 } } },
        publish: { source: "job", bin: "go", args: [args] },
        run,
      }),
    });
  const everywhere = (script) => Promise.all(HOSTS.map((host) => lab.ask(host, script)));
  const jobs = async () => (await Promise.all(HOSTS.map((host) => lab.processes(host, /\/go /)))).flat();
  const results = (stack, run, ...rest) => lab.home("desk", ".local/share/muster/results", stack, run, ...rest);
  const text = (...path: Parameters<typeof results>) => readFileSync(results(...path), "utf8");

  it("resumes examples/pytorch-ddp from its checkpoint, with the controller cut off, to the uninterrupted weights", async () => {
    const example = `${lab.checkout}/examples/pytorch-ddp`;
    await lab.write("desk", {
      "ddp.yaml": yaml.stringify({
        available_node_types: { w: { num_workers: 2, compatible_ips: ["node1", "node2"], local_devices: { cpu: 1 } } },
        publish: { source: `${example}/train`, bin: "train.py", args: ["--steps", "40", "--pause", "0.25"] },
        run: { interpreter: `${PYTHON_BIN}/python`, max_restarts: 2, collect: ["checkpoint.pt"] },
      }),
    });
    await ok(lab.muster("up ddp.yaml -y"));
    await lab.control("cut", "desk");
    const log = (host) => lab.ask(host, "cat .muster/ddp/*/*/runs/*/*/rank-?.log");
    await eventually(async () => assert.match(await log("node2"), /step 10:/), 120);
    await lab.ask("node2", "pkill -KILL -f 'python ./train[.]py'");
    await eventually(async () => assert.match(await log("node2"), /^weights/m), 180);
    await lab.control("heal", "desk");

    const { run, restarts } = await eventually(async () => {
      const status = await lab.status("ddp.yaml");
      assert.equal(status.run.state, "succeeded");
      return status;
    });
    assert.deepEqual([restarts, JSON.parse(text("ddp", run.id, "run.json")).restarts], [1, 1]);
    const weightsIn = (output) => JSON.parse(/^weights (.*)$/m.exec(output)[1]);
    const expected = weightsIn(
      await lab.ask("desk", `${PYTHON_BIN}/python ${example}/train/train.py --single --steps 40`),
    );
    for (const rank of [0, 1]) {
      const output = text("ddp", run.id, `logs/rank-${rank}.log`);
      assert.match(output, /muster: restart 1\n[^]*resuming at step [12]\d/);
      assert.ok(
        weightsIn(output).every((value, i) => Math.abs(value - expected[i]) < 1e-5),
        `rank ${rank}`,
      );
    }
    assert.ok(filesUnder(results("ddp", run.id, "node1/output")).some((file) => file.endsWith("checkpoint.pt")));
    assert.deepEqual(changes((await ok(lab.muster("up ddp.yaml -yv"))).output), []);
    await ok(lab.muster("down ddp.yaml -y"));
  });

  it("stops every host's ranks after a failure, with no controller, and kills one that will not go", async () => {
    await write("c", {});
    await ok(lab.muster("up c.yaml -y"));
    await lab.control("cut", "desk");
    await lab.ask("node3", "touch stubborn");
    await lab.ask("node2", "touch fail");
    await eventually(async () => assert.deepEqual(await jobs(), []), 30);
    await lab.control("heal", "desk");
    for (const host of ["node1", "node3"]) assert.ok(existsSync(lab.home(host, "termed")), host);
    const { run, ranks } = await lab.status("c.yaml");
    assert.deepEqual(
      [run.state, ranks.map(({ state, exit_code }) => `${state} ${exit_code}`)],
      ["failed", ["stopped 0", "failed 9", "stopped 137"]],
    );
    await eventually(
      async () => assert.deepEqual((await Promise.all(HOSTS.map((host) => lab.processes(host)))).flat(), []),
      10,
    );
  });

  it("gives up after max_restarts, and has started the worker that had finished again too", async () => {
    await write("c", { max_restarts: 2, wait: true }, "second");
    // A rank that failed at once could end an attempt before rank 0 had begun it.
    const begun = `${lab.shared}/begun-$TORCHELASTIC_RESTART_COUNT`;
    await lab.write("node1", { prologue: `touch ${begun}`, finish: "" });
    await lab.write("node3", { prologue: `until [[ -e ${begun} ]]; do sleep 0.3; done`, fail: "" });
    assert.match(
      (await exits(1, lab.muster("up c.yaml -y"))).output,
      /failed after 2 restarts\. The first to fail was rank 2 on node3: exit status 9/,
    );
    const { stdout } = await ok(lab.muster("logs c.yaml --rank 0"));
    assert.deepEqual(stdout.match(/attempt \d of \d/g), ["attempt 0 of 2", "attempt 1 of 2", "attempt 2 of 2"]);
  });

  it("loses nothing to a closed terminal, or to a partition of one worker", async () => {
    const many = Array.from({ length: 301 }, (_, index) => `{absent-${index},out}`);
    const collect = [...many, "./out/", "*.txt", "latest/model"];
    await write("c", { max_restarts: 1, wait: true, collect }, "third");
    const terminal = lab.shell(
      "desk",
      `setsid -w bash -c 'echo $$ >terminal; exec ${lab.checkout}/bin/muster up c.yaml -y' &>said`,
    );
    const before = await eventually(async () => {
      const running = await jobs();
      assert.equal(running.filter((line) => line.endsWith("third")).length, 3);
      assert.match(lab.read("desk", "said"), /^\[node1:0\]/m);
      return running;
    });
    await lab.ask("desk", "pkill -HUP -s $(cat terminal)");
    await terminal;
    await lab.control("cut", "node2");
    // Each beat starts with its worker's age in seconds.
    const ageOf = async (position) => parseInt(await lab.ask("node1", `cat .muster/c/*/*/board/shared/in/${position}`));
    const cutAt = await ageOf(0);
    const { run, ranks } = await lab.status("c.yaml");
    await eventually(async () => assert.ok((await ageOf(0)) >= cutAt + 30));
    assert.deepEqual(
      [run.state, ranks.map(({ state }) => state)],
      ["unreachable", ["running", "unreachable", "running"]],
    );
    await lab.control("heal", "node2");
    await eventually(async () => assert.ok((await ageOf(1)) >= cutAt + 25));
    assert.deepEqual(await jobs(), before);

    // Nothing is asked of muster until the results are there.
    await everywhere("touch finish");
    await eventually(() => assert.equal(JSON.parse(text("c", run.id, "run.json")).exits.length, 3));
    await eventually(() => {
      assert.equal(text("c", run.id, "node3/w-2/out/deep/rank"), "2 third\n");
      assert.equal(text("c", run.id, "node3/w-2/best/model"), "yes\n");
      assert.equal(text("c", run.id, "node2/output/history.txt"), "third\n");
    });
    assert.ok(!existsSync(results("c", run.id, "node3/w-2/skipped")));
    const record = JSON.parse(text("c", run.id, "run.json"));
    assert.deepEqual(
      [record.manifest.args, record.ranks[1], record.exits[1].exit_code],
      [["third"], { rank: 1, host: "node2", worker: "w-1", device: "cpu" }, 0],
    );
    assert.ok(record.exits[1].ended_epoch > record.started_epoch);
    assert.deepEqual(changes((await ok(lab.muster("up c.yaml -yv"))).output), []);
  });

  it("fails the run once a host has been silent for unreachable_timeout, on both sides of the cut", async () => {
    await write("c", { unreachable_timeout: 6 }, "fourth");
    await ok(lab.muster("up c.yaml -y"));
    await lab.control("cut", "node3");
    await eventually(async () => assert.deepEqual(await jobs(), []), 40);
    await lab.control("heal", "node3");
    assert.match((await ok(lab.muster("status c.yaml"))).stdout, /, failed[^]*Its workers gave up on node3/);
  });

  it("lists the publishes, and runs an earlier one again although its source has changed", async () => {
    for (const args of ["first", "second", "third", "fourth"]) {
      await write("c", { wait: true }, args);
      await everywhere("rm -f fail finish termed");
      await (args === "third" ? everywhere("touch finish") : lab.ask("node2", "touch fail"));
      await exits(args === "third" ? 0 : 1, lab.muster("up c.yaml -y"));
    }
    const listed = JSON.parse((await ok(lab.muster("runs c.yaml --json"))).stdout);
    assert.deepEqual(
      listed.map(({ manifest, outcome }) => `${manifest.args} ${outcome}`),
      ["fourth failed", "third succeeded", "second failed", "first failed"],
    );
    assert.equal(await lab.ask("node1", "ls .muster/c/*/*/runs | wc -l"), "3", "the oldest tree is pruned");
    assert.equal(text("c", listed[0].id, "node2/output/history.txt"), "first\nsecond\nthird\nfourth\n");
    await everywhere("rm -f fail finish termed");
    await write("c", { collect: ["out"] }, "fifth");
    await lab.write("desk", { "job/go": "#!/bin/sh\nexit 1" });
    await ok(lab.muster(`up c.yaml -y --run ${listed[3].id.slice(0, 8)}`));
    assert.deepEqual(
      (await jobs()).map((line) => line.replace(/.* /, "")),
      ["first", "first", "first"],
    );
  });

  it("says loudly that a copy has failed, deletes nothing uncopied, and keeps the results after destroy", async () => {
    await write("c", { collect: ["out"] });
    await ok(lab.muster("up c.yaml -y"));
    await everywhere("until [ -s .muster/c/*/*/output/history.txt ]; do sleep 0.3; done");
    const { run } = await lab.status("c.yaml");
    await lab.ask("node2", `chmod 0 .muster/c/*/*/runs/${run.id}/*/tree/out/deep/rank`);
    const { output } = await exits(1, lab.muster("down c.yaml -y"));
    assert.match(output, /results of run \w+ were NOT copied back from node2: .*Permission denied/);
    assert.match(output, /node2 was not cleaned/);
    assert.deepEqual([await jobs(), await lab.ask("node1", "find . -name .muster")], [[], ""]);

    await lab.ask("node2", `chmod 644 .muster/c/*/*/runs/${run.id}/*/tree/out/deep/rank`);
    await ok(lab.muster("down c.yaml -y"));
    assert.deepEqual(
      HOSTS.map((host, rank) => text("c", run.id, `${host}/w-${rank}/out/deep/rank`)),
      ["0 first\n", "1 first\n", "2 first\n"],
    );
    assert.ok(!existsSync(results("c", run.id, "NOT-COPIED-node2")));
    assert.match(
      (await ok(lab.muster("runs c.yaml"))).stdout,
      new RegExp(`${run.id.slice(0, 8)} .* stopped .* go first`),
    );
    for (const host of ["desk", ...HOSTS]) assert.equal(await lab.ask(host, "find . -name .muster"), "");
  });

  it("runs ranks that a firewall keeps apart, but does not promise to restart them", async () => {
    await lab.ask("node1", "sudo iptables -A INPUT -p tcp --dport 20000:28999 -j REJECT");
    await write("apart", { max_restarts: 1 });
    assert.match(
      (await exits(1, lab.muster("up apart.yaml -y"))).output,
      /node2, node3 cannot reach node1 at 10.77.0.11:\d+, and run.max_restarts needs/,
    );
    await write("apart", {});
    assert.match(
      (await ok(lab.muster("up apart.yaml -y"))).output,
      /a failed rank stops those on other hosts only while up waits/,
    );
    assert.equal((await jobs()).length, 3);
  });
});
