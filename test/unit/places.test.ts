import assert from "node:assert/strict";
import { atPlace } from "../../plan/places";
import { planCluster } from "../../plan/plan";
import { next } from "../../run/lifecycle/next";
import { daemonHasWork } from "../../run/lifecycle/queries";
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

describe("the VMs that a run no longer needs", () => {
  const rules = { run: "r", target: { cluster: "c" }, machines: [] };
  const policy = { run: "r", recovers: false, endsDown: false };
  const daemon = { process: "p" };
  const operationAt = (state, now) => next(state, { kind: "observed", rules, locks: [], returned: [] }, now);

  it("are ended by a further up after a move, which is tried again ever later, even once the run is over", () => {
    const launched = { run: { id: "r" }, sites: [], phase: { name: "collected", how: "ended" } };
    const fail = ({ state, actions: [action] }, now) =>
      next(state, { kind: "operation ended", action, result: { kind: "failed", said: "no" } }, now).state;
    const first = operationAt({ format: 1, launched, policy, daemon, leavesVms: true }, 0);
    const failed = fail(first, 0);
    assert.deepEqual([first.state.operation, daemonHasWork(failed)], ["end VMs", true]);
    assert.deepEqual(operationAt(failed, 9000).actions, []);
    const { state, actions } = operationAt(failed, 10_000);
    const ended = next(
      state,
      { kind: "operation ended", action: actions[0] as never, result: { kind: "done" } },
      10_000,
    );
    assert.equal(daemonHasWork(ended.state), false);
  });

  it("go down under on_end if its turn came and it could not be started", () => {
    const over = (how, endsDown) =>
      operationAt({ format: 1, unstarted: { run: "r", how }, policy: { ...policy, endsDown }, daemon }, 0).state
        .operation;
    assert.deepEqual(
      [over("given up", true), over("given up", false), over("stopped", true)],
      ["down", undefined, undefined],
    );
  });
});
