import { Workspace } from "../../operations/pulumi/workspace";
import { reviveDaemon } from "../../operations/stack/revive";
import { listFolder } from "../../operations/via/listing";
import { standingOf } from "../../operations/via/standing";
import { noteMachines } from "../../run/hosts/advance";

// The commands that only muster itself gives.

/** Leaves the daemon word of how the VMs stand. */
export async function askClouds({ stack }: { stack: string }): Promise<void> {
  const workspace = await Workspace.open(stack);
  workspace.askClouds();
  await noteMachines(workspace.recall());
  await reviveDaemon(workspace, workspace.recall());
}

/** For the machine that has named this one with `--via`. */
export async function standing(file: string, options: { stack: string; askHosts?: boolean }): Promise<void> {
  console.log(JSON.stringify(await standingOf(file, options.stack, options.askHosts)));
}

/** For that machine's `pull`. */
export async function listResults(file: string, { stack }: { stack: string }): Promise<void> {
  console.log(JSON.stringify({ listed: listFolder((await standingOf(file, stack)).results) }));
}
