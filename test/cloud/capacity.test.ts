import assert from "node:assert/strict";
import { describeChoice } from "../../plan/machines";
import { exits, ok } from "../support/process";
import { scenario } from "../support/scenario";
import { describeInClouds } from "./rig/rig";

describeInClouds("the search for capacity", 1, (rig, lab) => {
  /** Since the last call, without the provider's own repeats. */
  const tried = (cloud) => [...new Set(cloud.launches.splice(0).map(describeChoice))];

  scenario("by the muster command", (stage) => {
    const types = {
      aws: { a: { InstanceType: ["p5.48xlarge", "c5.large"], spot: "preferred" } },
      gcp: { g: { zone: ["us-central1-a", "us-central1-b", "us-east1-b"] } },
    };

    stage("doctor says whether each cloud lets the user in, and what would be billed for nothing", async () => {
      await rig.write(types);
      const findings = async (status) => JSON.parse((await exits(status, rig.muster("doctor", "--json"))).stdout);
      const ofCredentials = (all) => all.filter(({ check }) => check === "credentials");
      const sound = await findings(0);
      assert.match(JSON.stringify(ofCredentials(sound)), /"ok".*arn:aws:.*"ok".*lab-project/);
      assert.match(JSON.stringify(sound), /nothing will ever end the VMs of aws_nodes.a.*has no driver.*deeplearning/);
      rig.ec2.letsIn = rig.compute.letsIn = false;
      assert.match(JSON.stringify(ofCredentials(await findings(1))), /"fail".*aws configure.*"fail".*gcloud auth/);
      rig.ec2.letsIn = rig.compute.letsIn = true;
    });

    // The AWS one is the hub, so GCP's is launched only once that is there.
    stage("a lack of permission ends the search at once, with its fix", async () => {
      rig.ec2.refuses = () => "permission";
      assert.match(
        (await exits(1, rig.up())).output,
        /is not permitted to you \(UnauthorizedOperation\).*ec2:RunInstances/,
      );
      assert.deepEqual(tried(rig.ec2), ["p5.48xlarge as spot"]);
    });

    stage("a quota rules out a type in the whole region", async () => {
      rig.ec2.refuses = () => "quota";
      assert.match((await exits(1, rig.up())).output, /No VM could be had for aws_nodes.a[^]*Service Quotas/);
      assert.deepEqual(tried(rig.ec2), [
        "p5.48xlarge as spot",
        "c5.large as spot",
        "p5.48xlarge on demand",
        "c5.large on demand",
      ]);
    });

    stage("a lack of capacity has it try each zone that offers the type", async () => {
      rig.ec2.refuses = ({ zone }) => zone !== "us-west-2b" && "capacity";
      rig.compute.refuses = () => "permission";
      const { output } = await exits(1, rig.up());
      assert.deepEqual(
        tried(rig.ec2),
        ["", " in us-west-2a", " in us-west-2b"].map((zone) => `p5.48xlarge as spot${zone}`),
      );
      assert.match(
        output,
        /AWS has no capacity for p5.48xlarge as spot in us-west-2a[^]*Trying p5.48xlarge as spot in us-west-2b/,
      );
      assert.match(output, /is not permitted to you \(Required 'compute.instances.create' permission\).*instanceAdmin/);
      assert.equal(tried(rig.compute).length, 1);
    });

    stage("with nothing left, it says what is billed", async () => {
      rig.compute.refuses = () => "quota";
      assert.match(
        (await exits(1, rig.up())).output,
        /No VM could be had for gcp_nodes.g[^]*IAM & Admin[^]*still billed for 1 VM: @a:0/,
      );
      assert.deepEqual(tried(rig.compute), ["e2-small on demand in us-central1-a", "e2-small on demand in us-east1-b"]);
    });

    stage("a later up begins again at the first choice", async () => {
      rig.compute.refuses = ({ zone }) => zone === "us-central1-a" && "capacity";
      await ok(rig.up());
      assert.deepEqual(tried(rig.compute), [
        "e2-small on demand in us-central1-a",
        "e2-small on demand in us-central1-b",
      ]);
      assert.deepEqual(rig.machines.news(), ["create a+0", "create g+0"]);
    });

    stage("no VM is replaced when an earlier choice has come free", async () => {
      rig.ec2.refuses = rig.compute.refuses = () => false as const;
      await rig.assertUnchanged();
      await ok(rig.muster("down", "-y"));
      await rig.assertEmpty();
    });
  });

  it("takes the next choice with each plain pulumi up", async () => {
    await rig.write({ gcp: { g: { zone: ["us-central1-a", "us-central1-b"], spot: "preferred" } } });
    rig.compute.refuses = ({ isSpot }) => isSpot && "capacity";
    await lab.write("desk", {
      "project/Pulumi.yaml": `{name: mine, runtime: {name: nodejs, options: {typescript: false}}, main: ${lab.checkout}/dist/index.js}`,
    });
    const env = { ...lab.env, PULUMI_CONFIG_PASSPHRASE: "only for this test", PULUMI_BACKEND_URL: "file://~" };
    const pulumi = (args) =>
      lab.shell("desk", `eval "$(${lab.checkout}/bin/muster env)"; cd project; pulumi ${args} --non-interactive`, env);
    await ok(pulumi("stack init dev"));
    await ok(pulumi("config set muster:file ~/c.yaml"));
    const up = () => pulumi("up --yes --skip-preview");
    assert.notEqual((await up()).status, 0);
    assert.match((await up()).output, /Each up takes the next choice/);
    await ok(up());
    assert.deepEqual(tried(rig.compute), [
      "e2-small as spot in us-central1-a",
      "e2-small as spot in us-central1-b",
      "e2-small on demand in us-central1-a",
    ]);
    await ok(pulumi("preview --expect-no-changes"));
    await ok(pulumi("destroy --yes --skip-preview"));
    await rig.assertEmpty();
  });
});
