import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { describeInLab, STAGE } from "../support/lab";
import { eventually, exits, FIXTURES, ok } from "../support/process";

describeInLab("hosts with stand-in GPUs", 2, (lab) => {
  beforeEach(async () => {
    const driver = "#!/bin/sh\nfor i in 0 1 2; do echo $i, GPU-$i, H100, 80 MiB; done";
    for (const host of ["node1", "node2"])
      await lab.write(host, { ".profile": `PATH=~/bin:${STAGE}/bin:$PATH`, "bin/nvidia-smi": driver });
    await lab.write("desk", {
      "job/go": "#!/bin/sh\nexec sleep 86400",
      "crate/train": readFileSync(`${FIXTURES}/flodl/binary.js`),
    });
  });

  describe("two stacks", () => {
    const up = async (stack, devices, run = "") => {
      await lab.write("desk", {
        [`${stack}.yaml`]: `available_node_types: {w: {compatible_ips: [node1], local_devices: ${devices}}}\npublish: {source: job, bin: go}\nrun: {${run}}`,
      });
      return lab.muster(`up ${stack}.yaml -y`);
    };
    const devicesOf = async (stack) => (await lab.status(`${stack}.yaml`)).ranks.map(({ device }) => device);
    beforeEach(() => ok(up("a", "[0]")));

    it("do not take one GPU, and the refusal names the holder", async () => {
      assert.match(
        (await exits(1, up("b", "all"))).output,
        /GPU 0 is held by stack a of user lab\n.*fix: .*run.share_devices/,
      );
    });

    it("each get free ones with {gpu: N}", async () => {
      await ok(up("b", "{gpu: 2}"));
      assert.deepEqual(await devicesOf("b"), ["nvidia:1", "nvidia:2"]);
    });

    it("share where one is told to", async () => {
      await ok(up("b", "[0]", "share_devices: true"));
      assert.deepEqual([await devicesOf("a"), await devicesOf("b")], [["nvidia:0"], ["nvidia:0"]]);
    });

    it("hold nothing once their processes are gone, however they went", async () => {
      await lab.ask("node1", "kill -KILL $(grep -lz ^MUSTER_OWNER= /proc/[0-9]*/environ 2>/dev/null | cut -d/ -f3)");
      await ok(up("b", "all"));
      await Promise.all(["a", "b"].map((stack) => ok(lab.muster(`down ${stack}.yaml -y`))));
      assert.equal(await lab.ask("node1", "find /tmp -name 'muster-gpu*'"), "");
    });
  });

  describe("run.launcher: flodl", () => {
    const up = async (args) => {
      await lab.write("desk", {
        "fdl.yml": `description: a floDl project\npublish: {source: crate, bin: train, args: [${args}]}\nrun: {launcher: flodl, wait: true}`,
        "fdl.cluster.yml": `
cluster:
  controller: {host: desk, path: /home/lab}
  env: {NCCL_DEBUG: WARN}
  gpu_ram_share: 0.25
  workers:
    - {host: node1, local_devices: [2, 0], nccl_socket_ifname: eth0, path: work, arch: precompiled/cu128}
    - {host: node2, local_devices: all, nccl_socket_ifname: eth0, path: work, data_path: /usr, env: {NCCL_DEBUG: INFO}}`,
      });
      return lab.muster("up fdl.yml -y", { FDL_ENV: "cluster" });
    };

    it("starts one launcher, and an agent on each worker in turn, each in its own role", async () => {
      await lab.write("node1", { "work/libtorch/precompiled/cu128/lib/libtorch.so": "" });
      await ok(up("--epochs, 2"));
      const [launcher, first, second] = [
        ["node1", "launcher"],
        ["node1", "agent"],
        ["node2", "agent"],
      ].map(([host, role]) => JSON.parse(lab.read(host, `${role}.json`)));
      const { port, join } = launcher.spec.controller;
      assert.match(join.token, /^[\da-f]{32}$/);
      assert.deepEqual(launcher.spec, {
        controller: {
          host: "10.77.0.11",
          port,
          path: "work",
          join: { discovery: true, min_rank_start: 5, target_ranks: 5, token: join.token },
        },
        workers: [],
      });
      const { run } = await lab.status("fdl.yml");
      const common = {
        controller_host: "10.77.0.11",
        controller_port: port,
        salt_hex: join.token,
        run_id: run.id,
        gpu_ram_share: 0.25,
      };
      assert.deepEqual(first.spec, { ...common, host: "node1", local_devices: [2, 0], libtorch: "precompiled/cu128" });
      assert.deepEqual(second.spec, { ...common, host: "node2", local_devices: [0, 1, 2], data_path: "/usr" });

      const roleVariables = ({ env }) =>
        Object.keys(env)
          .filter((name) => /^FLODL_|VISIBLE_DEVICES|RANK|MASTER_/.test(name))
          .sort();
      assert.deepEqual([launcher, first].map(roleVariables), [
        ["FLODL_INTERNAL_FULL_CLUSTER_JSON"],
        ["FLODL_HOST_NAME", "FLODL_INTERNAL_AGENT_JSON"],
      ]);
      assert.deepEqual(
        [first, second].map(({ env }) => [
          env.FLODL_HOST_NAME,
          env.NCCL_DEBUG,
          env.NCCL_SOCKET_IFNAME,
          env.LD_LIBRARY_PATH,
        ]),
        [
          ["node1", "WARN", "eth0", "/home/lab/work/libtorch/precompiled/cu128/lib"],
          ["node2", "INFO", "eth0", undefined],
        ],
      );
      for (const { args } of [launcher, first, second]) assert.deepEqual(args, ["--epochs", "2"]);
      assert.match((await ok(lab.muster("logs fdl.yml --rank 0"))).stdout, /admitted node1,node2/);
    });

    it("fails when a rank has crashed, although the launcher and every agent exit 0", async () => {
      assert.match((await exits(1, up("crash"))).output, /The first to fail was rank 2 on node2/);
      await ok(lab.muster("down fdl.yml -y"));
      await eventually(
        async () => assert.deepEqual([await lab.processes("node1"), await lab.processes("node2")], [[], []]),
        5,
      );
    });
  });
});
