import assert from "node:assert/strict";
import { existsSync, readdirSync, readFileSync } from "node:fs";
import * as yaml from "yaml";
import { eventually, exits, ok, ROOT } from "../support/process";
import { giveIndex } from "../support/python";
import { PUPPET, Troupe } from "../support/recovery";
import { contentsOf } from "../support/results";
import { assertUndisturbed, HELD_TRAINING } from "../support/training";
import { describeInClouds } from "./rig/rig";

describeInClouds("a run on spot VMs", 2, (rig, lab) => {
  const RESULTS = ".local/share/muster/results/c";
  const there = (...rest) =>
    lab.home(
      "desk",
      RESULTS,
      readdirSync(lab.home("desk", RESULTS)).find((name) => /^\w{32}$/.test(name)),
      ...rest,
    );
  const said = () => readFileSync(there("daemon.log"), "utf8");
  const endsEmpty = () =>
    eventually(async () => {
      assert.deepEqual(await lab.processes("desk"), [], said());
      await rig.assertEmpty();
    }, 300);

  it("ends with the right weights at home and an empty cloud, after a lack of capacity and an interruption", async () => {
    const file = yaml.parse(readFileSync(`${ROOT}/examples/recovery/spot.yaml`, "utf8"));
    Object.assign(file.aws_nodes, { ssh_allow: rig.sshAllow });
    Object.assign(file.publish, { bin: "held.py", args: ["--steps", "80", "--sharded"] });
    Object.assign(file.run, { checkpoint: { path: "checkpoints", every: "1s" } });
    await lab.write("desk", {
      ...HELD_TRAINING,
      "train/requirements.txt": readFileSync(`${ROOT}/examples/recovery/train/requirements.txt`),
      "c.yaml": yaml.stringify({ ...file, env: { GO: `${lab.shared}/go` } }),
    });
    for (const host of ["node1", "node2"]) await giveIndex(lab, host);
    rig.machines.onBoot = ({ host }) => giveIndex(lab, host);
    rig.ec2.refuses = ({ size }) => size === "c7i.large" && "capacity";
    await ok(lab.muster("up c.yaml -y", { KEY_NAME: "key", KEY_FILE: "~/.ssh/id_ed25519" }));
    assert.deepEqual(rig.machines.news().sort(), ["create cheap+0", "create cheap+1"]);

    await eventually(() => {
      assert.ok(existsSync(lab.home(rig.machines.hostOf("cheap+1"), "held")));
      assert.equal(readdirSync(there("checkpoints/latest")).sort().at(-1), "step-000040");
    }, 180);
    await rig.ec2.end("cheap+1");
    await eventually(() => assert.match(said(), /The cloud has ended @cheap:1[^]*This is recovery 1/), 600);
    assert.deepEqual(rig.machines.news(), ["delete cheap+1", "create cheap+1"]);
    await lab.ask("node1", `touch ${lab.shared}/go`);
    await endsEmpty();

    const results = contentsOf(there());
    assert.match(results["logs/rank-3.log"], /muster: recovery 1[^]*resuming at step 40\n/);
    await assertUndisturbed(
      lab,
      [0, 1, 2, 3].map((rank) => results[`logs/rank-${rank}.log`]),
    );
    assert.equal(readdirSync(there("checkpoints/latest/step-000080")).length, 4);
    for (const host of ["node1", "node2"]) assert.equal(await lab.ask(host, "find . -name .muster"), "");
  }).timeout(0);

  async function startPuppets(type, run, rest = {}) {
    await lab.write("desk", { "job/go": PUPPET });
    await rig.write(
      { gcp: { g: { spot: true, ...type } } },
      {
        available_node_types: { w: { num_workers: 2, compatible_ips: ["node1", "@g:0"], local_devices: { cpu: 1 } } },
        publish: { source: "job", bin: "go", args: [lab.shared] },
        run: { unreachable_timeout: "6s", on_end: "down", ...run },
        ...rest,
      },
    );
    await ok(rig.up());
    rig.machines.news();
    return new Troupe(lab);
  }

  it("gives a VM's successor on GCP what is left of its lifetime, and its checkpoint", async () => {
    const troupe = await startPuppets(
      { max_lifetime: "2h" },
      { on_lost_host: "recover", checkpoint: { path: "ckpt", every: "1s" } },
    );
    await troupe.tell(1, "mkdir -p ckpt; echo 7 >ckpt/step");
    await troupe.hasSet((await troupe.status()).run.id, ["step"]);
    await rig.compute.delete(rig.machines.idOf("g+0"));
    await troupe.runsOn(["node1", "@g:0"], 1, 400);
    assert.match((await troupe.starts(1)).at(-1), /has: step:7$/);
    const left = Number(rig.compute.instance("g+0").scheduling.maxRunDuration.seconds);
    assert.ok(left > 6000 && left < 7200, String(left));
    for (const rank of [0, 1]) await troupe.tell(rank, "exit 0");
    await endsEmpty();
  }).timeout(0);

  const available_node_types = { w: { compatible_ips: ["@g:0"], local_devices: { cpu: 1 } } };

  it("replaces the only host of a run", async () => {
    const troupe = await startPuppets({}, { on_lost_host: "recover" }, { available_node_types });
    await rig.compute.delete(rig.machines.idOf("g+0"));
    await troupe.runsOn(["@g:0"], 1, 400);
    await troupe.tell(0, "exit 0");
    await endsEmpty();
  }).timeout(0);

  it("does not replace a VM whose lifetime is over", async () => {
    // With so little, its end is within the margin from the start.
    await startPuppets({ max_lifetime: "5m" }, { on_lost_host: "recover" });
    await rig.compute.delete(rig.machines.idOf("g+0"));
    await endsEmpty();
    assert.match(said(), /the max_lifetime of @g:0 is over, and the run cannot do without it/);
    assert.deepEqual(rig.machines.news(), ["delete g+0"]);
  }).timeout(0);

  it("takes the stack down when the cloud has taken the only VM of a run that does not recover", async () => {
    await startPuppets({ count: 2 }, {}, { available_node_types });
    // As GCP does with a spot VM.
    await rig.compute.stop(rig.machines.idOf("g+0"));
    await eventually(() => assert.match(said(), /the cloud has taken @g:0/), 300);
    assert.equal(rig.machines.vms.size, 2);
    await rig.compute.delete(rig.machines.idOf("g+0"));
    await endsEmpty();
    assert.match((await exits(1, rig.muster("wait"))).output, /did not succeed/);
  }).timeout(0);
});
