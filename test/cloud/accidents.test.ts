import assert from "node:assert/strict";
import { eventually, exits, ok } from "../support/process";
import { scenario } from "../support/scenario";
import { describeInClouds } from "./rig/rig";

describeInClouds("accidents under the real providers", 1, (rig, lab) => {
  const sleepers = (name) => lab.processes(rig.machines.hostOf(name), /^sleep 86400/);
  async function assertAtWork(...names) {
    for (const name of names) assert.equal((await sleepers(name)).length, 1, name);
  }
  const hooks = { provider: { head_ip: "node1" }, worker_start_ray_commands: ["(sleep 86400 &>/dev/null &)"] };

  scenario("lose no VM and rent none twice", (stage) => {
    stage("Pulumi is killed as both clouds create, and the next up takes those VMs over", async () => {
      await rig.write({ aws: { a: {} }, gcp: { g: {} } }, hooks);
      let booted = 0;
      rig.machines.onBoot = async () => {
        if (++booted === 2) await lab.ask("desk", "pkill -KILL -x pulumi");
        await eventually(() => lab.ask("desk", "! pgrep -x pulumi"), 120);
      };
      assert.match((await exits(1, rig.up())).output, /@g:0 \(if its launch went through\)/);
      await rig.settled();
      rig.machines.onBoot = undefined;
      assert.deepEqual(rig.machines.news().sort(), ["create a+0", "create g+0"]);
      assert.match((await ok(rig.up())).output, /The last operation was cut short/);
      assert.deepEqual(rig.machines.news(), []);
      await assertAtWork("a+0", "g+0");
      assert.match(
        (await ok(lab.muster("ls"))).stdout,
        /^c +@a:0 +c5.large +running +\d+ \w+[^]*^c +@g:0 +e2-small +running +\d/m,
      );
    });

    stage("VMs that were stopped are started, and reached at their new addresses", async () => {
      await Promise.all([rig.ec2.stop("a+0"), rig.compute.stop(rig.machines.idOf("g+0"))]);
      assert.match((await ok(rig.up("--refresh"))).output, /This starts @a:0, @g:0 again, which the cloud had stopped/);
      assert.deepEqual(rig.machines.news().sort(), ["start a+0", "start g+0"]);
      await assertAtWork("a+0", "g+0");
      const { machines, tunnels } = await lab.status("c.yaml");
      assert.deepEqual(
        [machines.map(({ address }) => address).sort(), tunnels.map(({ state }) => state)],
        [[...rig.machines.vms.values()].map(({ address }) => address).sort(), ["up", "up"]],
      );
      await rig.assertUnchanged();
    });

    stage("VMs that were ended are replaced", async () => {
      await Promise.all([rig.ec2.end("a+0"), rig.compute.delete(rig.machines.idOf("g+0"))]);
      rig.machines.news();
      await ok(rig.up("--refresh"));
      assert.deepEqual(rig.machines.news().sort(), ["create a+0", "create g+0"]);
      await assertAtWork("a+0", "g+0");
    });

    stage("down goes on past VMs that are gone", async () => {
      await Promise.all([rig.ec2.end("a+0"), rig.compute.delete(rig.machines.idOf("g+0"))]);
      await ok(rig.muster("down", "-y"));
      await rig.assertEmpty();
    });
  });
});
