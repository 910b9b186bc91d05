// Which project and which runs a command is about.
import * as fs from "node:fs";
import { daemonPid } from "../../run/hosts/advance";
import { standingOfRun } from "../../run/hosts/standing";
import { History, type RunEntry } from "../../store/history/history";
import { runNamed, runsMatching } from "../../store/history/naming";
import { projectOf } from "../../store/project/owner";
import { runFolder } from "../../store/results/results";
import { chooseStack, setting, stackNames, storedOwner } from "../../store/stack-config";
import { Workspace } from "../pulumi/workspace";
import type { StackOptions } from "../stack/file-choice";
import { reviveDaemon } from "../stack/revive";
import { resultsOfStack } from "../stack/target";

/** With the results of its stacks that are older than the history. */
async function completed(history: History): Promise<History> {
  for (const stack of stacksOfProject(history).filter((each) => !history.hasStack(each) && !setting(each, "via"))) {
    const workspace = await Workspace.open(stack);
    const results = resultsOfStack({
      file: setting(stack, "file") ?? "",
      stack,
      workspace,
      memory: workspace.recall(),
    });
    if (fs.existsSync(runFolder(results, ""))) history.expectResults(results, { stack });
  }
  return history;
}

export function stacksOfProject(history: History): string[] {
  return stackNames().filter((stack) => history.isOf(storedOwner(stack)));
}

export function historyIn(folder: string): Promise<History> {
  return completed(History.of({ folder }));
}

/** That of the stack or the file, if one is named, and otherwise of where the command is typed. */
export function historyFor(file: string | undefined, { stack }: StackOptions): Promise<History> {
  const owner = stack === undefined ? undefined : storedOwner(chooseStack("", stack));
  if (owner) return historyIn(owner.folder);
  return file === undefined ? completed(History.around(process.cwd())) : historyIn(projectOf(file));
}

/** The id, for an option that may name a run in any way. One that the history does not know is left for its stack to find. */
export function idIn(history: History, typed: string): string {
  const runs = history.runs();
  return runsMatching(runs, typed).length === 0 && /^[\da-f]{4,}$/.test(typed) ? typed : runNamed(runs, typed).id;
}

/** Starts the daemons of those that need one, as after a reboot. */
export async function reviveFor(runs: readonly RunEntry[]): Promise<void> {
  for (const entry of runs) {
    const standing = standingOfRun(entry);
    if (!("stack" in standing) || daemonPid(standing.stack) || entry.cluster !== undefined) continue;
    const workspace = await Workspace.open(standing.stack.name);
    await reviveDaemon(workspace, workspace.recall());
  }
}
