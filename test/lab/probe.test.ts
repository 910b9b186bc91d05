import assert from "node:assert/strict";
import { describeInLab } from "../support/lab";
import { exits, ok } from "../support/process";
import { RECORDER, seenBy } from "../support/recorder";
import { scenario } from "../support/scenario";

const gpus = (count, memory = "81559 MiB") =>
  Array.from({ length: count }, (_, i) => `echo "${i}, GPU-0000${i}, NVIDIA H100, ${memory}"`).join("\n");

const ARGS = [
  "",
  "two words",
  "it's",
  '"',
  "$(touch ~/owned)",
  "`id`",
  "a\nb",
  "\\",
  "*",
  "-n",
  "é😀",
  "\u0001\u007f",
  "1.10",
  "no",
  "${HOME}",
];

const FILE = `
env: {SCOPE: cluster, SHARED: "it's $(here)\\nand there"}
available_node_types:
  whole: {compatible_ips: [node1], local_devices: all, env: {SCOPE: worker}}
  listed: {compatible_ips: [node2], local_devices: [3, 1], path: "~/my wörk's", data_path: /usr/share}
  pair: {compatible_ips: [node2], num_workers: 2, local_devices: {gpu: 1}}
  spark: {compatible_ips: [node3], local_devices: all}
  radeon: {compatible_ips: [node4], local_devices: all}
  spare: {compatible_ips: [node5], local_devices: {cpu: 1}, data_path: ~/data}
publish: {source: src, bin: rank.sh, args: ${JSON.stringify(ARGS).replace("${", () => "$${")}}
run: {wait: true}
`;

describeInLab("probing and launching on unequal hosts", 5, (lab) => {
  const driver = (host, body) =>
    lab.write(host, { ".profile": "PATH=~/bin:$PATH", "bin/nvidia-smi": `#!/bin/sh\n${body}\n` });
  let runId, ranks, seen;

  scenario("refuses them, and runs once they are mended", (stage) => {
    stage("names every host that is not fit, at once, and starts nothing", async () => {
      await lab.write("desk", { ...RECORDER, "gpus.yaml": FILE });
      await driver("node1", "echo 'Failed to initialize NVML: Driver/library version mismatch'; exit 18");
      await driver("node2", gpus(2));
      await driver("node3", "exec sleep 100000");
      await driver("node4", "echo 'No devices were found'; exit 6");
      // A worker with no GPU does not depend on the driver.
      await driver("node5", "touch ~/asked; exit 1");

      const { output } = await exits(1, lab.muster("up gpus.yaml -y"));
      assert.match(
        output,
        /gpus.yaml:4: whole 0 on node1: nvidia-smi failed with exit status 18: Failed to initialize NVML/,
      );
      assert.match(output, /gpus.yaml:5: listed 0 on node2: GPU 3 does not exist: the host has 2 usable GPUs \(0, 1\)/);
      assert.match(output, /node3: nvidia-smi hung, and was stopped after 20 s/);
      assert.match(output, /node4: found 0 GPUs: the driver lists none\s+fix: .*\{cpu: N\}/);
      assert.match(output, /node5: data_path ~\/data is missing/);
      assert.doesNotMatch(output, /\n\s+at /);
      assert.deepEqual(await lab.processes("node3"), []);
      assert.equal(await lab.ask("node5", "ls"), "bin");
      assert.equal((await lab.status("gpus.yaml")).run, null);
    });

    stage("probes again once they are mended, in parallel, and counts past a banner and [N/A]", async () => {
      // Each of these two answers only once the other has been asked.
      const meet = (own, other) =>
        `touch ${lab.shared}/${own}; until [ -e ${lab.shared}/${other} ]; do sleep 0.3; done\n`;
      await driver("node1", meet("a", "b") + gpus(2));
      await driver("node2", meet("b", "a") + gpus(4));
      await driver("node3", gpus(1, "[N/A]"));
      await lab.write("node1", {
        ".bashrc": "echo 'Welcome'; printf '4, GPUs are in this rack'",
        ".profile": "PATH=~/bin:$PATH; echo 2, more; read -r _",
      });
      await lab.ask(
        "node4",
        `sudo mount -t tmpfs none /sys/class && cd /sys/class && sudo mkdir -p kfd/kfd/topology/nodes/{0,1,2} && cd kfd/kfd/topology/nodes &&
       echo 'vendor_id 0' | sudo tee 0/properties && echo 'vendor_id 4098' | sudo tee {1,2}/properties`,
      );
      // This host has another name for its interface, a second one that leads nowhere, and no ip command.
      await lab.ask(
        "node5",
        `mkdir data && sudo ip link add docker0 type bridge && sudo ip addr add 172.17.0.1/16 dev docker0 && sudo ip link set docker0 up &&
       sudo ip link set eth0 down && sudo ip link set eth0 name eno1 && sudo ip link set eno1 up && sudo mount --bind /dev/null "$(realpath /bin/ip)"`,
      );

      const { output } = await ok(lab.muster("up gpus.yaml -y"));
      assert.match(output, /node3: nvidia-smi left a field empty, and the GPU is counted all the same/);
      ({
        run: { id: runId },
        ranks,
      } = await lab.status("gpus.yaml"));
      assert.deepEqual(
        ranks.map(({ rank, host, device }) => `${rank} ${host} ${device}`),
        [
          "0 node1 nvidia:0",
          "1 node1 nvidia:1",
          "2 node2 nvidia:3",
          "3 node2 nvidia:1",
          "4 node2 nvidia:0",
          "5 node2 nvidia:2",
          "6 node3 nvidia:0",
          "7 node4 amd:0",
          "8 node4 amd:1",
          "9 node5 cpu",
        ],
      );
      seen = await Promise.all(ranks.map((rank) => seenBy(lab, runId, rank)));
    });

    const column = (name) => seen.map(({ env }) => env[name]).join(" ");

    stage("gives each rank torchrun's variables", () => {
      assert.equal(column("RANK"), "0 1 2 3 4 5 6 7 8 9");
      assert.equal(column("ROLE_RANK"), column("RANK"));
      assert.equal(column("LOCAL_RANK"), "0 1 0 1 0 0 0 0 1 0");
      assert.equal(column("LOCAL_WORLD_SIZE"), "2 2 2 2 1 1 1 2 2 1");
      assert.equal(column("GROUP_RANK"), "0 0 1 1 2 3 4 5 5 6");
      assert.equal(column("OMP_NUM_THREADS"), "1 1 1 1    1 1 ");
      const shared = {
        WORLD_SIZE: "10",
        GROUP_WORLD_SIZE: "7",
        MASTER_ADDR: "10.77.0.11",
        MASTER_PORT: seen[0].env.MASTER_PORT,
        TORCHELASTIC_RUN_ID: runId,
        TORCHELASTIC_RESTART_COUNT: "0",
        TORCHELASTIC_USE_AGENT_STORE: "False",
      };
      for (const { env } of seen)
        for (const [name, value] of Object.entries(shared)) assert.equal(env[name], value, name);
    });

    stage("masks each worker's devices and names its interface", () => {
      assert.equal(column("CUDA_VISIBLE_DEVICES"), "0,1 0,1 3,1 3,1 0 2 0 0,1 0,1 ");
      assert.equal(column("HIP_VISIBLE_DEVICES"), column("CUDA_VISIBLE_DEVICES"));
      assert.equal(column("GLOO_SOCKET_IFNAME"), `${"eth0 ".repeat(9)}eno1`);
      assert.equal(column("NCCL_SOCKET_IFNAME"), `${"=eth0 ".repeat(9)}=eno1`);
    });

    stage(
      "gives floDl's envelope, which numbers the devices as the mask does, and the cluster's env under the worker's",
      () => {
        const { env } = seen[3];
        assert.deepEqual(JSON.parse(Buffer.from(env.FLODL_INTERNAL_CLUSTER_JSON, "hex").toString()), {
          controller: { host: "10.77.0.11", port: 1337 },
          num_workers: 7,
          worker: {
            data_path: "/usr/share",
            host: "node2",
            local_devices: [0, 1],
            nccl_socket_ifname: "eth0",
            path: "~/my wörk's",
            ranks: [2, 3],
          },
          world_size: 10,
        });
        assert.deepEqual(
          [env.FLODL_INTERNAL_LOCAL_RANK, env.FLODL_HOST_NAME, env.MUSTER_DATA_PATH],
          ["1", "node2", "/usr/share"],
        );
        assert.match(env.MUSTER_OUTPUT_DIR, /^\/home\/lab\/my wörk's\/\.muster\/gpus\/node2\//);
        assert.equal(column("SCOPE"), `worker worker${" cluster".repeat(8)}`);
        assert.equal(env.SHARED, "it's $(here)\nand there");
      },
    );

    stage("passes arguments byte for byte, to ranks that each lead a session", () => {
      for (const { args, pid, session } of seen) {
        assert.deepEqual(args, ARGS);
        assert.equal(session, pid);
      }
    });

    stage("removes the folders under both of a host's paths", async () => {
      await ok(lab.muster("down gpus.yaml -y"));
      assert.equal(await lab.ask("node2", "find . -name .muster -o -name owned"), "");
    });
  });
});
