import { messageOf } from "../config/user-error";
import { hasDuty, runToFollow } from "../controller/daemon/duties";
import { isHeld } from "../controller/daemon/errand";
import { isOnErrand, readNote } from "../controller/daemon/notes";
import { daemonPid, startDaemon } from "../controller/daemon/start";
import { isListening } from "../controller/join/server/operator";
import type { StackRecord } from "../controller/state/record";
import { hasKit } from "../controller/state/work-folder";
import type { Workspace } from "./pulumi/workspace";

/** Starts the stack's daemon if it has something to do and is not running, as after a reboot. Its orders come from the state. */
export async function reviveDaemon(workspace: Workspace, memory: StackRecord): Promise<void> {
  const stack = memory.ledger?.stack;
  if (!stack || isOnErrand() || !hasKit(stack)) return;
  const listens = memory.step("listener") !== undefined;
  if (!(listens || hasDuty(stack)) || daemonPid(stack)) return;
  // An operation that has ended the run starts the next daemon itself.
  if ((workspace.isBusy(stack.name) || isHeld(stack)) && !runToFollow(stack) && !readNote(stack, "errand")) return;
  // An earlier release has a process for that alone.
  const isHeard = listens && (await isListening(stack));
  if (isHeard && !hasDuty(stack)) return;
  try {
    const { orders, listen } =
      (listens || memory.step("daemon") ? workspace.revealed(stack.name) : memory).daemonJob ?? {};
    await startDaemon(
      { stack, orders, listen: isHeard ? undefined : listen, isRevived: true },
      { unlessRunning: true },
    );
  } catch (error) {
    console.error(`The daemon of stack ${stack.name} is not running, and could not be started: ${messageOf(error)}`);
  }
}
