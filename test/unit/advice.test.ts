import assert from "node:assert/strict";
import { loadFile } from "../../config/load";
import { load, problemsOf } from "../support/files";
import { scratch } from "../support/process";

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
    [
      "apiVersion: kubeflow.org/v1\nkind: PyTorchJob\nmetadata: {}\nspec: {}",
      /^2: this is a file for Kubernetes.*publish.command/,
    ],
    ["provider: {type: aws, region: us-west-2}", /under aws_nodes, with InstanceType/],
    ["provider: {type: gcp}", /under gcp_nodes, with machine_type/],
    [WORKERS.replace("[a]", "[node1:22013]"), /cannot be "node1:22013".*A port goes in auth.ssh_port/],
  ] as const)
    it(`is told so: ${expected.source}`, () => assert.match(problemsOf(text).join("\n"), expected));

  it("is given the command for a script of Slurm's", () => {
    const folder = scratch({
      "job.sh": "#!/bin/bash\n#SBATCH --nodes=2\n#SBATCH --gres=gpu:4\nsrun python train.py\n",
    });
    assert.throws(
      () => loadFile(`${folder}/job.sh`),
      /job.sh:2: .*Slurm.*muster run -H HOST1,HOST2 --devices gpu:4 -- python train.py/s,
    );
  });

  it("is told what becomes of CHIA's connection and VPC", () => {
    const VMS = `${WORKERS}aws_nodes: {g: {KeyName: k, InstanceType: c5.large, count: 1}}\n`;
    const said = (text) =>
      [...load(text).warnings, ...load(text).unsupported].map(({ message, fix }) => `${message}; ${fix}`).join();
    assert.equal(said(`${VMS}connection: tunnel`), said(VMS));
    assert.match(said(`${VMS}connection: vpc`), /through SSH tunnels all the same/);
    assert.match(said(`${VMS}connection: ts_user`), /ts_user, which is not supported/);
    assert.match(said(`${VMS}aws: {vpc_id: vpc-0123}`), /default VPC; give that type a SubnetId/);
    assert.equal(said(`${VMS.replace("count", "SubnetId: s, count")}aws: {vpc_id: vpc-0123}`), said(VMS));
  });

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
