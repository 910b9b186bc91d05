import { messageOf } from "../../config/user-error";
import { say } from "../../host/narration";
import { daemonPid, isBeingChanged } from "../../run/hosts/advance";
import { startDaemon } from "../../run/launch/daemon-process";
import { daemonHasWork, runToFollow } from "../../run/lifecycle/queries";
import { StackRecord } from "../../store/record";
import { readRunState } from "../../store/state-file";
import { hasKit } from "../../store/work-folder";
import { Workspace } from "../pulumi/workspace";

/** Starts the stack's daemon if it has something to do and is not running, as after a reboot. */
export async function reviveDaemon(workspace: Workspace, memory: StackRecord): Promise<void> {
  const stack = memory.ledger?.stack;
  if (!stack || !hasKit(stack)) return;
  const state = readRunState(stack);
  if (!(memory.step("listener") ?? daemonHasWork(state)) || daemonPid(stack)) return;
  // An operation that has ended the run starts the next daemon itself.
  if ((workspace.isBusy(stack.name) || isBeingChanged(stack)) && !runToFollow(state) && !state.operation) return;
  await startDaemonOf(workspace, memory).catch((error: unknown) =>
    say(`The daemon of stack ${stack.name} is not running, and could not be started: ${messageOf(error)}`),
  );
}

/** Its orders come from the state. */
export async function startDaemonOf(workspace: Workspace, memory: StackRecord): Promise<void> {
  const hasSecrets = memory.step("listener") ?? memory.step("daemon");
  const job = (hasSecrets ? workspace.revealed(memory.ledger?.stack.name) : memory).daemonJob;
  if (job) await startDaemon({ ...job, isRevived: true }, { unlessRunning: true });
}
