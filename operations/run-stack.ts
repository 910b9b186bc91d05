import { existsSync } from "node:fs";
import * as path from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { isDeepStrictEqual } from "node:util";
import { InputError } from "../config/problems";
import { UserError } from "../config/user-error";
import { say } from "../host/narration";
import { ownerIn } from "../store/project/owner";
import { lastReservation, reserve } from "../store/reservation";
import { listRuns } from "../store/results/kept-runs";
import { resultsOf } from "../store/results/results";
import { chooseStack, isAsSaved, namesFor, runFileAt, runStacksOf, setting, stackNames } from "../store/stack-config";
import { Workspace } from "./pulumi/workspace";
import { occupancyOf, type Occupancy } from "./stack/busy";
import { assertMayUse } from "./stack/ownership";
import { controllerOf, remoteOf } from "./via/choice";
import { Remote } from "./via/remote";

// Chooses the stack for a `muster run`, so that it ends no run unasked.

export const SAVED = "cluster.yaml";

export interface StackChoice {
  readonly stack?: string;
  readonly via?: string;
  readonly replace?: boolean;
  readonly resume?: string | true;
}

/** A stack that has other hosts would have to leave those first, with all that it has installed there. */
interface Fitting {
  readonly hosts?: readonly string[];
  /** One that is up on other hosts is passed over. */
  readonly isStrict?: boolean;
  /** Their runs' outputs are about to be taken on their hosts. */
  readonly spared?: readonly string[];
}

export interface RunStack {
  readonly stack: string;
  /** Where the file that stands for the options goes. */
  readonly own: string;
  readonly remote?: Remote;
  /** The run that the stack has had so far. */
  readonly before?: string;
}

/** The stack that the options name, or imply. */
export function namedStack(folder: string, options: StackChoice): string | undefined {
  if (options.stack !== undefined) return chooseStack("", options.stack);
  if (!(options.replace ?? options.resume)) return undefined;
  const [last] = runStacksOf(folder).filter(
    ({ stack, lastUp, isNamed }) => lastUp && !isNamed && !fileOfUser(stack, folder),
  );
  return stackWith(options.resume, folder) ?? last?.stack;
}

/** The result is reserved for this process. */
export async function stackForRun(folder: string, options: StackChoice, fitting: Fitting = {}): Promise<RunStack> {
  const stack = namedStack(folder, options);
  if (stack === undefined) return besideOthers(folder, options, fitting);

  assertMayUse(stack, ownerIn(folder));
  const remote = await remoteOf(stack, options.via, true, folder);
  const taken = await take(stack, remote, options.replace, ({ isUp }) => {
    const file = isUp && fileOfUser(stack, folder);
    if (file) throw upFromFile(stack, file);
    return undefined;
  });
  if (taken.busy && options.stack === undefined && options.resume)
    throw new InputError(
      `The checkpoint is in stack ${stack}, which is busy: ${taken.busy}. Wait for that with muster wait --stack ${stack}, or pass --replace to end it.`,
    );
  if (taken.busy)
    throw new InputError(
      `Stack ${stack} is busy: ${taken.busy}. Pass --replace to end that run and take its place, or leave out --stack to run beside it.`,
    );
  const isUnnamed = runStacksOf(folder).some((each) => each.stack === stack && !each.isNamed);
  return { stack, own: runFileAt(folder, isUnnamed ? unnamed(stack) : stack), remote, before: taken.run };
}

/** A run resumes in the stack that has its checkpoint. */
function stackWith(run: StackChoice["resume"], folder: string): string | undefined {
  if (typeof run !== "string") return undefined;
  return runStacksOf(folder).find(({ stack }) => listRuns(resultsOf(stack)).some(({ id }) => id.startsWith(run)))
    ?.stack;
}

const unnamed = (stack: string): string => `+${stack}`;

/** Those that the user has named are left to the user. */
async function besideOthers(
  folder: string,
  { via }: StackChoice,
  { hosts, isStrict, spared }: Fitting,
): Promise<RunStack> {
  const pool = runStacksOf(folder).flatMap(({ stack, isNamed }) => (isNamed ? [] : stack));
  const host = controllerOf(pool[0], via);
  const workspace = await Workspace.open("");
  const fits = (stack: string): boolean => {
    const has = workspace.recall(stack).sites.map(({ name }) => name);
    return !hosts || (has.length === 0 ? isStrict === true : isDeepStrictEqual(has.sort(), hosts.toSorted()));
  };
  const [own, fresh] = candidates(
    folder,
    pool.filter((stack) => !spared?.includes(stack)),
  );
  const fitting = own.filter(fits);
  for (const stack of [...fitting, ...own.filter((each) => !isStrict && !fitting.includes(each)), ...fresh]) {
    const remembered = pool.includes(stack) ? setting(stack, "via") : host;
    const there = remembered === undefined ? undefined : new Remote(remembered, stack, folder);
    const taken = await take(
      stack,
      there,
      false,
      ({ isUp }) => {
        const file = isUp && fileOfUser(stack, folder);
        if (file && pool.length === 1) throw upFromFile(stack, file);
        if (file) return `it is up from ${file}`;
        return isUp && remembered !== host ? `its controller is ${remembered ?? "this machine"}` : undefined;
      },
      true,
    ).catch((error: unknown): Partial<Occupancy> | undefined => {
      // The controller has given the name to another machine.
      if (there && error instanceof InputError && !pool.includes(stack)) return undefined;
      if (!there || !(error instanceof UserError) || error instanceof InputError || remembered === host) throw error;
      return { busy: `its controller ${there.host} does not answer` };
    });
    if (!taken || taken.busy) continue;
    const remote = await remoteOf(stack, host ?? "localhost", pool.includes(stack), folder);
    return { stack, own: runFileAt(folder, unnamed(stack)), remote, before: taken.run };
  }
  throw new UserError("No name is left for a stack of this folder. Choose one with --stack.");
}

const MOST_STACKS = 1000;

/** The folder's own stacks, and then names that no stack has. */
function candidates(folder: string, pool: readonly string[]): [own: string[], fresh: string[]] {
  const own = pool.toSorted((a, b) => a.localeCompare(b, "en", { numeric: true }));
  const known = new Set(stackNames());
  const names = namesFor(runFileAt(folder));
  const first = names.find((name) => own.includes(name) || !known.has(name)) ?? names[2];
  const fresh = Array.from({ length: MOST_STACKS }, (_, index) => (index === 0 ? first : `${first}-${index + 1}`));
  return [own, fresh.filter((name) => !known.has(name))];
}

/** Reserves the stack, unless the result says why it is `busy`. `objection` may give a further reason. */
async function take(
  stack: string,
  remote: Remote | undefined,
  replaces: boolean | undefined,
  objection: (seen: Occupancy) => string | undefined,
  isPooled = false,
): Promise<Occupancy> {
  for (let waits = 0; ; waits++) {
    const last = lastReservation(stack);
    if (!replaces && isPooled && last?.holder !== undefined) return { isUp: true, busy: "another command has it" };
    const seen = await (remote ? remote.standing(!replaces) : occupancyOf(await Workspace.open(stack), !replaces));
    const isStarting = last?.holder !== undefined && last.before === seen.run;
    if (replaces && isStarting) {
      if (waits === 0) say(`Waiting for the command that is starting a run in stack ${stack}.`);
      await sleep(500);
      continue;
    }
    const held = isStarting ? "another command is starting a run in it" : "another command is following its run";
    const busy = isStarting ? held : (seen.busy ?? (last?.holder === undefined || replaces ? objection(seen) : held));
    if (busy !== undefined || reserve(stack, last, seen.run)) return { ...seen, busy };
  }
}

/** The stack's file, if the user has written or edited that. A run would remove whatever else it has brought up. */
function fileOfUser(stack: string, folder: string): string | undefined {
  const file = setting(stack, "file");
  if (file === undefined || file === setting(stack, "runFile")) return undefined;
  return isAsSaved(stack, existsSync(file) ? file : path.join(folder, SAVED)) ? undefined : file;
}

function upFromFile(stack: string, file: string): InputError {
  return new InputError(
    `Stack ${stack} is up from ${file}, and this run would take its place. Give this run a stack of its own with --stack NAME, or first run: muster down --stack ${stack}`,
  );
}

/** Which stack a run gets is chance, unless it has asked for one. */
export function emptiesOutput({ stack, resume }: StackChoice): boolean {
  return stack === undefined && resume === undefined;
}
