import assert from "node:assert/strict";
import { ok } from "../support/process";
import { scenario } from "../support/scenario";
import { describeInClouds } from "./rig/rig";

describeInClouds("edits under the real providers", 1, (rig, lab) => {
  const [aws, gcp] = [{}, { disks: [{ initialize_params: { disk_size_gb: 50 } }] }];
  /** Each edit comes on top of those before it. The result is what became of the VMs. */
  async function edit(ofAws, ofGcp, rest = {}) {
    await rig.write({ aws: { a: Object.assign(aws, ofAws) }, gcp: { g: Object.assign(gcp, ofGcp) } }, rest);
    const { output } = await ok(rig.up());
    const news = rig.machines.news();
    return { output, news: ["a+", "g+"].flatMap((type) => news.filter((event) => event.includes(type))) };
  }
  const REPLACED = ["delete a+0", "create a+0", "delete g+0", "create g+0"];
  const dataDisk = () => [...rig.compute.resources.values()].find(({ sizeGb }) => Number(sizeGb) === 50).id;

  scenario("keep or replace each VM as the docs say", (stage) => {
    let disk;
    stage("creates one in each cloud, and warns that nothing will end them", async () => {
      const { output, news } = await edit({}, {});
      assert.deepEqual(news, ["create a+0", "create g+0"]);
      assert.match(output, /nothing will ever end the VMs of aws_nodes.a[^]*of gcp_nodes.g/);
      disk = dataDisk();
    });

    stage("changes tags, labels, metadata, groups and setup in place", async () => {
      const made = await rig.ec2.ask({ Action: "CreateSecurityGroup", GroupName: "ours", GroupDescription: "ours" });
      const [group] = /sg-\w+/.exec(made);
      const Tags = [{ Key: "team", Value: "two words" }];
      const setup_commands = ["touch set-up"];
      const { news } = await edit(
        { TagSpecifications: [{ ResourceType: "instance", Tags }], SecurityGroupIds: [group], setup_commands },
        { labels: { team: "ml" }, tags: { items: ["ours"] }, metadata: { items: [{ key: "k", value: "v" }] } },
      );
      assert.deepEqual(news, []);
      const [described, { labels, tags, metadata }] = [await rig.ec2.describe("a+0"), rig.compute.instance("g+0")];
      assert.ok(described.includes(group) && described.includes(Tags[0].Value), described);
      assert.deepEqual(
        [labels.team, tags.items.includes("ours"), metadata.items.find(({ key }) => key === "k").value],
        ["ml", true, "v"],
      );
      assert.equal(lab.read(rig.machines.hostOf("a+0"), "set-up"), "");
    });

    stage("replaces neither for new choices ahead of its own, nor for a new ssh_allow", async () => {
      rig.sshAllow = ["203.0.113.0/25"];
      const { news } = await edit(
        { InstanceType: ["m5.large", "c5.large"], spot: "preferred" },
        { machine_type: ["n2-standard-2", "e2-small"], zone: ["us-east1-b", "us-central1-a"], spot: "preferred" },
      );
      assert.deepEqual(news, []);
      assert.match(await rig.ec2.ask({ Action: "DescribeSecurityGroups" }), /203\.0\.113\.0\/25/);
      assert.ok(
        [...rig.compute.resources.values()].some(({ sourceRanges }) => sourceRanges?.includes(rig.sshAllow[0])),
      );
    });

    stage("touches only the difference for a new count", async () => {
      assert.deepEqual((await edit({ count: 2 }, {})).news, ["create a+1"]);
      assert.deepEqual((await edit({ count: 1 }, {})).news, ["delete a+1"]);
    });

    stage("replaces a VM whose choice has gone, and keeps its data disk", async () => {
      const { output, news } = await edit({ InstanceType: ["c7g.large"] }, { machine_type: ["n2-standard-2"] });
      assert.deepEqual([news, dataDisk()], [REPLACED, disk]);
      assert.match(output, /This ends @a:0, @g:0 and rents anew/);
      assert.equal(rig.ec2.launches.at(-1).params.get("ImageId"), "ami-a2404");
    });

    stage("replaces a VM for a lifetime", async () => {
      assert.deepEqual((await edit({ max_lifetime: "3h" }, { max_lifetime: "3h" })).news, REPLACED);
    });

    stage("replaces a VM for a disk that the provider would grow in place", async () => {
      const BlockDeviceMappings = [{ DeviceName: "/dev/sda1", Ebs: { VolumeSize: 200 } }];
      assert.deepEqual((await edit({ BlockDeviceMappings }, { disk_size_gb: 200 })).news, REPLACED);
    });

    stage("destroys them", async () => {
      await ok(rig.muster("down", "-y"));
      await rig.ec2.ask({ Action: "DeleteSecurityGroup", GroupName: "ours" });
      await rig.assertEmpty();
    });
  });
});
