import assert from "node:assert/strict";
import { existsSync, readdirSync, readFileSync } from "node:fs";
import * as path from "node:path";
import { Manifest } from "../../library";
import { Cloud } from "../support/cloud";
import { describeInLab } from "../support/lab";
import { filesUnder, ok } from "../support/process";
import { copyHomes, readJson, STORED, VARIABLES } from "../upgrades/stored";

for (const name of readdirSync(STORED)) {
  describeInLab(`the stored stack "${name}"`, [2, 2], (lab) => {
    const folder = path.join(STORED, name);
    const links = readJson(folder, "links.json");
    const machines = Object.keys(links);
    const muster = (args) => ok(lab.muster(args, VARIABLES));
    let cloud;

    before(async () => {
      cloud = await new Cloud(lab, []).open();
      cloud.resources = new Map(readJson(folder, "cloud.json"));
      await copyHomes(lab, folder);
      for (const machine of machines) {
        for (const link of links[machine]) await lab.ask(machine, `ln -s ${link}`);
        await lab.write(machine, { kit: readFileSync(path.join(folder, "kit.txt")) });
        await lab.ask(machine, "find .muster -mindepth 3 -maxdepth 3 -exec cp kit {}/kit.sh ';'");
        // As if the host had stayed on, with a process that the stored scripts have started.
        await lab.ask(
          machine,
          `for boot in .muster/c/*/*/nodes/*/boot; do [ ! -e $boot ] || cat /proc/sys/kernel/random/boot_id >$boot; done
           for folder in ~/.muster/c/[!.]*/*; do [ ! -e $folder ] || (. $folder/kit.sh; start_owned init/ sleep 100008 &>/dev/null &); done`,
        );
      }
    });
    after(() => cloud.close());

    it("has a manifest that opens, of the run that status and logs report", async () => {
      const [work] = filesUnder(lab.home("desk", ".muster")).filter((file) => /\/tree\/\.fdl-run\.yml$/.test(file));
      const { run } = JSON.parse((await muster("status c.yaml --json")).stdout);
      assert.deepEqual([run.id, run.state], [Manifest.read(path.dirname(work)).run, "succeeded"]);
      assert.match((await muster("logs c.yaml")).stdout, /rank 1 of the stored run/);
    });

    it("is previewed with nothing created, replaced or deleted", async () => {
      const { output } = await muster("preview c.yaml");
      assert.match(output, /\d+ unchanged/);
      assert.doesNotMatch(output, / to (create|replace|delete)|-(publish|build|launch) update/);
    });

    it("is destroyed", async () => {
      assert.equal((await lab.processes("node2", /100008/)).length, 1);
      await muster("down c.yaml -y");
      assert.deepEqual([...cloud.resources.keys()], []);
      for (const machine of ["desk", "node1", "node2"]) {
        assert.deepEqual(await lab.processes(machine, /^(?!ssh: )/), [], machine);
        assert.ok(!existsSync(lab.home(machine, ".muster")), machine);
      }
    });
  });
}
