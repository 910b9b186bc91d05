// `--run RUN`: a command about a run, in whatever stack that is or has been.

import type { Command } from "commander";
import { InputError } from "../config/problems";
import { UserError } from "../config/user-error";
import { listProjectRuns } from "../operations/history/list";
import { historyFor, reviveFor, stacksOfProject } from "../operations/history/project";
import { stopEach } from "../operations/history/stop";
import type { LogOptions } from "../operations/logs";
import type { MoveOptions } from "../operations/move";
import type { EnterOptions } from "../operations/places";
import { broughtFrom } from "../operations/stack/brought";
import { chooseFile, usualFile, type StackOptions } from "../operations/stack/file-choice";
import {
  describeStanding,
  hasStarted,
  isOpen,
  standingAtHome,
  standingOfRun,
  statesOfStack,
} from "../run/hosts/standing";
import { awaitRun } from "../run/launch/await-run";
import { History, type RunEntry } from "../store/history/history";
import { resultsPathOf } from "../store/history/links";
import { batchOf, runNamed, runsMatching, runsNamed, titleOf } from "../store/history/naming";
import { LATEST } from "../store/project/links-folder";
import { projectAround } from "../store/project/owner";
import { runIn } from "../store/results/kept-runs";
import { runFolder } from "../store/results/results";
import { hasRunFile } from "../store/run-json";
import { chooseStack, fileOfFolder, isMarkedAfter, setting } from "../store/stack-config";
import { enter } from "./commands/enter";
import { printKeptLogs } from "./commands/kept-logs";
import { logs } from "./commands/logs";
import { move } from "./commands/move";
import { pullTo, type PullOptions } from "./commands/pull-to";
import { report, reportRuns, type ReportOptions } from "./commands/report";
import { giveUpAfter, pull, stop, waitOnStack } from "./commands/run-control";
import { reportBatch } from "./commands/run-news";
import { runAsJson } from "./commands/runs";
import { status } from "./commands/status";
import { dispatch } from "./dispatch";
import { runsTable } from "./render/runs-table";
import { show } from "./terminal/watch";

type RunOption = StackOptions & { readonly run?: string };

export interface Meant {
  readonly history: History;
  readonly entries: readonly [RunEntry, ...RunEntry[]];
}

/**
 * Undefined where the command is about a stack. With nothing named, it is about what was typed last if that is a grid or
 * has had to wait, since no one stack stands for those.
 */
export async function runsMeant(file: string | undefined, options: RunOption): Promise<Meant | undefined> {
  const { run, stack, cluster } = options;
  if (run === undefined && (file ?? stack ?? cluster) !== undefined) return undefined;
  // The machine at which it was typed has settled which run it is.
  if (broughtFrom !== undefined) return undefined;
  const history = run === undefined ? History.around(process.cwd()) : await historyFor(file, options);
  const runs = history.runs();
  const isOfStack = (entry: RunEntry): boolean => stack === undefined || entry.stack === stack;
  if (run !== undefined && /^[\da-f]{4,}$/.test(run) && !runsMatching(runs, run).some(isOfStack)) {
    if ((file ?? stack) !== undefined || runs.length === 0 || runs.some(({ via }) => via)) return undefined;
  }
  const ofLatest = run === LATEST ? (stack ?? (file && chooseStack(file, undefined))) : undefined;
  const among = ofLatest ? runs.filter((entry) => entry.stack === ofLatest) : runs;
  const [first, ...others] = run === undefined ? typedLast(history, runs) : runsNamed(among, run);
  const stray = run === undefined ? undefined : [first ?? [], others].flat().find((entry) => !isOfStack(entry));
  if (stray) throw new InputError(`Run ${titleOf(stray)} is not of stack ${String(stack)}. Leave out --stack.`);
  if (first) await reviveFor([first, ...others]);
  return first && { history, entries: [first, ...others] };
}

/** None if a stack stands for what was typed last. */
function typedLast(history: History, runs: readonly RunEntry[]): RunEntry[] {
  const last = runs.at(-1);
  if (!last?.typed) return [];
  const { epoch } = last.typed;
  const isHandedOn = (): boolean =>
    standingOfRun(last).state !== "not started" &&
    !isCurrent(last) &&
    runs.some((run) => run.batch !== undefined && run.stack === last.stack && isCurrent(run));
  if (last.batch === undefined && !isHandedOn()) return [];
  return stacksOfProject(history).some((stack) => isMarkedAfter(stack, epoch)) ? [] : batchOf(runs, last);
}

/** Of a grid that was not named, the point that has been started last. */
export function theRunOf({ entries }: Meant, typed: string | undefined): RunEntry {
  if (typed !== undefined && entries.length > 1) return runNamed(entries, typed);
  return entries.findLast(({ folder }) => folder !== undefined) ?? entries[0];
}

/** Does the work for the run's stack, as if `--stack` and its id had been typed. */
export function inStackOf(
  entry: RunEntry,
  verb: Command,
  work: (file: string, options: RunOption) => unknown,
  words?: readonly string[],
): Promise<void> {
  verb.setOptionValue("stack", entry.stack).setOptionValueWithSource("run", entry.id, "cli");
  if (entry.cluster !== undefined) verb.setOptionValue("cluster", entry.cluster);
  const options = verb.opts<RunOption>();
  const file = chooseFile(undefined, options);
  return dispatch(verb, file, () => work(file, options), words);
}

/** Its stack is up, and has had no later run. */
export function isCurrent({ stack, id, via }: RunEntry): boolean {
  if (via !== undefined) return stack !== undefined && setting(stack, "via") === via;
  return (
    stack !== undefined &&
    statesOfStack(stack).some(({ state }) => (state.ticket?.run ?? state.launched?.run.id) === id)
  );
}

/** Its hosts may still hold it. */
export function hasStackUp(entry: RunEntry): boolean {
  return (
    isCurrent(entry) ||
    (entry.stack !== undefined &&
      entry.folder !== undefined &&
      statesOfStack(entry.stack).some(
        ({ state }) => state.launched && runFolder(state.launched.results, entry.id) === entry.folder,
      ))
  );
}

export async function logsOfRun(meant: Meant, options: LogOptions, verb: Command): Promise<void> {
  const { history } = meant;
  let entry = theRunOf(meant, options.run);
  if (options.follow) ({ entry } = await awaitRun(history, entry.number, ({ state }) => state === "running"));
  if (isCurrent(entry) && standingOfRun(entry).state !== "queued") return inStackOf(entry, verb, logs);
  if (entry.folder && hasRunFile(entry.folder)) return printKeptLogs(runIn(entry.folder), options);
  throw new UserError(`Run ${titleOf(entry)} has no logs. It ${describeStanding(standingOfRun(entry))}.`);
}

export async function statusOfRun(
  { history, entries }: Meant,
  options: RunOption & { json?: boolean; watch?: boolean },
  verb: Command,
): Promise<void> {
  if (entries.length === 1 && isCurrent(entries[0])) return inStackOf(entries[0], verb, status);
  const numbers = new Set(entries.map(({ number }) => number));
  return show(options, async () => {
    const runs = await listProjectRuns(
      history,
      history.runs().filter(({ number }) => numbers.has(number)),
    );
    const asJson = runs.map((run) => runAsJson(run));
    const shown = entries.length === 1 ? asJson[0] : asJson;
    const unstarted = runs.find(({ why }) => why !== undefined)?.entry;
    const why = unstarted ? `\n\nRun ${titleOf(unstarted)} ${describeStanding(standingOfRun(unstarted))}.` : "";
    return { json: shown, text: runsTable(runs, true) + why, essence: runs.map(({ state }) => state).join() };
  });
}

export async function stopRunsMeant({ history, entries }: Meant, _options: RunOption, verb: Command): Promise<void> {
  for (const entry of entries.filter((each) => each.via !== undefined && isCurrent(each)))
    await inStackOf(entry, verb, stop);
  const own = entries.filter(({ via }) => via === undefined);
  const going = own.filter((entry) => isOpen(standingOfRun(entry)));
  const starting = going.find((entry) => standingOfRun(entry).state === "starting");
  if (starting) console.error(`Run ${titleOf(starting)} is being set up, and is stopped as soon as that is done.`);
  const failures = await stopEach(history, going);
  if (failures.length > 0) throw new UserError(failures.join("\n"));
  const told = new Set((going.length > 0 ? going : own).map(({ number }) => number));
  for (const entry of history.runs().filter(({ number }) => told.has(number)))
    console.log(`Run ${titleOf(entry)} ${describeStanding(standingAtHome(entry))}.`);
}

export async function waitForRuns(
  { history, entries }: Meant,
  options: RunOption & { timeout?: number },
  verb: Command,
): Promise<void> {
  if (entries[0].via !== undefined && isCurrent(entries[0])) return inStackOf(entries[0], verb, waitOnStack);
  giveUpAfter(options.timeout);
  for (const { number } of entries) await awaitRun(history, number);
  process.exitCode = await reportBatch(history, entries);
}

export async function pullRun(
  meant: Meant,
  paths: readonly string[],
  options: PullOptions,
  verb: Command,
): Promise<void> {
  const entry = theRunOf(meant, options.run);
  const standing = standingOfRun(entry);
  if (entry.via === undefined && !hasStarted(entry))
    throw new UserError(`Run ${titleOf(entry)} has no outputs. It ${describeStanding(standing)}.`);
  if (hasStackUp(entry)) await inStackOf(entry, verb, (file, now) => pull(file, paths, now), ["--", ...paths]);
  else if (options.to === undefined)
    console.log(`The results of run ${titleOf(entry)} are in ${resultsPathOf(meant.history, entry)}`);
  if (options.to !== undefined && !process.exitCode)
    process.exitCode = await pullTo(meant.history.entry(entry.number), options.to, paths, options.yes);
}

export function moveRunMeant(meant: Meant, options: MoveOptions, verb: Command): Promise<void> {
  if (meant.entries.length > 1) throw new InputError("That is several runs. Name the one that is to move with --run.");
  const [entry] = meant.entries;
  if (isCurrent(entry)) return inStackOf(entry, verb, (file, now) => move(file, { ...options, ...now }));
  throw new UserError(`Run ${titleOf(entry)} cannot move. It ${describeStanding(standingOfRun(entry))}.`);
}

export function execInRun(
  meant: Meant,
  command: readonly string[],
  options: EnterOptions & RunOption,
  verb: Command,
): Promise<void> {
  const entry = theRunOf(meant, options.run);
  if (isCurrent(entry)) return inStackOf(entry, verb, (file, now) => enter(file, command, now), ["--", ...command]);
  const over = entry.folder === undefined ? "" : ", and its stack is down or has had another run since";
  throw new UserError(
    `Run ${titleOf(entry)} has no folder to enter. It ${describeStanding(standingOfRun(entry))}${over}.`,
  );
}

/** For `muster runs`. Undefined where it is about one stack, as it is if another machine has the folder's runs. */
export async function projectMeant(file: string | undefined, options: StackOptions): Promise<History | undefined> {
  if ((file ?? options.stack ?? options.cluster) !== undefined) return undefined;
  const history = await historyFor(undefined, {});
  const last = history.runs().at(-1);
  const usual = usualFile();
  if (last) return last.via !== undefined && isCurrent(last) ? undefined : history;
  // Those of plain `pulumi` may be older than the history.
  return (usual ?? projectAround(process.cwd()) ?? fileOfFolder(process.cwd(), usual)) === undefined
    ? history
    : undefined;
}

/** One run has the page of its stack for as long as it is that stack's. */
export async function reportOn(
  file: string | undefined,
  named: readonly string[],
  options: ReportOptions,
  verb: Command,
): Promise<void> {
  const meant: (Meant | undefined)[] = [];
  for (const run of named.length > 0 ? named : [undefined]) meant.push(await runsMeant(file, { ...options, run }));
  const [first] = meant;
  if (!first && named.length <= 1) {
    const chosen = chooseFile(file, options);
    if (named[0] !== undefined) verb.setOptionValueWithSource("run", named[0], "cli");
    return dispatch(verb, chosen, () => report(chosen, options));
  }
  const lacking = meant.indexOf(undefined);
  if (!first || lacking >= 0)
    throw new InputError(`This project has no run ${JSON.stringify(named[lacking])}. muster runs lists them.`);
  const entries = [
    ...new Map(meant.flatMap((each) => each?.entries ?? []).map((entry) => [entry.number, entry])).values(),
  ];
  const [only] = first.entries;
  return entries.length === 1 && isCurrent(only)
    ? inStackOf(only, verb, report)
    : reportRuns(first.history, entries, options);
}
