// Adds a stored stack to the fixtures: STORE=NAME npm run test:lab -- test/upgrades/store.ts
// It needs a history in histories.ts, or else c.yaml and its source in test/fixtures/stored/NAME/desk.
import * as fs from "node:fs";
import * as path from "node:path";
import ignore from "ignore";
import { Cloud } from "../support/cloud";
import { describeInLab, type Lab } from "../support/lab";
import { filesUnder, ok, writeFiles } from "../support/process";
import { HISTORIES, SURROUNDINGS } from "./histories";
import { listHome, listingText } from "./listing";
import { copyHomes, MACHINES, readJson, statesIn, STORED, VARIABLES } from "./stored";

const LEFT_OUT = ignore().add(
  [
    // Private keys, and what is not muster's.
    "/.ssh/ network/ board/ listener.json known_hosts /.cache/ /.pulumi/ /.profile /driver /plugins/ /calls/ /said",
    // What each up or start writes anew, and what a restore fills in.
    "history/ backups/ *.bak *.attrs *.whole *.tmp timeline/ controller.sh steps.sh node.sh shim/ kit.sh .python/",
    // These name a process that has ended, whose id another may have in the next lab.
    "steps.* alone.sh up.json *.lock/ silent.* verdicts.* discards.*",
  ].flatMap((line) => line.split(" ")),
);

const STARTING = /perform (open_hub|make_tunnel_key|open_gate|dial_tunnel|node_start|open_board|start)\) </;
// It notes what is sent to each shell that is not a copy's, and the replies.
const NOTING_SSH = `#!/bin/bash
[[ \${*: -1} == -s && ! $muster_route ]] || exec /usr/bin/ssh "$@"
mkdir -p ~/calls; note=~/calls/$(date +%s%N); /usr/bin/ssh -G "$@" >$note.to
exec /usr/bin/ssh "$@" < <(exec tee $note.in) > >(exec tee $note.out)`;
// As host/shell-session.ts marks the start and the end of a command, and of its output.
const SENT_MARK = /muster_status=\$\?; printf [^;]*; printf [^;]*>&2[;\n]/;
const REPLY_MARK = /\0[\da-f]{16}\d{3}/;

/** These name the checkout that ran up. */
const withoutPositions = (key, value) => (["sourcePosition", "stackTrace"].includes(key) ? undefined : value);

/** Those that have started a process for a stack that is still up. */
function startingCalls(lab: Lab, isUp) {
  return MACHINES.flatMap((machine) => filesUnder(lab.home(machine, "calls")))
    .filter((file) => file.endsWith(".in"))
    .sort()
    .flatMap((file) => {
      const read = (ending) => fs.readFileSync(file.replace(/in$/, ending), "utf8").trim();
      const replies = read("out").split(REPLY_MARK);
      const host = /^hostname (.*)/m.exec(read("to"))[1];
      return read("in")
        .split(SENT_MARK)
        .flatMap((sent, index) => {
          if (index % 2 === 0 || !STARTING.test(sent) || !isUp(/folder=\S*\.muster\/([^/]+)/.exec(sent)[1])) return [];
          return { host, line: `muster_script=$(<kit); eval "$muster_script"; ${sent}`, reply: replies[index].trim() };
        });
    });
}

/** The stacks of one release share their kit. */
function storeKit(folder: string, kit: string) {
  const same = fs
    .readdirSync(STORED)
    .map((other) => path.join(STORED, other, "kit.txt"))
    .find((file) => fs.lstatSync(file, { throwIfNoEntry: false })?.isFile() && fs.readFileSync(file, "utf8") === kit);
  if (same) fs.symlinkSync(path.relative(folder, same), path.join(folder, "kit.txt"));
  else writeFiles(folder, { "kit.txt": kit });
}

describeInLab("storing a stack", [3, 2], (lab) => {
  it("copies what the release leaves", async () => {
    const name = process.env.STORE;
    const folder = path.join(STORED, name);
    const write = (file, text) => writeFiles(folder, { [file]: `${text}\n` });
    const cloud = await new Cloud(lab, ["cloud1", "cloud2"]).open();
    await SURROUNDINGS[name]?.(lab);
    await copyHomes(lab, folder);
    await lab.write("desk", { "plugins/ssh": NOTING_SSH });
    await (HISTORIES[name]?.(lab) ?? ok(lab.muster("up c.yaml -y", VARIABLES))).finally(() => cloud.close());

    const machines = MACHINES.filter((machine) => fs.existsSync(lab.home(machine)));
    const listings = machines.map((machine) => listHome(lab, machine, (each) => !LEFT_OUT.ignores(each)));
    const entries = (await Promise.all(listings)).flat();
    for (const { machine, name } of entries.filter(({ kind }) => kind === "f"))
      writeFiles(path.join(folder, machine), { [name]: fs.readFileSync(lab.home(machine, name)) });
    const urns = statesIn(folder).flatMap((file) => {
      const state = readJson(file);
      fs.writeFileSync(file, `${JSON.stringify(state, withoutPositions, 1)}\n`);
      return (state.checkpoint.latest.resources ?? []).map(({ urn }) => urn);
    });
    const isUp = (stack) => urns.some((urn) => urn.startsWith(`urn:pulumi:${stack}::`));
    const kit = machines
      .flatMap((each) => filesUnder(lab.home(each, ".muster")))
      .find((file) => file.endsWith("/kit.sh"));
    if (kit) storeKit(folder, fs.readFileSync(kit, "utf8"));
    if (cloud.resources.size > 0) write("cloud.json", JSON.stringify([...cloud.resources], null, 2));
    if (urns.length > 0) write("resources.txt", urns.sort().join("\n"));
    write("files.txt", listingText(entries));
    write("calls.json", JSON.stringify(startingCalls(lab, isUp), null, 2));
  }).timeout(0);
});
