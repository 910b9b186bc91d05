import assert from "node:assert/strict";
import { timersOn } from "../support/first-boot";
import { ok } from "../support/process";
import { scenario } from "../support/scenario";
import { describeInClouds } from "./rig/rig";

// CI runs this file. It is one create and one destroy for each cloud.

describeInClouds("a VM's life under the real providers", 1, (rig, lab) => {
  scenario("on AWS, as spot with a lifetime", (stage) => {
    stage("is created from Ubuntu 24.04 with a roomy disk, and is logged in to as ubuntu", async () => {
      const UserData = "#!/bin/sh\necho sésame\n";
      await rig.write({ aws: { w: { spot: true, max_lifetime: "2h", UserData } } });
      await ok(rig.up());
      const [{ params, isSpot }, ...others] = rig.ec2.launches;
      assert.deepEqual(
        [params.get("ImageId"), params.get("BlockDeviceMapping.1.Ebs.VolumeSize"), isSpot, others],
        ["ami-2404", "100", true, []],
      );
      assert.match(
        await lab.ask(rig.machines.hostOf("w+0"), "sudo cat /var/log/sshd.log"),
        /Accepted publickey for ubuntu/,
      );
    });

    stage("has had its timer set by cloud-init, which has read the user's script whole", async () => {
      const host = rig.machines.hostOf("w+0");
      const [timer] = await timersOn(lab, host);
      assert.ok(timer > 6000 && timer <= 7201, String(timer));
      assert.equal(await lab.ask(host, "sudo sh boot/lib/cloud/instances/*/scripts/part-*"), "sésame");
    });

    stage("is left alone by an unchanged up", () => rig.assertUnchanged());

    stage("is destroyed", async () => {
      assert.equal((await rig.ec2.holdings()).length, 3);
      await ok(rig.muster("down", "-y"));
      await rig.assertEmpty();
    });
  });

  scenario("on GCP, as spot with a lifetime and a data disk", (stage) => {
    stage("is created, with a disk that its series takes and with every other port closed", async () => {
      const disks = [{ initialize_params: { disk_size_gb: 50 } }];
      await rig.write({ gcp: { w: { machine_type: "n4-standard-2", spot: true, max_lifetime: "2h", disks } } });
      await ok(rig.up());
      const all = [...rig.compute.resources.values()];
      assert.deepEqual(
        all
          .filter(({ sizeGb }) => sizeGb)
          .map(({ sizeGb, type, sourceImage }) => [Number(sizeGb), (sourceImage ?? type).replace(/.*\//, "")]),
        [
          [50, "hyperdisk-balanced"],
          [100, "ubuntu-2404-amd64-v20260101"],
        ],
      );
      assert.deepEqual(all.find(({ priority }) => priority === 65000).denied, [{ IPProtocol: "all" }]);
      assert.equal(rig.compute.instance("w+0").scheduling.maxRunDuration.seconds, "7200");
    });

    stage("is left alone by an unchanged up", () => rig.assertUnchanged());

    stage("is destroyed", async () => {
      await ok(rig.muster("down", "-y"));
      await rig.assertEmpty();
    });
  });
});
