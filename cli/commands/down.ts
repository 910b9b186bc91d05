import * as path from "node:path";
import pLimit from "p-limit";
import { commandFor } from "../../config/advice";
import { InputError } from "../../config/problems";
import { EXIT } from "../../config/user-error";
import { inParallel } from "../../host/call";
import { runProgram } from "../../host/program";
import { takeDown, type DownResult } from "../../operations/down";
import { historyFor, stacksOfProject } from "../../operations/history/project";
import { stopEach } from "../../operations/history/stop";
import type { Proposal } from "../../operations/pulumi/confirmation";
import { Workspace } from "../../operations/pulumi/workspace";
import { forgetBrought } from "../../operations/stack/brought";
import { reviveDaemon } from "../../operations/stack/revive";
import { recallOwn, recallStack, type Recalled, type StackOptions } from "../../operations/stack/target";
import { Teardown } from "../../operations/stack/teardown";
import { listed } from "../../plan/host-list";
import { isDaemonsOperation } from "../../run/hosts/advance";
import { isOpen, standingOfRun } from "../../run/hosts/standing";
import { titleOf } from "../../store/history/naming";
import { setting } from "../../store/stack-config";
import { onlookerAt } from "../terminal/display";
import { onInterrupt } from "../terminal/interrupt";
import { assertCanConfirm, isConfirmed } from "../terminal/question";
import { summaryOfDown } from "../terminal/summary";
import { conclude } from "./conclude";

export interface DownOptions extends StackOptions {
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

const DOWN_AT_ONCE = 4;

/** Each goes down as it would by itself, on whichever machine is its controller. The result is the exit status. */
export async function downAll({ yes, forget }: DownOptions): Promise<number> {
  const history = await historyFor(undefined, {});
  const workspace = await Workspace.open("");
  const isUp = (stack: string): boolean =>
    (setting(stack, "via") ? setting(stack, "lastUp") : workspace.recall(stack).ledger) !== undefined;
  const going = history.runs().filter((entry) => isOpen(standingOfRun(entry)));
  const asked = stacksOfProject(history).filter(isUp);
  if (asked.length + going.length === 0) {
    console.log(`No stack of ${history.project} is up.`);
    return EXIT.done;
  }
  if (!yes) {
    assertCanConfirm();
    const ends = going.length > 0 ? ` That ends run ${listed(going.map(titleOf))}.` : "";
    const discards = await inParallel(
      asked.filter((stack) => !setting(stack, "via")),
      async (stack) => new Teardown(await recallOwn(setting(stack, "file") ?? "", { stack }, true)).discards(),
    );
    console.log(
      [`Taking down ${asked.join(", ")}.${ends} The results are copied home first.`, ...discards.flat()].join("\n"),
    );
    if (!(await isConfirmed("Go ahead?"))) return EXIT.failed;
  }
  // A grid would start its next point in a stack that has just gone down.
  await stopEach(
    history,
    going.filter(({ batch }) => batch !== undefined),
  );
  const limit = pLimit(DOWN_AT_ONCE);
  const words = ["down", "--yes", ...(forget === undefined ? [] : [`--forget=${forget}`])];
  const downOne = async (stack: string): Promise<number> => {
    const { status, stdout, stderr } = await runProgram(process.execPath, [
      ...process.execArgv,
      String(process.argv[1]),
      ...words,
      `--stack=${stack}`,
    ]);
    const news = stderr.split("\n").filter((line) => status !== 0 || /[.:]/.test(line));
    console.log([status === 0 ? `Stack ${stack} is down.` : stdout.trim(), ...news].filter(Boolean).join("\n"));
    return status;
  };
  const statuses = await Promise.all(
    stacksOfProject(history)
      .filter(isUp)
      .map((stack) => limit(downOne, stack)),
  );
  return statuses.find((status) => status !== 0) ?? EXIT.done;
}
