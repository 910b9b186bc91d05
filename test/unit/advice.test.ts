import assert from "node:assert/strict";
import { load, problemsOf } from "../support/files";

const WORKERS =
  "available_node_types: {w: {compatible_ips: [a], local_devices: {cpu: 1}}}\npublish: {source: ., bin: x}\n";

describe("a file that is meant otherwise", () => {
  for (const [text, expected] of [
    [
      "name: a\nresources: {accelerators: A100}\nnum_nodes: 2\nrun: python t.py",
      /^3: this is a file for SkyPilot.*publish.command/,
    ],
    ["run: |\n  python t.py", /^1: this is a file for SkyPilot/],
    [
      "type: task\nnodes: 2\ncommands: [python t.py]\nresources: {gpu: 24GB}",
      /^1: this is a file for dstack.*num_workers/,
    ],
    ["provider: {type: aws, region: us-west-2}", /under aws_nodes, with InstanceType/],
    ["provider: {type: gcp}", /under gcp_nodes, with machine_type/],
    [WORKERS.replace("[a]", "[node1:22013]"), /cannot be "node1:22013".*A port goes in auth.ssh_port/],
  ] as const)
    it(`is told so: ${expected.source}`, () => assert.match(problemsOf(text).join("\n"), expected));

  it("is told where a key belongs", () => {
    const { warnings } = load(`${WORKERS}collect: [a]\nmax_restarts: 1\ncommand: x\nlocal_devices: all`);
    assert.deepEqual(
      warnings.map(({ fix }) => fix.replace("move it under ", "")),
      ["run", "run", "publish", "a type of available_node_types"],
    );
  });

  it("may still name a host by its IPv6 address", () => {
    assert.ok(load(WORKERS.replace("[a]", '["fd00::12"]')).logins.has("fd00::12"));
  });
});
