import * as path from "node:path";
import { createInterface } from "node:readline/promises";
import { InputError } from "../../config/problems";
import { isOnErrand, writeNote } from "../../controller/daemon/notes";
import { EXIT } from "../exit";
import { Farewell } from "../farewell";
import { forgetWhatIsGone, outcome } from "../pulumi/billing";
import { configure, markLatest } from "../pulumi/stacks";
import { reviveDaemon } from "../revive";
import { assertCanConfirm, recallStack, type Recalled, type StackOptions } from "../target";
import { forgetBrought } from "../via/brought";

interface DownOptions extends StackOptions {
  readonly yes?: boolean;
  readonly forget?: string;
}

async function isConfirmed(warnings: readonly string[]): Promise<boolean> {
  const terminal = createInterface({ input: process.stdin, output: process.stdout });
  const closed = new Promise<string>((resolve) => terminal.once("close", () => resolve("")));
  for (const line of warnings) console.log(line);
  const answer = await Promise.race([terminal.question("Do you want to perform this destroy? [y/N] "), closed]).catch(
    () => "",
  );
  terminal.close();
  const isYes = /^y(es)?$/i.test(answer.trim());
  if (!isYes) console.error("confirmation declined, so nothing was changed");
  return isYes;
}

/** Works from the state alone, so the file may be broken or gone. */
export async function down(file: string, options: DownOptions): Promise<number> {
  const recalled = await recallStack(file, options, true);
  const { workspace, memory } = recalled;
  // The daemon may have got further with an operation of its own.
  const now = (): Recalled => (memory.step("daemon") ? { ...recalled, memory: workspace.recall() } : recalled);
  const status = await workspace.aheadOfDaemon(() => takeDown(now(), options), memory.ledger?.stack);
  if (status === EXIT.done) forgetBrought(file);
  else await reviveDaemon(workspace, workspace.recall());
  return status;
}

async function takeDown(recalled: Recalled, options: DownOptions): Promise<number> {
  const { workspace, memory, hint } = recalled;
  if (hint && options.stack === undefined) throw new InputError(`Stack ${workspace.stack} is not up. ${hint}`);
  if (!workspace.exists()) {
    console.log(`There is no stack ${workspace.stack}, so there is nothing to take down. ${hint ?? ""}`.trim());
    return hint ? EXIT.badInput : EXIT.done;
  }
  if (!options.yes) assertCanConfirm();
  configure(workspace.stack, {});
  const clouds = workspace.clouds();
  workspace.installPlugins(clouds);
  const farewell = new Farewell(recalled, options.forget?.split(","));
  farewell.assertTools();
  const discards = await farewell.discards();
  if (options.yes) for (const line of discards) console.error(line);
  else if (!(await workspace.operate(["destroy", "--preview-only"])) || !(await isConfirmed(discards)))
    return outcome(workspace, false);

  // Or it would go on with an on_end that the user has taken over.
  if (memory.ledger && !isOnErrand()) writeNote(memory.ledger.stack, "leaving");
  const unsaved = await farewell.prepare();
  const [succeeded, late] = await farewell.during(async (wishes) => {
    const env = { ...wishes, ...(options.forget ? { MUSTER_FORGET: options.forget } : {}) };
    // One cloud's refusal must not spare the other's VMs.
    const onward = clouds.length > 0 ? ["--continue-on-error"] : [];
    const destroy = (): Promise<boolean> => workspace.operate(["destroy", "--yes", "--skip-preview", ...onward], env);
    if (await destroy()) return true;
    return clouds.length > 0 && !workspace.isInterrupted && (await forgetWhatIsGone(workspace)) && destroy();
  });
  if (succeeded) markLatest(workspace.stack, false);
  if (late.length > 0) console.error(["By the time the ranks had stopped:", ...late].join("\n"));
  if (memory.run) console.log(`The last run's results are in ${path.join(farewell.results, memory.run.id)}`);
  if (succeeded && !isOnErrand())
    console.log(`To forget the stack as well, use this in place of Pulumi's command: muster rm ${workspace.stack}`);
  for (const line of new Set([...unsaved, ...farewell.notes()])) console.error(line);
  return outcome(workspace, succeeded && unsaved.length === 0);
}
