// `muster run --slurm`, as far as it takes the cluster's word.
import { SSH_TARGET } from "../../config/host-names";
import { InputError } from "../../config/problems";
import { optionsIn, whyRefused } from "../../config/sbatch";
import { holdTime } from "../../config/slurm";
import { disconnect, logInAtTerminal } from "../../host/connections";
import { siteOf } from "../../host/site";
import { partitionsOn, type NodeKind } from "../../sources/slurm/partitions";
import { shapeFor, type JobShape } from "../../sources/slurm/shape";
import { runStacksOf } from "../../store/stack-config";
import { devicesOf } from "../devices";
import { Workspace } from "../pulumi/workspace";
import type { RunFileOptions } from "../run-file";

/** Undefined for a run that is not for Slurm. */
export async function shapeOfRun(folder: string, flags: RunFileOptions): Promise<JobShape | undefined> {
  const { slurm: login, sbatch, hold, gpus, devices } = flags;
  if (login === undefined) {
    if ((sbatch ?? hold) === undefined) return undefined;
    throw new InputError(`${sbatch ? "--sbatch" : "--hold"} is for a run on Slurm. Name the cluster with --slurm.`);
  }
  if (!SSH_TARGET.test(login))
    throw new InputError(
      `--slurm cannot be ${JSON.stringify(login)}: name the login node as you would for ssh, or write localhost if this is it.`,
    );
  if (hold !== undefined && !holdTime.safeParse(hold).success)
    throw new InputError(`--hold cannot be ${JSON.stringify(hold)}: write a time such as 10m, of at most a day.`);
  const options = optionsIn(sbatch ?? []);
  for (const option of options) {
    const why = whyRefused(option);
    if (why) throw new InputError(`--sbatch has ${option.name}, which ${why}.`);
  }
  return shapeFor({ gpus, devices: devices === undefined ? undefined : devicesOf(devices), options }, () =>
    partitionsAt(folder, login),
  );
}

/** A stack of the folder lends its connection. */
async function partitionsAt(folder: string, target: string): Promise<NodeKind[]> {
  const workspace = await Workspace.open("");
  const known = runStacksOf(folder).flatMap(({ stack }) => workspace.recall(stack).sites);
  const lent = known.find(({ ssh }) => ssh.join(" ") === target);
  const site = lent ?? siteOf({ name: "look", id: "slurm" }, target, { target, options: [] }, "~");
  await logInAtTerminal([site]);
  return partitionsOn(site).finally(() => lent ?? disconnect(site, false));
}
