import * as fs from "node:fs";
import * as path from "node:path";
import type { Lab } from "../support/lab";
import { FIXTURES, ok, run } from "../support/process";

// A stored stack is a folder with each machine's home in it, as a release left them. Beside them, kit.txt is the
// kit.sh that each held, links.json has their symbolic links, cloud.json what was rented, resources.txt the stacks'
// resources, and calls.json the calls with which that release started whatever was still running.

export const STORED = path.join(FIXTURES, "stored");
export const MACHINES = ["desk", "node1", "node2", "cloud1", "cloud2"];
export const VARIABLES = { TOKEN: "a-stored-secret" };
export const JOIN_TOKEN = { MUSTER_TOKEN: "0123456789abcdef0123456789abcdef" };

export const readJson = (...parts) => JSON.parse(fs.readFileSync(path.join(...parts), "utf8"));

export async function copyHomes(lab: Lab, folder: string) {
  for (const machine of MACHINES.filter((each) => fs.existsSync(path.join(folder, each))))
    await ok(run("rsync", ["-rlp", "--chown=2222:2222", "-og", `${folder}/${machine}/`, lab.home(machine)]));
}
