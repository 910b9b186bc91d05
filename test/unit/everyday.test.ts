import assert from "node:assert/strict";
import { readdirSync } from "node:fs";
import { comment } from "../../cli/render/comment";
import { pictureOf } from "../../cli/render/picture";
import { parseDocument } from "../../config/document";
import { readSweep } from "../../config/sweep";
import { readMetrics } from "../../operations/sweep/metrics";
import { planCluster } from "../../plan/plan";
import { load, problemsOf } from "../support/files";
import { exits, ok, scratch } from "../support/process";
import { User } from "../support/user";

describe("a pull-request comment", () => {
  const pictured = (text) => pictureOf({ model: load(text), plan: planCluster(load(text)) });

  it("keeps names and warnings as text", () => {
    const name = '`@all"]\n# <b>';
    const picture = pictured(`available_node_types: {${JSON.stringify(name)}: {compatible_ips: [a]}}`);
    const changes = [{ topic: "Workers" as const, subject: name, what: "starts" }];
    const text = comment("s", { changes, warnings: ["```\n@all"] }, picture);
    assert.match(text, /^- `` `@all"\] # <b> `` starts\.$/m);
    assert.match(text, /^ {2}h0\["a<br>#96;#64;all#34;#93;#10;#35; #60;b#62;"\]$/m);
    assert.match(text, /^````text\n```\n@all\n````$/m);
  });

  it("fits GitHub's limit whatever the cluster's size", () => {
    const hosts = Array.from({ length: 3000 }, (_, i) => `host-${i}.${"x".repeat(50)}`);
    const picture = pictured(`available_node_types: {w: {num_workers: 3000, compatible_ips: [${hosts}]}}`);
    const changes = hosts.map((host) => ({ topic: "Workers" as const, subject: host, host, what: "starts" }));
    const text = comment("s", { changes, warnings: hosts }, picture);
    assert.ok(text.length < 65_536 && text.includes("And 2950 more.") && text.includes("and 2967 more hosts"));
  });
});

describe("a sweep's input", () => {
  const read = (text) => readSweep(parseDocument(`env: {A: "\${A}\${B}"}\n${text}`, "c.yaml"), {});

  it("makes a point of each combination, with the values as typed", () => {
    assert.deepEqual(read("sweep: {grid: {A: [1.10, 1e-3], B: [no, no]}}").points, [
      { A: "1.10", B: "no" },
      { A: "1e-3", B: "no" },
    ]);
  });

  it("refuses a grid that is missing, unused or too large", () => {
    const many = `[${Array.from({ length: 101 }, (_, i) => i)}]`;
    assert.match(problemsOf(() => read(""))[0], /sweep is missing/);
    assert.match(problemsOf(() => read("sweep: {grid: {C: [1]}}"))[0], /^2: sweep.grid.C is used nowhere/);
    assert.match(problemsOf(() => read(`sweep: {grid: {A: ${many}, B: ${many}}}`))[0], /limit of 10000 points/);
  });

  it("reads metrics as Python writes them, from the lowest rank that has any", () => {
    const ranks = ["a", "b"].map((host, rank) => ({ rank, host, worker: "w-0", device: "cpu" }));
    const results = scratch({
      "run.json": JSON.stringify({ ranks, exits: [] }),
      "b/output/m": '{"loss": NaN, "lr": 1e-05}',
      "a/w-0/bad": "{",
    });
    assert.deepEqual(readMetrics(results, "m"), { metrics: { loss: NaN, lr: 1e-5 } });
    assert.match(readMetrics(results, "bad").doubt, /not one JSON object/);
  });
});

describe("muster init", () => {
  it("writes starters that plan with no warning, and overwrites nothing", async () => {
    const user = new User({ "train/train.py": "mine" });
    for (const kind of ["local", "ssh", "ray", "hybrid"]) {
      await ok(user.muster(`init ${kind} ${kind}`));
      const { stdout, output } = await ok(user.muster(`plan ${kind}/cluster.yaml`));
      assert.equal(output, stdout);
    }
    assert.match((await exits(2, user.muster("init ssh"))).output, /Nothing was written, to spare train\/train.py/);
    assert.ok(!readdirSync(user.home).includes("cluster.yaml"));
    assert.match((await exits(2, user.muster("status"))).output, /^There is no cluster.yaml here.*muster init\.\n$/);
  });
});
