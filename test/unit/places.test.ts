import assert from "node:assert/strict";
import { atPlace } from "../../plan/places";
import { planCluster } from "../../plan/plan";
import { assertEachMatches, load, problemsOf } from "../support/files";

const SLURM = "slurm_nodes: {hpc: {login: cluster, gpus: 2}}\n";
const VMS = "aws_nodes: {burst: {count: 1, after: 2h, KeyName: key, InstanceType: g5.12xlarge}}\n";
const PUBLISH = "publish: {source: ., bin: go}\n";
const type = (name, hosts) => `  ${name}: {compatible_ips: ${JSON.stringify(hosts)}, local_devices: {gpu: 2}}\n`;
const types = (...each) => `available_node_types:\n${each.join("")}`;
const ALL = SLURM + VMS + PUBLISH + types(type("w", ["@burst:0", "@hpc:0", "gpu1"]));

describe("a file that lists hosts of several sources", () => {
  const summary = (model) => [planCluster(model).workers.map(({ host }) => host), [...model.machines.keys()]];

  it("begins at the user's own hosts, whatever their order, and rents nothing there", () => {
    assert.deepEqual(load(ALL).places, ["own", "slurm", "rented"]);
    assert.deepEqual(summary(load(ALL)), [["gpu1"], []]);
  });

  it("has only one place's hosts in each place", () => {
    const at = (place) => summary(atPlace(load(ALL), place));
    assert.deepEqual(at({ kind: "slurm" }), [["hpc"], []]);
    assert.deepEqual(at({ kind: "rented" }), [["@burst:0"], ["@burst:0"]]);
    assert.deepEqual(at({ kind: "own", hosts: ["other"] }), [["other"], []]);
  });

  it("has one place if its VMs have no after", () => {
    const model = load(VMS.replace("after: 2h, ", "") + PUBLISH + types(type("w", ["gpu1", "@burst:0"])));
    assert.deepEqual([model.places, [...model.machines.keys()]], [["own"], ["@burst:0"]]);
  });

  for (const [what, text, problem] of [
    ["after, with nowhere else to wait", VMS + PUBLISH + types(type("w", ["@burst:0"])), /^1: .*after is for a run/],
    [
      "a type that the Slurm job cannot take",
      SLURM + PUBLISH + types(type("a", ["gpu1", "@hpc:0"]), type("b", ["gpu2"])),
      /^5: .*has no node of the Slurm job/,
    ],
    ["several places for no run", VMS + types(type("w", ["gpu1", "@burst:0"])), /needs a publish block/],
    [
      "a job that is named as a host is",
      SLURM + PUBLISH + types(type("w", ["hpc", "@hpc:0"])),
      /^1: slurm_nodes.hpc has the name of a host/,
    ],
  ] as const)
    it(`is refused for ${what}`, () => assertEachMatches(problemsOf(text), [problem]));
});
