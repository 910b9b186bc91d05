import assert from "node:assert/strict";
import { describeInLab } from "../support/lab";
import { exits, ok } from "../support/process";
import { giveGpus, musterIn } from "../support/python";

describeInLab("a second muster run, while the first holds the GPUs", 1, (lab) => {
  it("is refused with both ways on, and once it is queued is not ended either", async () => {
    const muster = (args) => musterIn(lab, "repo", args);
    await giveGpus(lab, "node1", 1);
    await lab.write("desk", { "repo/x": "" });
    await ok(muster("run -d -H node1 -- sleep 1001"));
    const { output } = await exits(1, muster("run -H node1 -- true"));
    assert.match(output, /pass --replace --stack repo\. To start after it, pass --queue\./);
    assert.equal(JSON.parse((await ok(muster("status --json"))).stdout).stack, "repo");
    assert.match((await ok(muster("run -d --queue -H node1 -- true"))).output, /^Run 2 is queued/);
    assert.match((await exits(2, muster("run -s repo-2 -- true"))).output, /busy: its run is queued/);
    assert.equal((await lab.processes("node1", /^sleep 1001/)).length, 1);
  });
});
