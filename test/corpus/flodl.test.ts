// The expected results are those in each corpus file's comments.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { loadFile } from "../../config/load";
import { ClusterConfig } from "../../library";
import { layOut } from "../../plan/layout";
import { planCluster } from "../../plan/plan";
import { rankEnvironment } from "../../plan/rank-environment";

const FOLDER = `${process.env.MUSTER_CORPUS}/flodl`;

/** `replies` holds each probed host's NVIDIA and AMD counts. The others have 8 NVIDIA GPUs. */
function probed(name, replies = {}, variables = {}) {
  const model = loadFile(`${FOLDER}/${name}`, { variables });
  const workers = planCluster(model).rankWorkers;
  const probes = workers.map(({ host, group }, index): [string, string] => {
    const [nvidia, amd] = replies[host] ?? [8, 0];
    const lines = [
      `machine ${host}`,
      `amd ${amd}`,
      "nvidia-exit 0",
      ...Array.from({ length: nvidia }, (_, i) => `nvidia ${i}, GPU-${i}`),
    ];
    return [
      host,
      [
        ...lines,
        `address 2: ${group.interfaceName} inet 10.0.0.${index + 1}/24`,
        `route 10.0.0.0/24 dev ${group.interfaceName}`,
      ].join("\n"),
    ];
  });
  const { members } = layOut(workers, new Map(probes));
  const config = ClusterConfig.load(`${FOLDER}/${name}`, { variables });
  config.populateRanks(members.map(({ devices }) => devices.length));
  config.validate();
  const world = { size: config.worldSize(), workers: workers.length, controller: config.controller };
  const envs = members.map((member, index) => rankEnvironment(world, member, index, workers[index].group).shared);
  return { config, members, envs, ranks: Object.fromEntries(config.workers.map(({ host, ranks }) => [host, ranks])) };
}

describe("corpus/flodl", () => {
  it("01: a single box", () => {
    const { config, ranks, members } = probed("01-single-box.yml");
    assert.deepEqual(
      [config.controller.port, ranks, members[0].devices, config.worldSize()],
      [1337, { bench: [0, 1] }, [3, 1], 2],
    );
    assert.equal(config.spansMultipleHosts(), false);
  });

  it("02: three unlike hosts", () => {
    const { config, ranks, envs } = probed("02-lab-nccl.yml", { birch: [4, 0], cedar: [2, 0] });
    assert.deepEqual([ranks, config.worldSize()], [{ alder: [0, 1], birch: [2, 3, 4, 5], cedar: [6, 7] }, 8]);
    assert.deepEqual(
      config.workers.map((worker) => config.sshTarget(worker)),
      ["alder", "192.0.2.21", "cedar"],
    );
    assert.deepEqual(
      envs.map((env) => env.NCCL_DEBUG),
      ["WARN", "WARN", "INFO"],
    );
  });

  it("03: tunnelled hosts of two vendors", () => {
    const { config, ranks, members, envs } = probed("03-tunnelled-mixed-vendor.yml", {
      green: [2, 1],
      red: [0, 4],
      apu: [0, 1],
    });
    assert.deepEqual([ranks, config.worldSize()], [{ green: [0, 1], red: [2, 3, 4, 5], apu: [6] }, 7]);
    assert.deepEqual(
      members.map(({ vendor }) => vendor),
      ["nvidia", "amd", "amd"],
    );
    const { bind, quorum, target, capSeconds } = config.joinWindow();
    assert.deepEqual([bind, quorum, target, capSeconds], ["127.0.0.1", 4, 7, 900]);
    const envelopes = envs.map((env) => JSON.parse(Buffer.from(env.FLODL_INTERNAL_CLUSTER_JSON, "hex").toString()));
    assert.deepEqual(
      envelopes.map(({ worker }) => worker.gpu_ram_share),
      [0.25, 0.25, 0.6],
    );
    assert.deepEqual(
      envelopes.map(({ controller }) => controller.host),
      Array(3).fill("127.0.0.1"),
    );
  });

  it("04: discovery with a manual start", () => {
    const { config } = probed("04-discovery-manual.yml");
    const { quorum, target, bind, openAdmission } = config.joinWindow();
    assert.deepEqual([config.worldSize(), quorum, target, bind, openAdmission], [0, 8, undefined, "127.0.0.1", false]);
    const text = readFileSync(`${FOLDER}/04-discovery-manual.yml`, "utf8");
    const edits = {
      "min_rank_start: 8\n      target_ranks: 8": /start: manual/,
      "min_rank_start: 8\n      open_admission: true": /beside a token/,
      "": /needs min_rank_start/,
    };
    for (const [edit, pattern] of Object.entries(edits))
      assert.throws(() => ClusterConfig.parse(text.replace("min_rank_start: 8", edit)), pattern);
  });

  it("05: a roster with room for joiners", () => {
    const { config, ranks } = probed("05-roster-plus-joiners.yml");
    assert.deepEqual([ranks, config.worldSize()], [{ "rack-1": [0, 1, 2, 3], "rack-2": [4, 5] }, 6]);
    const { quorum, target, timeoutSeconds, capSeconds, start } = config.joinWindow();
    assert.deepEqual([quorum, target, timeoutSeconds, capSeconds, start], [6, 10, 120, 600, "hybrid"]);
    assert.match(config.canonicalJson(), /"open_admission": false/);
    assert.doesNotMatch(config.canonicalJson(), /tunnel/);
  });

  it("06: a base file and its overlay", () => {
    const base = probed("06-overlay/fdl.yml");
    assert.deepEqual([base.ranks, base.config.controller.port], [{ laptop: [0] }, 29500]);
    const replies = { north: [2, 0] };
    for (const { config, ranks } of [
      probed("06-overlay/fdl.cluster.yml", replies),
      probed("06-overlay/fdl.yml", replies, { FDL_ENV: "cluster" }),
    ]) {
      assert.deepEqual(config.controller, { host: "203.0.113.5", port: 1337, path: "/srv/lab/churn" });
      assert.deepEqual(
        [config.env, ranks],
        [
          { RUST_BACKTRACE: "1", NCCL_IB_DISABLE: "1" },
          { north: [0, 1], south: [2] },
        ],
      );
    }
  });
});
