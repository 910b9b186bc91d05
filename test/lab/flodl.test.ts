import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { inLong } from "../support/files";
import { describeInLab } from "../support/lab";
import { eventually, exits, ok } from "../support/process";
import { copyExample, giveGpus, musterIn } from "../support/python";

const BUILT = "/opt/muster-test/flodl/target/debug";

describeInLab("a real floDl program", 2, (lab) => {
  beforeEach(() => Promise.all([giveGpus(lab, "node1", 2), giveGpus(lab, "node2", 1)]));

  const up = async ({ env = "", onSecond = "", run = "launcher: flodl", join = "" }) => {
    await lab.write("desk", {
      "src/Cargo.toml": readFileSync(`${lab.checkout}/examples/flodl/Cargo.toml`),
      "cluster.yaml": `
cluster:
  controller: {host: desk, path: "~", join: {${join}}}
  env: {${env}}
  workers:
    - {host: node1, local_devices: all, nccl_socket_ifname: eth0, path: "~"}
    - {host: node2, local_devices: all, nccl_socket_ifname: eth0, path: "~", env: {${onSecond}}}
publish: {source: src, build: cp ${BUILT}/faulty ., bin: faulty}
run: {${run}}`,
    });
    return ok(lab.muster("up -y"));
  };
  const logs = async () => (await ok(lab.muster("logs"))).stdout;
  const logsShow = (pattern) => eventually(async () => assert.match(await logs(), pattern));
  const signalRank = (signal) =>
    lab.ask(
      "node2",
      `kill -${signal} $(grep -lz ^FLODL_INTERNAL_LOCAL_RANK= /proc/[0-9]*/environ 2>/dev/null | cut -d/ -f3)`,
    );

  it("trains the example on 2 and 1 ranks", async () => {
    await copyExample(lab, "flodl");
    // The lab has compiled it already, against a libtorch for the CPU.
    for (const host of ["node1", "node2"])
      await lab.write(host, { "bin/cargo": `#!/bin/sh\nmkdir -p target/release && cp ${BUILT}/train target/release` });
    const { output } = await ok(musterIn(lab, "flodl", "up -y"));
    assert.doesNotMatch(output, /Set run.launcher/);
    const { stdout } = await ok(musterIn(lab, "flodl", "logs"));
    assert.match(stdout, /world formed — 3 ranks across 2 host/);
    assert.match(stdout, /epoch 4 of 3 ranks: loss 0\.0/);
  });

  it("fails when floDl gives up on a frozen rank, though every process exits 0", async () => {
    await up({ env: "MAX_FAILURE: 1, EPOCHS: 2000" });
    await logsShow(/epoch 1$/m);
    await signalRank("STOP");
    await logsShow(/rank_lost/);
    await signalRank("CONT");
    assert.match((await exits(1, lab.muster("wait"))).output, /floDl has lost a rank, so the run counts as failed/);
  });

  it("fails when a rank panics before training, and starts again if it may", async () => {
    await up({
      env: "FLODL_NET_TIMEOUT_SCALE: 0.2",
      onSecond: "RANK_PANICS: 1",
      run: "launcher: flodl, max_restarts: 1",
    });
    const { output } = await exits(1, lab.muster("wait"));
    assert.match(output, /failed after 1 restart/);
    assert.equal((await logs()).match(/the rank cannot go on/g).length, 2);
    await eventually(async () => assert.deepEqual(await lab.processes("node1", /faulty/), []));
  });

  inLong(it)("goes on when a worker loses its last rank, and counts the run as failed at its end", async () => {
    await up({ env: "EPOCHS: 60" });
    await logsShow(/epoch 1$/m);
    // floDl's CPU averaging ends by itself if a rank's socket closes before the rank is known to be dead.
    await signalRank("STOP");
    await logsShow(/rank_lost/);
    await signalRank("KILL");
    await exits(1, lab.muster("wait"));
    assert.match(await logs(), /epoch 59$/m);
  });

  inLong(it)("has its agents load their data side by side, within the file's join timeouts", async () => {
    await up({ env: "AGENT_LOADS_FOR: 25", join: "join_timeout: 44, max_join_timeout: 45" });
    await ok(lab.muster("wait"));
    // The launcher and an agent share a log, and may write into each other's lines.
    assert.match(await logs(), /window 44s, cap 45s[^]*world formed/);
  });

  it("is told of launcher: flodl, beforehand and when it fails without", async () => {
    const { output } = await up({ env: "FLODL_NET_TIMEOUT_SCALE: 0.1", run: "" });
    assert.match(output, /This is a floDl program.*Set run.launcher: flodl/);
    assert.match((await exits(1, lab.muster("wait"))).output, /Connection refused[^]*Set run.launcher: flodl/);
  });
});
