import assert from "node:assert/strict";
import { optionsIn, optionWords, secondsIn } from "../../config/sbatch";
import { runFileOf } from "../../operations/run-file";
import { Records } from "../../plan/records";
import { membersOfJob } from "../../plan/slurm";
import { kindsIn } from "../../sources/slurm/partitions";
import { jobRequestOf, plainOptions, sharesFor } from "../../sources/slurm/request";
import { shapeFor } from "../../sources/slurm/shape";
import { assertEachMatches, load, planOf, problemsOf } from "../support/files";
import { scratch } from "../support/process";

const PUBLISH = "publish: {source: ., bin: go}";
const file = (keys, rest = "") => `slurm_nodes:\n  hpc: {login: me@cluster, ${keys}}\n${PUBLISH}\n${rest}`;
const requestOf = (text) => jobRequestOf(load(text), load(text).slurm);
const KINDS = kindsIn(
  new Records(
    [
      "nodes cpu* up 2-00:00:00 90 mix 128 256000 (null) gpu:0",
      "nodes big up 1-00:00:00 4 alloc 96 1000000 gpu:h100:8(S:0-1) gpu:h100:8(IDX:0-7)",
      "nodes small up infinite 9 idle 32+ 200000 gpu:t4:4(S:0),shard:t4:16 gpu:t4:0(IDX:N/A),shard:t4:0",
      "nodes small up infinite 1 drain 64 100000 gpu:t4:4 gpu:(null):0(IDX:N/A)",
    ].join("\n"),
  ),
);

describe("sbatch's options", () => {
  it("mean the same however they are written", () => {
    for (const typed of [
      ["--partition=a", "--time=5", "--exclusive"],
      ["-p", "a", "-t5", "--exclusive"],
      ["-p a -t 5 --exclusive"],
      ["--partition a", "--time", "5", " --exclusive "],
    ])
      assert.deepEqual(optionWords(optionsIn(typed)), ["--partition=a", "--time=5", "--exclusive"]);
  });

  it("have times as Slurm reads them", () => {
    const times = { 90: 5400, "1:30": 90, "4:00:01": 14_401, "2-3": 183_600, "1-0:02": 86_520, infinite: undefined };
    for (const [typed, seconds] of Object.entries(times)) assert.equal(secondsIn(typed), seconds, typed);
  });
});

describe("slurm_nodes", () => {
  it("become options, and one worker on each node", () => {
    const text = file("count: 2, gpus: 4, memory: 64G, time: 4:00:00, sbatch: [--gres=tmp:9]", "run: {checkpoint: ck}");
    assert.equal(
      plainOptions(requestOf(text)).join(" "),
      "--nodes=2 --ntasks-per-node=1 --time=4:00:00 --mem=65536 --gres=gpu:4,tmp:9 --requeue",
    );
    const { rankWorkers, hosts } = planOf(text);
    assert.deepEqual(
      membersOfJob(rankWorkers).map(({ node, firstRank }) => `${node} ${firstRank}`),
      ["@hpc:0 0", "@hpc:1 4"],
    );
    assert.deepEqual(
      hosts.map(({ name, login }) => [name, login.target]),
      [["hpc", "me@cluster"]],
    );
  });

  it("read a bare number as Slurm does", () => {
    assert.match(plainOptions(requestOf(file("time: 90, memory: 4000"))).join(" "), /--time=90 --mem=4000 /);
    assert.match(plainOptions(requestOf(file("time: 1.5h"))).join(" "), /--time=90 /);
  });

  it("refuse what a job cannot be, by name", () => {
    const type = (keys) => `available_node_types:\n  w: {compatible_ips: ["@hpc:0"], ${keys}}`;
    for (const [text, problem] of [
      [file("count: 2", type("local_devices: auto")), /^2: .*count is 2, and the node types put 1 worker on 1 node/],
      [file("gpus: 1", type("local_devices: {gpu: 2}")), /^5: .*needs more GPUs than the 1/],
      [file("gpus: 0", type("local_devices: all")), /^5: .*needs more GPUs than the 0/],
      [file("gpus: 2", type("local_devices: [1]")), /^5: .*chooses among GPUs, which Slurm does/],
      [file("gpus: 2", type("path: /data")), /^5: .*move it into slurm_nodes/],
      [file("gpus: 2, sbatch: [--gres=gpu:a100:4]"), /^2: .*asks for 4 GPUs on each node, and gpus is 2/],
      [file("sbatch: [-o, log]"), /^2: .*has --output, which is muster's to set/],
      [file("sbatch: [qos=high]"), /^2: .*is no option/],
      [file("count: 1", "docker: {image: a, run_options: [--ipc=host]}"), /^4: .*run_options are Docker's/],
      [file("count: 1", "provider: {head_ip: gpu1}"), /^2: .*stands beside other hosts/],
      [file("count: 1", "run: {launcher: flodl}"), /^4: .*does not run in a Slurm job/],
    ] as const)
      assertEachMatches(problemsOf(text), [problem]);
  });

  it("get their GPUs' share of the smallest node, unless they say", () => {
    const first = (keys) => sharesFor(requestOf(file(keys)), KINDS)[0].join(" ");
    assert.equal(first("gpus: 2, partition: big"), "--cpus-per-task=24 --mem=225000M");
    assert.equal(first("gpus: 2, partition: small"), "--cpus-per-task=16 --mem=45000M");
    assert.equal(first("gpus: 2, partition: big, cpus: 4"), "--mem=225000M");
    assert.equal(first("gpus: 2, partition: big, sbatch: [--mem-per-gpu=1G]"), "--cpus-per-task=24");
    assert.equal(first("gpus: 0"), "--cpus-per-task=1");
  });
});

describe("muster run --slurm", () => {
  const shape = (wish, ...sbatch) => shapeFor({ ...wish, options: optionsIn(sbatch) }, async () => KINDS);

  it("takes as few nodes as will do, and its file has the ranks that were asked for", async () => {
    for (const [wish, sbatch, nodes, each, ranks] of [
      [{ gpus: 8 }, "", 1, 8, 8],
      [{ gpus: 8 }, "-psmall", 2, 4, 8],
      [{ gpus: 5 }, "-psmall", 2, 3, 5],
      [{ gpus: 8 }, "-N4", 4, 2, 8],
      [{ gpus: 8 }, "--gres=gpu:t4:2", 4, 2, 8],
      [{}, "-pbig", 1, 1, 1],
      [{}, "", 1, 0, 1],
      [{ devices: "all" }, "-psmall -N2", 2, 4, 8],
      [{ devices: { cpu: 3 } }, "-N2", 2, 0, 6],
    ] as const) {
      const words = sbatch ? [sbatch] : [];
      const options = { slurm: "me@hpc.example.org", sbatch: words, python: false, shape: await shape(wish, ...words) };
      const text = runFileOf(scratch(), ["go"], options).textWith(".");
      const { host, count, gpus } = load(text).slurm;
      const devices = membersOfJob(planOf(text).rankWorkers).flatMap((member) => member.devices);
      assert.deepEqual([host, count, gpus, devices.length], ["hpc", nodes, each, ranks], text);
    }
  });

  it("refuses GPUs that the nodes cannot have", async () => {
    await assert.rejects(shape({ gpus: 1 }, "-N2"), /cannot be spread over 2 nodes/);
    await assert.rejects(shape({ gpus: 8 }, "-N2 --gpus-per-node=2"), /over 2 nodes with 2 each/);
    await assert.rejects(shape({ gpus: 8 }, "-N2-4"), /give one number/);
  });
});
