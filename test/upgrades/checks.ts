import assert from "node:assert/strict";
import * as fs from "node:fs";
import * as path from "node:path";
import { Manifest } from "../../library";
import type { Lab } from "../support/lab";
import { changes, eventually } from "../support/process";
import { contentsOf } from "../support/results";
import { RESULTS, tell } from "./histories";
import { STORED } from "./stored";

/** The ids of a stored stack's runs, from the first. */
export function storedRuns(name: string): string[] {
  const results = path.join(STORED, name, "desk", RESULTS);
  const [stack] = fs.readdirSync(results);
  return fs
    .readdirSync(path.join(results, stack))
    .map((run) => Manifest.read(path.join(results, stack, run)))
    .sort((a, b) => a.published_epoch - b.published_epoch)
    .map(({ run }) => run);
}

/** All that the ranks wrote, as it is among a run's results at the desk. */
export function broughtHome(lab: Lab, run: string, stack = "c") {
  const files = Object.entries(contentsOf(lab.home("desk", RESULTS, stack, run)));
  return Object.fromEntries(files.filter(([name]) => /^node\d/.test(name)));
}

/** An `up` with --verbose makes, replaces and deletes nothing, and the ranks on these hosts are the same processes after it. */
export async function assertRestartsNothing(lab: Lab, hosts: string[], up: () => Promise<{ output: string }>) {
  const pids = () => Promise.all(hosts.map((host) => tell(lab, host)));
  const before = await pids();
  const { output } = await up();
  const isMore = (change) => !change.startsWith("update ") || /(publish|build|launch)$/.test(change);
  assert.deepEqual(changes(output).filter(isMore), [], output);
  assert.deepEqual(await pids(), before);
}

/** No process, folder, ticket or lock of muster's is left. */
export async function assertClean(lab: Lab, machines: string[]) {
  const leftovers = "find ~ /tmp -maxdepth 1 -name .muster -o -name muster-kept -o -name 'muster-*,*'";
  for (const machine of machines)
    await eventually(async () => {
      const processes = await lab.processes(machine, /^(?!ssh: |python3 -m http.server)/);
      assert.deepEqual([machine, processes, await lab.ask(machine, leftovers)], [machine, [], ""]);
    }, 120);
}
