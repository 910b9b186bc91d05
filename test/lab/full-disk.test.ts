import assert from "node:assert/strict";
import * as yaml from "yaml";
import { describeInLab } from "../support/lab";
import { eventually, ok } from "../support/process";

describeInLab("a controller whose disk fills during up", [1, 0, "64m"], (lab) => {
  it("says so while Pulumi stalls, and comes up once there is space", async () => {
    await lab.write("desk", {
      "job/go": "#!/bin/sh\nexec sleep 9999",
      "c.yaml": yaml.stringify({
        available_node_types: { w: { num_workers: 1, compatible_ips: ["node1"], local_devices: { cpu: 1 } } },
        setup_commands: ["touch ~/begun; until [ -e ~/finish ]; do sleep 0.3; done"],
        publish: { source: "job", bin: "go" },
      }),
    });
    const said = () => lab.ask("desk", "cat /tmp/said");
    const up = lab.muster("up c.yaml -y &>/tmp/said");
    await eventually(() => lab.ask("node1", "test -e begun"), 120);
    assert.doesNotMatch(await said(), /is full/);

    await lab.shell("desk", "cat /dev/zero >ballast");
    await lab.ask("node1", "touch finish");
    await eventually(async () => assert.match(await said(), /The disk that holds \S+\/muster\/state is full/));
    await lab.ask("desk", "rm ballast");
    // A step of ours may have met the full disk too.
    if ((await up).status !== 0) await ok(lab.muster("up c.yaml -y"));
    await eventually(async () => assert.equal((await lab.processes("node1", /^sleep 9999/)).length, 1));
    await ok(lab.muster("down c.yaml -y"));
  });
});
