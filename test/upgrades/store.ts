// Adds a stored stack to the fixtures: STORE=NAME npm run test:lab -- test/upgrades/store.ts
// test/fixtures/stored/NAME/desk must hold c.yaml and its source.
import assert from "node:assert/strict";
import * as fs from "node:fs";
import * as path from "node:path";
import { Cloud } from "../support/cloud";
import { describeInLab, type Lab } from "../support/lab";
import { eventually, filesUnder, ok, run } from "../support/process";
import { copyHomes, JOIN_TOKEN, MACHINES, readJson, STORED, VARIABLES } from "./stored";

// What is not muster's, what each up or start writes anew, and private keys.
const LEFT_OUT = `/.ssh/ /.cache/ /.pulumi/ /plugins/ /calls/ /said history/ backups/ *.bak *.attrs *.whole known_hosts
  timeline/ controller.sh steps.sh node.sh shim/ source/ *.tmp kit.sh network/ board/ listener.json`.split(/\s+/);

const STARTING = /\b(open_hub|make_tunnel_key|open_gate|dial_tunnel|node_start|open_board|start); \} <\/dev\/null$/;
// It notes each call that is not a copy, and its reply.
const NOTING_SSH = `#!/bin/bash
[[ \${*: -1} == -s && ! $muster_route$muster_rsh ]] || exec /usr/bin/ssh "$@"
mkdir -p ~/calls; note=~/calls/$(date +%s%N); cat >$note.in; /usr/bin/ssh -G "$@" >$note.to
/usr/bin/ssh "$@" <$note.in | tee $note.out; exit \${PIPESTATUS[0]}`;

/** These name the checkout that ran up. */
const withoutPositions = (key, value) => (["sourcePosition", "stackTrace"].includes(key) ? undefined : value);

/** How each stack comes to be as it is stored. Any other gets one `up`. */
const HISTORIES = {
  /** Its ranks have ended, and it was killed before it could send their results. */
  async joiner(lab: Lab) {
    await lab.shell("node1", `setsid -f ${lab.checkout}/bin/muster join desk --devices cpu:1 &>said`, JOIN_TOKEN);
    await ok(lab.muster("up c.yaml -y"));
    await lab.ask("node1", "pkill -KILL -f 'muster joi[n]'; touch finish");
    await eventually(() => lab.ask("node1", "test -e .muster/*/*/*/runs/*/joined/over"));
  },

  /** One point has ended, one is running, and one has yet to begin. */
  async sweep(lab: Lab) {
    const command = `setsid -w bash -c 'echo $$ >/tmp/terminal; exec ${lab.checkout}/bin/muster sweep c.yaml -y' &>said`;
    const sweeping = lab.shell("desk", command, lab.env);
    await eventually(() => assert.match(lab.read("desk", "said"), /c-p1 .*: running on/), 180);
    await lab.ask("desk", "pkill -INT -s $(cat /tmp/terminal)");
    await sweeping;
  },
};

/** Those that have started a process for a stack that is still up. */
function startingCalls(lab: Lab, isUp) {
  return filesUnder(lab.home("desk", "calls"))
    .filter((file) => file.endsWith(".in"))
    .sort()
    .map((file) => {
      const read = (ending) => fs.readFileSync(file.replace(/in$/, ending), "utf8").trim();
      return { host: /^hostname (.*)/m.exec(read("to"))[1], line: read("in").split("\n").at(-1), reply: read("out") };
    })
    .filter(({ line }) => STARTING.test(line) && isUp(/folder=\S*\.muster\/([^/]+)/.exec(line)[1]));
}

describeInLab("storing a stack", [2, 2], (lab) => {
  it("copies what the release leaves", async () => {
    const name = process.env.STORE;
    const folder = path.join(STORED, name);
    const write = (file, text) => fs.writeFileSync(path.join(folder, file), `${text}\n`);
    const cloud = await new Cloud(lab, ["cloud1", "cloud2"]).open();
    await copyHomes(lab, folder);
    await lab.write("desk", { "plugins/ssh": NOTING_SSH });
    await (HISTORIES[name]?.(lab) ?? ok(lab.muster("up c.yaml -y", VARIABLES))).finally(() => cloud.close());

    const links = {};
    for (const machine of MACHINES.filter((each) => fs.existsSync(lab.home(each, ".muster")))) {
      const excluded = LEFT_OUT.map((pattern) => `--exclude=${pattern}`);
      await ok(run("rsync", ["-rpm", ...excluded, `${lab.home(machine)}/`, path.join(folder, machine)]));
      links[machine] = (await lab.ask(machine, "find .muster -type l -printf '%l %p\\n'")).split("\n").filter(Boolean);
    }
    const urns = filesUnder(`${folder}/desk/.local/share/muster/state/.pulumi/stacks`).flatMap((file) => {
      const state = readJson(file);
      fs.writeFileSync(file, `${JSON.stringify(state, withoutPositions, 1)}\n`);
      return (state.checkpoint.latest.resources ?? []).map(({ urn }) => urn);
    });
    const isUp = (stack) => urns.some((urn) => urn.startsWith(`urn:pulumi:${stack}::`));
    write("kit.txt", await lab.ask("node1", "cat $(find .muster -name kit.sh | head -n 1)"));
    write("links.json", JSON.stringify(links, null, 2));
    write("cloud.json", JSON.stringify([...cloud.resources], null, 2));
    write("calls.json", JSON.stringify(startingCalls(lab, isUp), null, 2));
    write("resources.txt", urns.sort().join("\n"));
  });
});
