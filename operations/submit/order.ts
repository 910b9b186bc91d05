// What one `muster run` asks for, checked before any host is asked.
import { InputError } from "../../config/problems";
import { UserError } from "../../config/user-error";
import { ownIdentity } from "../../host/process-identity";
import { words } from "../../host/shell";
import { newRunId } from "../../plan/names";
import { describeStanding, isOpen, standingOfRun } from "../../run/hosts/standing";
import { withForebears } from "../../run/reconcile/inputs";
import { History, type RunEntry } from "../../store/history/history";
import { assertName, runNamed, titleOf } from "../../store/history/naming";
import { chooseStack, runStacksOf } from "../../store/stack-config";
import { historyIn, idIn } from "../history/project";
import { hostsOfShell, runFileOf, type RunFileOptions } from "../run-file";
import { namedStack, type StackChoice } from "../run-stack";
import { controllerOf } from "../via/choice";
import { atPoint, axesOf, type GridPoint } from "../../plan/grid";
import { shapeOfRun } from "./slurm";
import { assertUnpublished, variablesIn, type VariableOptions } from "./variables";

export interface RunFlags extends RunFileOptions, StackChoice, VariableOptions {
  readonly name?: string;
  readonly grid?: readonly string[];
  readonly save?: boolean;
  readonly detach?: boolean;
  readonly queue?: boolean;
  readonly resume?: string | true;
}

/** It holds secrets, so it is never stored. */
export interface RunOrder {
  readonly folder: string;
  readonly command: readonly string[];
  readonly options: RunFlags;
  /** Of `-e` and `--env-file`. */
  readonly values: Readonly<Record<string, string>>;
  /** The runs that it starts from. */
  readonly needs: readonly RunEntry[];
}

const FLAGS = {
  detach: "-d",
  interactive: "-i",
  grid: "--grid",
  queue: "--queue",
  restarts: "--restarts",
  via: "--via",
  stack: "--stack",
  replace: "--replace",
  resume: "--resume",
  from: "--from",
  gpus: "--gpus",
  devices: "--devices",
  hold: "--hold",
} as const;
type Flag = keyof typeof FLAGS;

const CONFLICTS: readonly (readonly [Flag, readonly Flag[], string])[] = [
  ["gpus", ["devices"], "one counts the GPUs in all, and the other on each host"],
  ["interactive", ["detach", "grid", "queue", "restarts", "via"], "-i gives this terminal to one process, at once"],
  ["grid", ["stack", "replace", "resume"], "each point is a run of its own"],
  ["grid", ["hold"], "each point is a job of its own, whose nodes no later run would take"],
  ["via", ["grid", "from"], "this machine keeps the project's runs, and so has to start those"],
];

function assertNoConflict(options: RunFlags): void {
  const has = (flag: Flag): boolean => options[flag] !== undefined;
  for (const [flag, others, why] of CONFLICTS) {
    const other = has(flag) ? others.find(has) : undefined;
    if (other) throw new InputError(`${FLAGS[flag]} cannot go with ${FLAGS[other]}: ${why}.`);
  }
}

/** `--replace` and a bare `--resume` mean the last run, which must be one run, and the same by the time they act. */
function assertLastIsClear(
  folder: string,
  options: RunFlags,
  runs: readonly RunEntry[],
  needs: readonly RunEntry[],
): void {
  const flag = options.replace ? "--replace" : options.resume === true ? "--resume" : undefined;
  if (!flag) return;
  const awaited = needs.find((entry) => isOpen(standingOfRun(entry)));
  if (awaited)
    throw new InputError(
      `${flag} acts at once, and --from would wait for run ${titleOf(awaited)}. First run: muster wait --run ${awaited.number}`,
    );
  if (options.stack !== undefined || typeof options.resume === "string") return;
  const stack = namedStack(folder, options);
  const meant = runs.findLast((entry) => entry.stack === stack && entry.folder !== undefined);
  const last = runs.at(-1);
  const isUnclear = (entry: RunEntry | undefined): boolean =>
    entry?.batch !== undefined && (entry.grid !== undefined || meant !== last);
  if (!isUnclear(last) && !isUnclear(meant)) return;
  const fix = options.resume
    ? "Give --resume the number of the run that is to go on."
    : "Leave it out, and end what is not wanted with muster stop.";
  throw new InputError(`${flag} has no one run to act on, after a grid or a run that has had to wait. ${fix}`);
}

/** The controller that the run would have, unless that is this machine. */
function controllerFor(folder: string, { stack, via }: RunFlags): string | undefined {
  const pool = runStacksOf(folder).flatMap((each) => (each.isNamed ? [] : each.stack));
  return controllerOf(stack === undefined ? pool[0] : chooseStack("", stack), via);
}

export async function orderOf(
  folder: string,
  command: readonly string[],
  typed: RunFlags,
): Promise<{ order: RunOrder; history: History; axes: Map<string, string[]> }> {
  const hosts = typed.hosts ?? (typed.slurm === undefined ? hostsOfShell() : undefined);
  const isElsewhere = controllerFor(folder, typed) !== undefined;
  const waitsInAll = typed.slurm !== undefined && hosts !== undefined;
  assertNoConflict({ ...typed, via: isElsewhere ? "" : undefined, queue: waitsInAll || typed.queue });
  if (typed.name !== undefined) assertName(typed.name);
  const values = variablesIn(typed);
  assertUnpublished(folder, typed);
  const axes = axesOf(typed.grid ?? [], [...command, ...(typed.env ?? [])]);
  const mixed = typed.env?.find(
    (each) => !/^\w+=\{[\w.-]+\}$/.test(each) && [...axes.keys()].some((name) => each.includes(`{${name}}`)),
  );
  if (typed.save && mixed !== undefined)
    throw new InputError(
      `--save would write the value of ${String(mixed.split("=")[0])} into the file, and it may hold a secret. Give the grid's value a variable of its own.`,
    );
  const given = { ...typed, hosts, isElsewhere, variables: Object.keys(values) };
  runFileOf(folder, command, given);
  const shape = await shapeOfRun(folder, typed);
  if (shape) runFileOf(folder, command, { ...given, shape });

  const history = await historyIn(folder);
  const runs = history.runs();
  const needs = (typed.from ?? []).map((each) => runNamed(runs, each));
  for (const entry of needs) {
    const standing = standingOfRun(entry);
    if (!isOpen(standing) && standing.state !== "succeeded")
      throw new UserError(
        `Nothing was started: --from needs run ${titleOf(entry)}, which ${describeStanding(standing)}.`,
      );
  }
  withForebears(runs, needs);
  assertLastIsClear(folder, typed, runs, needs);
  const from = needs.map(({ number }) => String(number));
  const resume = typeof typed.resume === "string" ? idIn(history, typed.resume) : typed.resume;
  return { order: { folder, command, options: { ...given, shape, from, resume }, values, needs }, history, axes };
}

export function orderAt(order: RunOrder, point: GridPoint = {}): RunOrder {
  const typed = new Set(order.options.env?.flatMap((each) => (each.includes("=") ? each.split("=", 1) : [])));
  const values = Object.entries(order.values).map(
    ([name, value]) => [name, typed.has(name) ? atPoint(value, point) : value] as const,
  );
  return { ...order, command: order.command.map((word) => atPoint(word, point)), values: Object.fromEntries(values) };
}

/** It has yet to be given its number. */
export function entryFor({ command, options, needs }: RunOrder): Omit<RunEntry, "number"> {
  return {
    id: newRunId(),
    name: options.name,
    typed: { command: words(command), epoch: Date.now() / 1000 },
    needs: needs.length > 0 ? needs.map(({ number }) => number) : undefined,
    starter: ownIdentity(),
  };
}
