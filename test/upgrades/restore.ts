import * as fs from "node:fs";
import * as path from "node:path";
import { Cloud } from "../support/cloud";
import type { Lab } from "../support/lab";
import { ok } from "../support/process";
import { copyHomes, readJson, STORED } from "./stored";

/** Puts a stored stack back on the lab's machines, as if they had stayed on. The result is its cloud. */
export async function restore(lab: Lab, name: string) {
  const folder = path.join(STORED, name);
  const cloud = await new Cloud(lab, []).open();
  cloud.resources = new Map(readJson(folder, "cloud.json"));
  await copyHomes(lab, folder);
  const calls = fs.existsSync(`${folder}/calls.json`) ? readJson(folder, "calls.json") : [];
  for (const [machine, links] of Object.entries<string[]>(readJson(folder, "links.json"))) {
    for (const link of links) await lab.ask(machine, `ln -s ${link}`);
    await lab.write(machine, { kit: fs.readFileSync(path.join(folder, "kit.txt")) });
    await lab.ask(
      machine,
      `find .muster -mindepth 3 -maxdepth 3 -exec cp kit {}/kit.sh ';'
       for folder in ~/.muster/*/[!.]*/*; do [ ! -e $folder ] || (. $folder/kit.sh; start_owned init/ sleep 100008 &>/dev/null &); done`,
    );
    // A node that no call starts again has no process, and is alive by its records.
    if (calls.length === 0)
      await lab.ask(
        machine,
        "for boot in .muster/*/*/*/nodes/*/boot; do [ ! -e $boot ] || cat /proc/sys/kernel/random/boot_id >$boot; done",
      );
  }
  await replay(lab, calls);
  return cloud;
}

/** The stored scripts start the processes again. Where a reply has a new key or port, later calls get that one. */
async function replay(lab: Lab, calls) {
  const renewed = new Map<string, string>();
  for (const { host, line, reply } of calls) {
    const current = [...renewed].reduce((text, [old, fresh]) => text.replaceAll(old, fresh), line);
    await lab.write("desk", { call: `kit=$(<kit); eval "$kit"\n${current}\n` });
    const { stdout } = await ok(
      lab.shell("desk", `ssh -oStrictHostKeyChecking=no -oUserKnownHostsFile=/dev/null ${host} bash -s <call`),
    );
    const words = stdout.trim().split(/\s+/);
    reply.split(/\s+/).forEach((old, index) => old.length > 20 && renewed.set(old, words[index]));
  }
}
