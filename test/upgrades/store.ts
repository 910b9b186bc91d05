// Adds a stored stack to the fixtures: STORE=NAME npm test -- test/upgrades/store.ts
// test/fixtures/stored/NAME/desk must hold c.yaml and its source.
import * as fs from "node:fs";
import * as path from "node:path";
import { Cloud } from "../support/cloud";
import { describeInLab } from "../support/lab";
import { ok, run } from "../support/process";
import { copyHomes, MACHINES, readJson, STORED, VARIABLES } from "./stored";

const STATE = ".local/share/muster/state/.pulumi/stacks/muster/c.json";
// What is not muster's, what each up or start writes anew, and private keys.
const LEFT_OUT = `/.ssh/ /.cache/ /.pulumi/ /plugins/ history/ backups/ *.bak *.attrs *.whole known_hosts
  timeline/ controller.sh rsync-shell.sh shim/ source/ *.tmp kit.sh network/*/key board/secrets`.split(/\s+/);

/** These name the checkout that ran up. */
const withoutPositions = (key, value) => (["sourcePosition", "stackTrace"].includes(key) ? undefined : value);

describeInLab("storing a stack", [2, 2], (lab) => {
  it("copies what one up leaves", async () => {
    const folder = path.join(STORED, process.env.STORE);
    const write = (name, text) => fs.writeFileSync(path.join(folder, name), `${text}\n`);
    const cloud = await new Cloud(lab, ["cloud1", "cloud2"]).open();
    await copyHomes(lab, folder);
    await ok(lab.muster("up c.yaml -y", VARIABLES)).finally(() => cloud.close());
    const links = {};
    for (const machine of MACHINES.filter((each) => fs.existsSync(lab.home(each, ".muster")))) {
      const excluded = LEFT_OUT.map((pattern) => `--exclude=${pattern}`);
      await ok(run("rsync", ["-rpm", ...excluded, `${lab.home(machine)}/`, path.join(folder, machine)]));
      links[machine] = (await lab.ask(machine, "find .muster -type l -printf '%l %p\\n'")).split("\n").filter(Boolean);
    }
    const { resources } = readJson(lab.home("desk", STATE)).checkpoint.latest;
    write(`desk/${STATE}`, JSON.stringify(readJson(lab.home("desk", STATE)), withoutPositions, 1));
    write("kit.txt", await lab.ask("node1", "cat .muster/*/*/*/kit.sh"));
    write("links.json", JSON.stringify(links, null, 2));
    write("cloud.json", JSON.stringify([...cloud.resources], null, 2));
    write(
      "resources.txt",
      resources
        .map(({ urn }) => urn)
        .sort()
        .join("\n"),
    );
  });
});
