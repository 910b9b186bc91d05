import assert from "node:assert/strict";
import { inLong } from "../support/files";
import { describeInLab } from "../support/lab";
import { ok } from "../support/process";
import { onEachResource, raylets } from "../support/ray";
import { restore } from "../upgrades/restore";
import { VARIABLES } from "../upgrades/stored";

describeInLab("a Ray that was started without a token", [2, 2], (lab) => {
  inLong(it)("takes a new worker, with no other restarted", async () => {
    const cloud = await restore(lab, "ray");
    try {
      const hosts = ["node1", "node2", "cloud1", "cloud2"];
      const before = await raylets(lab, hosts);
      const added = "  late: { compatible_ips: [node2], resources: { gamma: 1 }, worker_env_commands: *env }";
      await lab.write("desk", { "c.yaml": lab.read("desk", "c.yaml").replace(/^ {2}helper:.*/m, `$&\n${added}`) });
      await ok(lab.muster("up c.yaml -y", VARIABLES));
      const { "gamma@node2": late, ...others } = await raylets(lab, hosts);
      assert.ok(late);
      assert.deepEqual(others, before);
      assert.deepEqual(await onEachResource(lab, "node1", "node1:6379", ["gamma"], "socket.gethostname()"), ["node2"]);
    } finally {
      await cloud.close();
    }
  });
});
