// `muster move`. The daemon makes the move, so that a command which is cut short leaves none half made.
import { setTimeout as sleep } from "node:timers/promises";
import { commandFor, runName } from "../config/advice";
import { SSH_TARGET } from "../config/host-names";
import type { ClusterModel } from "../config/model";
import type { RunPlace } from "../config/places";
import { InputError } from "../config/problems";
import { UserError } from "../config/user-error";
import { logInAtTerminal } from "../host/connections";
import { lookAt } from "../host/look";
import { siteOf, workFolder } from "../host/site";
import { listed } from "../plan/host-list";
import { atPlace } from "../plan/places";
import { planCluster } from "../plan/plan";
import { isInJob } from "../plan/slurm";
import { advance, statusOf } from "../run/hosts/advance";
import { stacksWaitingFor } from "../run/reconcile/awaited";
import type { RunRecord } from "../store/schema";
import { linesOfLog, readRunState } from "../store/state-file";
import { hostsOf } from "./run-file";
import { reviveDaemon } from "./stack/revive";
import { startedRun } from "./stack/started-run";
import { planWithoutArgs, type Recalled, type StackOptions } from "./stack/target";

export interface MoveOptions extends StackOptions {
  readonly run?: string;
  readonly hosts?: readonly string[];
  readonly slurm?: string;
  readonly sbatch?: readonly string[];
}

function placeMeant(model: ClusterModel, { members }: RunRecord, { hosts, slurm, sbatch }: MoveOptions): RunPlace {
  if ((hosts === undefined) === (slurm === undefined) || (hosts && sbatch))
    throw new InputError("Name one place to go on in, as in: muster move -H gpu1, or: muster move --slurm cluster");
  if (!model.canMove)
    throw new InputError("A run with a head or a cluster block cannot move. Edit its hosts, and run up --resume.");
  if (slurm === undefined) {
    const lists = hosts?.flatMap((list) => list.split(",")) ?? [];
    // A VM of the file's is named as the file does.
    const named = lists.every((host) => host.startsWith("@")) ? lists : hostsOf({ hosts });
    return { kind: "own", hosts: named };
  }
  if (!SSH_TARGET.test(slurm))
    throw new InputError(`--slurm cannot be ${JSON.stringify(slurm)}: name the login node as you would for ssh.`);
  if (model.cluster && !sbatch && [model.cluster.nodes.host, model.cluster.login.target].includes(slurm))
    return { kind: "slurm" };
  if (model.cluster)
    throw new InputError(
      `This run's file has its own Slurm job. Move to that, with --slurm ${model.cluster.nodes.host} alone.`,
    );
  const gpus = Math.max(...members.map(({ vendor, devices }) => (vendor === "cpu" ? 0 : devices.length)));
  return { kind: "slurm", cluster: { login: slurm, gpus, sbatch: sbatch ?? [] } };
}

/** Returns the run once it goes on there. `tell` gets the daemon's news meanwhile. */
export async function moveRun(
  recalled: Recalled,
  options: MoveOptions,
  tell: (line: string) => void,
): Promise<RunRecord> {
  const { stack, run, sites } = startedRun(recalled);
  const { model } = planWithoutArgs(recalled);
  const to = placeMeant(model, run, options);
  const there = atPlace(model, to);
  const { hosts } = planCluster(there);
  const kept = [...there.machines.values()].map(({ name }) => name);
  const title = `Run ${runName(run.id)}`;
  if (to.kind === "slurm" && isInJob(run))
    throw new InputError(`${title} is on Slurm already. Name hosts of your own for it, as in: muster move -H gpu1`);
  if (readRunState(stack).policy?.checkpoint === undefined)
    throw new InputError(
      `${title} has no checkpoint, so a move would lose all that it has done. Start it with --checkpoint, or with run.checkpoint.`,
    );
  if (recalled.workspace.plain && !recalled.workspace.revealed().daemonJob?.orders?.project)
    throw new InputError("Under plain pulumi, a run can move only if its file has run.on_lost_host: recover.");
  const { state, turn } = statusOf(stack, run, await lookAt(sites, "report"));
  if (turn?.state === "waiting") throw new UserError(`${title} has yet to start. Stop it, and start it elsewhere.`);
  if (state !== "running" && state !== "queued") throw new UserError(`${title} cannot move, as its state is ${state}.`);
  const waiters = stacksWaitingFor(run.id);
  if (waiters.length > 0)
    throw new UserError(
      `${title} cannot move while runs wait for it on its host, since they would never start. Stop those first. They are in the stacks ${listed(waiters)}.`,
    );
  await logInAtTerminal(
    hosts.flatMap(({ name, login }) => (name.startsWith("@") ? [] : siteOf(stack, name, login, "~"))),
  );

  let told = linesOfLog(workFolder(stack)).length;
  if (readRunState(stack).launched?.move) throw new UserError(`${title} is moving already.`);
  await advance(stack, { kind: "move asked", run, to });
  for (let failure: string | undefined; ;) {
    await sleep(200);
    const { launched, operation } = readRunState(stack);
    const lines = linesOfLog(workFolder(stack));
    lines.slice(told).forEach(tell);
    told = lines.length;
    failure ??= launched?.move?.failure;
    if (launched?.run.id !== run.id || "how" in launched.phase)
      throw new UserError(`${title} has ended, and has not moved. See ${commandFor("status")}.`);
    // The old place is given up after the ranks have started in the new one.
    if (launched.move ?? (operation === "recover" || operation === "end VMs"))
      await reviveDaemon(recalled.workspace, recalled.memory);
    else if (failure !== undefined || launched.run.recoveries === run.recoveries)
      throw new UserError(`${title} has not moved, and goes on where it was.`);
    else {
      const left = [...recalled.workspace.recall().machines.keys()].filter((name) => !kept.includes(name));
      if (left.length === 0) return launched.run;
      throw new UserError(
        `${title} has moved, but ${left.join(", ")} could not be ended, and is billed. The daemon tries again, and ${commandFor("status")} tells how that goes.`,
      );
    }
  }
}
