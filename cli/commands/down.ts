import * as path from "node:path";
import { commandFor } from "../../config/advice";
import { InputError } from "../../config/problems";
import { EXIT } from "../../config/user-error";
import { takeDown, type DownResult } from "../../operations/down";
import type { Proposal } from "../../operations/pulumi/confirmation";
import { forgetBrought } from "../../operations/stack/brought";
import { reviveDaemon } from "../../operations/stack/revive";
import { recallStack, type Recalled, type StackOptions } from "../../operations/stack/target";
import { isDaemonsOperation } from "../../run/hosts/advance";
import { onlookerAt } from "../terminal/display";
import { onInterrupt } from "../terminal/interrupt";
import { assertCanConfirm, isConfirmed } from "../terminal/question";
import { summaryOfDown } from "../terminal/summary";
import { conclude } from "./conclude";

interface DownOptions extends StackOptions {
  readonly yes?: boolean;
  readonly verbose?: boolean;
  readonly forget?: string;
}

export async function down(file: string, options: DownOptions): Promise<number> {
  const recalled = await recallStack(file, options, true);
  const { workspace, memory, hint, stack } = recalled;
  if (workspace.plain)
    throw new InputError(
      `Stack ${stack} belongs to the Pulumi project in ${workspace.plain.folder}. To destroy it, with anything else that it has, run this there: pulumi destroy --stack ${workspace.plain.stack}`,
    );
  if (hint && options.stack === undefined) throw new InputError(`Stack ${stack} is not up. ${hint}`);
  if (!workspace.exists()) {
    console.log(`There is no stack ${stack}, so there is nothing to take down. ${hint ?? ""}`.trim());
    if (!hint) forgetBrought(file);
    return hint ? EXIT.badInput : EXIT.done;
  }
  if (!options.yes) assertCanConfirm();

  const interrupt = onInterrupt();
  const confirm = ({ review, discards = [] }: Proposal, results: string): Promise<boolean> => {
    console.log([summaryOfDown(stack, review, memory.run && results), ...discards].join("\n"));
    return isConfirmed("Go ahead?", interrupt);
  };
  const user = { ...onlookerAt(interrupt, options.verbose), confirm: options.yes ? undefined : confirm };
  const result = await takeDown(recalled, options.forget?.split(","), user);
  const status = "results" in result ? report(recalled, result, interrupt) : conclude(workspace, result);
  if (status === EXIT.done) forgetBrought(file);
  else await reviveDaemon(workspace, workspace.recall());
  return status;
}

function report({ workspace, memory, stack }: Recalled, result: DownResult, interrupt: AbortSignal): number {
  const { failure, results, lateDiscards, unsaved, notes } = result;
  if (lateDiscards.length > 0) console.error(["By the time the ranks had stopped:", ...lateDiscards].join("\n"));
  if (memory.run) console.log(`The last run's results are in ${path.join(results, memory.run.id)}`);
  if (failure === undefined && !isDaemonsOperation())
    console.log(`Stack ${stack} is down. To forget it as well: muster rm ${stack}`);
  for (const line of new Set([...unsaved, ...notes])) console.error(line);
  if (interrupt.aborted && failure !== undefined)
    console.error(`Interrupted. ${commandFor("down")} goes on from here.`);
  return conclude(workspace, { failure: failure ?? (unsaved.length > 0 ? "" : undefined) });
}
