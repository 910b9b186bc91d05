import * as fs from "node:fs";
import * as path from "node:path";
import type { Lab } from "../support/lab";
import { filesUnder, FIXTURES, ok, run } from "../support/process";

// A stored stack is a folder with each machine's home in it, as a release left them. Beside them are:
//   files.txt      what git does not keep of those homes: modes, times, links and empty folders
//   links.json     in place of that, for the first stacks, their symbolic links alone
//   kit.txt        the kit.sh that each machine held
//   calls.json     the calls with which that release started whatever was still running
//   cloud.json     what was rented
//   resources.txt  the stacks' resources

export const STORED = path.join(FIXTURES, "stored");
export const MACHINES = ["desk", "node1", "node2", "node3", "cloud1", "cloud2"];
export const VARIABLES = { TOKEN: "a-stored-secret", LEVEL: "O2" };
export const JOIN_TOKEN = { MUSTER_TOKEN: "0123456789abcdef0123456789abcdef" };

/** The names of those that are up. */
export const STORED_UP = fs
  .readdirSync(STORED)
  .filter((name) => fs.existsSync(path.join(STORED, name, "resources.txt")));

export const statesIn = (folder: string) => filesUnder(folder).filter((file) => file.includes("/.pulumi/stacks/"));

export const readJson = (...parts) => JSON.parse(fs.readFileSync(path.join(...parts), "utf8"));

export async function copyHomes(lab: Lab, folder: string) {
  for (const machine of MACHINES.filter((each) => fs.existsSync(path.join(folder, each))))
    await ok(run("rsync", ["-rlp", "--chown=2222:2222", "-og", `${folder}/${machine}/`, lab.home(machine)]));
}
