import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import * as path from "node:path";
import { Manifest } from "../../library";
import { filesUnder, FIXTURES, ok, writeFiles } from "../support/process";
import { User } from "../support/user";

describe("a publish that is killed", () => {
  it("leaves no manifest or a whole one that matches its tree, at every step", async () => {
    const user = new User();
    const edition = (name) =>
      writeFiles(user.home, {
        "src/a": name,
        "src/z/z": name,
        "src/go": "#!/bin/sh\ncat a",
        "job.yaml": `
available_node_types: {one: {compatible_ips: [localhost], local_devices: {cpu: 1}}}
publish: {source: src, bin: go, args: [${name}], to: served}
run: {wait: true}`,
      });
    edition("first");
    await ok(user.muster("up job.yaml -y"));

    const served = [];
    for (let step = 1; ; step++) {
      edition(`step-${step}`);
      const { status } = await user.muster("up job.yaml -y", {
        KILL_AT: String(step),
        NODE_OPTIONS: `--require ${FIXTURES}/kill-publish.js`,
      });
      const published = [".muster", "served"].flatMap((folder) => filesUnder(path.join(user.home, folder)));
      for (const file of published.filter((name) => path.basename(name) === ".fdl-run.yml")) {
        const tree = path.dirname(file);
        const { args, run } = Manifest.read(tree);
        const read = (name) => readFileSync(path.join(tree, name), "utf8");
        assert.deepEqual([read("a"), read("z/z"), JSON.parse(read(".muster-run.json")).run], [args[0], args[0], run]);
      }
      if (status === 0) {
        assert.equal((await ok(user.muster("logs job.yaml"))).stdout, `[localhost:0] step-${step}\n`);
        break;
      }
      served.push(Manifest.read(path.join(user.home, "served/tree"))?.args[0] ?? "none");
    }
    // Killed before it began, in each step, and after it had committed.
    assert.match(served.join(" "), /^first( none){5,}( step-\d+)+$/);
    await ok(user.muster("down job.yaml -y"));
    assert.deepEqual(
      [...filesUnder(path.join(user.home, ".muster")), ...filesUnder(path.join(user.home, "served"))],
      [],
    );
  });
});
