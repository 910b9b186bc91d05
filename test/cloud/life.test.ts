import assert from "node:assert/strict";
import { timersOn } from "../support/first-boot";
import { eventually, exits, filesUnder, ok } from "../support/process";
import { scenario } from "../support/scenario";
import { describeInClouds } from "./rig/rig";

// CI runs this file. It is one create, one stop and start, and one destroy for each cloud.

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
    const disks = [{ initialize_params: { disk_size_gb: 50 } }];
    const gcp = { w: { machine_type: "n4-standard-2", spot: true, max_lifetime: "2h", disks } };
    const onBoth = (script) => Promise.all(["a+0", "w+0"].map((name) => lab.ask(rig.machines.hostOf(name), script)));
    const moveTo = (address) => lab.write("desk", { "plugins/curl": `#!/bin/sh\necho ${address}` });

    stage("is created, with a disk that its series takes and with every other port closed", async () => {
      await rig.write({ gcp });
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

    stage("is stopped by down while its results cannot be read, and so is one on AWS", async () => {
      const on = (type) => ({ compatible_ips: [`@${type}:0`], local_devices: { cpu: 1 } });
      const job = { available_node_types: { a: on("a"), w: on("w") }, publish: { source: "job", bin: "go" } };
      const script = "sudo sh -c 'umask 077; echo weights >model.pt'; touch ~/saved; exec sleep 86400";
      await lab.write("desk", { "job/go": `#!/bin/sh\n${script}` });
      await moveTo("198.51.100.7");
      rig.sshAllow = undefined;
      await rig.write({ aws: { a: { max_lifetime: "2h" } }, gcp }, job);
      await ok(rig.up());
      await eventually(() => onBoth("test -e saved"));
      const { output } = await exits(1, rig.muster("down", "-y"));
      assert.match(await rig.ec2.describe("a+0"), /<name>stopped</, output);
      assert.equal(rig.compute.instance("w+0").status, "TERMINATED", output);
      assert.match(output, /billed for its disks of 100 GB and 50 GB.*max_lifetime does not end it/);
    });

    stage("is started by the next down, from another network, and is then emptied and destroyed", async () => {
      await onBoth("sudo find .muster -name model.pt -exec chown lab {} +");
      await moveTo("198.51.100.99");
      rig.machines.news();
      let rules: string[];
      rig.machines.onEnd = async () => {
        const onGcp = JSON.stringify([...rig.compute.resources.values()]);
        const onAws = await rig.ec2.ask({ Action: "DescribeSecurityGroups" });
        rules ??= [onAws, onGcp];
      };
      await ok(rig.muster("down", "-y"));
      for (const ofCloud of rules) assert.match(ofCloud, /198\.51\.100\.99\/32/);
      assert.deepEqual(rig.machines.news().sort(), ["delete a+0", "delete w+0", "start a+0", "start w+0"]);
      const results = filesUnder(lab.home("desk", ".local/share/muster/results"));
      assert.equal(results.filter((file) => file.endsWith("/model.pt")).length, 2);
      await rig.assertEmpty();
    });
  });
});
