import * as fs from "node:fs";
import * as path from "node:path";
import { words } from "../../host/shell";
import { Cloud } from "../support/cloud";
import type { Lab } from "../support/lab";
import { ok, run } from "../support/process";
import { SURROUNDINGS } from "./histories";
import { listHome, readListing, type Entry } from "./listing";
import { copyHomes, MACHINES, readJson, STORED } from "./stored";

// The stored kit makes each run's environment again, where the run's record says that it was.
const MAKE_PYTHONS = `for record in ~/.muster/*/*/*/runs/*/*/python; do
  [ ! -e $record ] || (
    . ~/.profile; . ~/kit
    run=\${record%/*} venv=$(<$record) python_kind=requirements python_folder=. python_file=requirements.txt
    pythons=\${venv%/*}; mkdir -p $pythons/bin && install_python
  ) || exit
done`;

/** Puts a stored stack back on the lab's machines, as if they had stayed on. The result is its cloud, if it has one. */
export async function restore(lab: Lab, name: string) {
  const folder = path.join(STORED, name);
  const stored = (file) => (fs.existsSync(path.join(folder, file)) ? readJson(folder, file) : undefined);
  const [rented, calls, entries] = [stored("cloud.json"), stored("calls.json") ?? [], readListing(folder)];
  const cloud: Cloud = rented && Object.assign(await new Cloud(lab, []).open(), { resources: new Map(rented) });
  await SURROUNDINGS[name]?.(lab);
  await copyHomes(lab, folder);
  await layOut(lab, entries);
  // The release wrote where it was installed, and that is where the present code now is.
  for (const { machine, name } of entries.filter((entry) => /\/\.controller\/\w+$/.test(entry.name)))
    await lab.ask(machine, `echo "node=($(command -v node) ${lab.checkout}/dist/controller/step.js)" >${name}/node.sh`);
  for (const machine of MACHINES.filter((each) => fs.existsSync(lab.home(each, ".muster")))) {
    for (const link of stored("links.json")?.[machine] ?? []) await lab.ask(machine, `ln -s ${link}`);
    await lab.write(machine, { kit: fs.readFileSync(path.join(folder, "kit.txt")) });
    await lab.ask(
      machine,
      `find .muster -mindepth 3 -maxdepth 3 -exec cp kit {}/kit.sh ';'
       for folder in ~/.muster/*/[!.]*/*; do [ ! -e $folder ] || (. $folder/kit.sh; start_owned init/ sleep 100008 &>/dev/null &); done
       ${MAKE_PYTHONS}`,
    );
    // A node that no call starts again has no process, and is alive by its records.
    if (calls.length === 0)
      await lab.ask(
        machine,
        "for boot in .muster/*/*/*/nodes/*/boot; do [ ! -e $boot ] || cat /proc/sys/kernel/random/boot_id >$boot; done",
      );
  }
  await restamp(lab, entries);
  await replay(lab, calls);
  return cloud;
}

/** Gives the homes what git does not keep. */
async function layOut(lab: Lab, entries: Entry[]) {
  for (const { machine, kind, mode, name, target } of entries) {
    const file = lab.home(machine, name);
    if (kind === "d") fs.mkdirSync(file, { recursive: true });
    if (kind === "h") fs.linkSync(lab.home(machine, target), file);
    if (kind === "l") fs.symlinkSync(target, file);
    else fs.chmodSync(file, mode);
    fs.lchownSync(file, 2222, 2222);
  }
  // Node sets no time to the nanosecond.
  const touches = entries
    .filter(({ kind }) => kind === "f" || kind === "l")
    .map(({ machine, modified, name }) => words(["touch", "-hd", `@${modified}`, lab.home(machine, name)]));
  await ok(run("bash", ["-e"], { input: touches.join("\n") }));
}

/**
 * A run's baseline and the journals know a file by its times, and its time of change cannot be set. So where they have
 * the one that the file had when it was stored, they get the one that it has now.
 */
async function restamp(lab: Lab, entries: Entry[]) {
  const machines = [...new Set(entries.map(({ machine }) => machine))];
  const present = (await Promise.all(machines.map((machine) => listHome(lab, machine)))).flat();
  const changedAt = new Map(present.map(({ machine, name, changed }) => [lab.home(machine, name), changed]));
  for (const record of entries.filter(({ name }) => /\/(baseline|copied\.\w+)$/.test(name))) {
    let text = fs.readFileSync(lab.home(record.machine, record.name), "latin1");
    for (const { machine, name, modified, changed } of entries) {
      const file = lab.home(machine, name);
      const inBaseline = `./${path.relative(path.dirname(record.name), name)}\0`;
      const inJournal = `"/home/lab/${name}","${fs.lstatSync(file).size}`;
      for (const stamp of [(at) => `${modified} ${at} ${inBaseline}`, (at) => `${inJournal} ${modified} ${at}"`])
        text = text.replaceAll(stamp(changed), stamp(changedAt.get(file)));
    }
    fs.writeFileSync(lab.home(record.machine, record.name), text, "latin1");
  }
}

/** The stored scripts start the processes again. Where a reply has a new key or port, later calls get that one. */
async function replay(lab: Lab, calls) {
  const renewed = new Map<string, string>();
  for (const { host, line, reply } of calls) {
    const current = [...renewed].reduce((text, [old, fresh]) => text.replaceAll(old, fresh), line);
    // A later release's call loads the kit itself, and needs a sealed shell.
    const [loading, shell] = line.includes("muster_script")
      ? ["", "bash --norc -p"]
      : ['kit=$(<kit); eval "$kit"', "bash"];
    const marking = /cd && start;|perform start\)/.test(line) ? ": >replayed" : "";
    await lab.write("desk", { call: `${marking}\n${loading}\n${current}\n` });
    const { stdout } = await ok(
      lab.shell("desk", `ssh -oStrictHostKeyChecking=no -oUserKnownHostsFile=/dev/null ${host} exec ${shell} -s <call`),
    );
    const said = stdout.trim().split(/\s+/);
    reply.split(/\s+/).forEach((old, index) => old.length > 20 && renewed.set(old, said[index]));
  }
}
