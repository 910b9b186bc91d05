import { existsSync } from "node:fs";
import { dirname } from "node:path";
import { without } from "../../config/document";
import { loadDocument, loadFile } from "../../config/load";
import type { ClusterModel } from "../../config/model";
import { readMerged } from "../../config/overlay";
import { InputError } from "../../config/problems";
import { UserError } from "../../config/user-error";
import type { Values } from "../../config/variables";
import { logInAtTerminal } from "../../host/connections";
import { wantsPerson } from "../../host/logins";
import type { Site } from "../../host/site";
import { atPlace } from "../../plan/places";
import { planCluster, type Plan } from "../../plan/plan";
import { modelFrom, reopened } from "../../run/publish/given";
import { loadPoint, readSnapshot } from "../../run/publish/sweep-snapshot";
import { rentedSite } from "../../sources/cloud/sites";
import type { Given } from "../../store/jobs";
import { ownerIn, projectAround } from "../../store/project/owner";
import type { StackRecord } from "../../store/record";
import { listRuns } from "../../store/results/kept-runs";
import { resultsOf } from "../../store/results/results";
import { resultsNameOf } from "../../store/results/results-name";
import type { Ledger } from "../../store/schema";
import { chooseStack, configuredVariables, setting, stacksNear, stacksOfFolder } from "../../store/stack-config";
import { readRunState } from "../../store/state-file";
import { Workspace } from "../pulumi/workspace";
import { adviseOnPlain } from "./audience";
import { broughtValues } from "./brought";
import { NO_FILE, noFileHere, usualFile, type StackOptions } from "./file-choice";
import { resultsOwnerOf } from "./ownership";
import { plainStackOf } from "./plain-stacks";
import { reviveDaemon } from "./revive";

// What is known of the stack that a command is about.

export type { StackOptions };

/** Names the other stacks that someone who gave this file may have meant. */
export function otherStacks(file: string, workspace: Workspace): string | undefined {
  const near = new Set([...stacksNear(file), ...stacksOfFolder(process.cwd(), usualFile())]);
  const others = [...near].filter((stack) => stack !== workspace.stack && workspace.recall(stack).ledger);
  if (others.length === 0) return undefined;
  return `These are up, from this file or one like it: ${others.join(", ")}. Name one with --stack.`;
}

export interface Recalled {
  readonly file: string;
  readonly workspace: Workspace;
  readonly stack: string;
  readonly memory: StackRecord;
  /** If it is not up, a word on the stacks that are. */
  readonly hint?: string;
}

/** A stack of the command's own. It also starts the stack's daemon again, unless the stack `isLeaving`. */
export async function recallOwn(file: string, options: StackOptions, isLeaving = false): Promise<Recalled> {
  if (file === NO_FILE) throw noFileHere();
  const workspace = await Workspace.open(chooseStack(file, options.stack));
  const memory = workspace.recall();
  await logInAtTerminal(memory.sites.filter(wantsPerson));
  if (!isLeaving) await reviveDaemon(workspace, memory);
  const hint = memory.ledger ? undefined : otherStacks(file, workspace);
  if (options.stack === undefined && !hint && !existsSync(file) && !workspace.exists()) {
    const fix = workspace.exists(file)
      ? `For the stack of that name, pass --stack ${file}.`
      : "muster ls lists the stacks.";
    throw new InputError(`There is no file ${file}, and no stack has had it. ${fix}`);
  }
  return { file, workspace, stack: workspace.stack, memory, hint };
}

/** The command's own stack if that is up, and otherwise one that plain `pulumi` has made, if there is one. */
export async function recallStack(file: string, options: StackOptions, isLeaving = false): Promise<Recalled> {
  const own = file === NO_FILE ? undefined : await recallOwn(file, options, isLeaving);
  if (own && (own.memory.ledger ?? (options.stack === undefined && file !== usualFile()))) return own;
  const workspace = await plainStackOf(options, own?.workspace);
  const memory = workspace?.recall();
  // Without a ledger it may have nothing to do with muster, and has at most some results to look at.
  const isIdle = !memory?.ledger && (isLeaving || own?.workspace.exists() === true);
  if (!workspace || !memory || isIdle) {
    if (!own) throw noFileHere();
    return own;
  }
  const plain = { file, workspace, stack: workspace.stack, memory };
  if (own && !memory.ledger && listRuns(resultsOfStack(plain)).length === 0) return own;
  if (workspace.plain) adviseOnPlain(workspace.stack, workspace.plain);
  await logInAtTerminal(memory.sites.filter(wantsPerson));
  if (!isLeaving) await reviveDaemon(workspace, memory);
  return plain;
}

export function ledgerOf({ memory, stack, hint = "" }: Recalled): Ledger {
  if (!memory.ledger) throw new UserError(`Stack ${stack} is not up. ${hint}`.trim());
  return memory.ledger;
}

/** As this stack's program has them, by default with the `--set` of its last `up`. */
export function variablesOf(stack: string, given?: Values): Values {
  const set = given ?? (JSON.parse(setting(stack, "set") ?? "{}") as Values);
  return { ...process.env, ...configuredVariables(stack), ...broughtValues, ...set };
}

/** The file as this stack's program reads it. */
export function modelOf(file: string, stack: string, given?: Values): ClusterModel {
  const variables = variablesOf(stack, given);
  const snapshot = setting(stack, "snapshot");
  const model = snapshot === undefined ? loadFile(file, { variables }) : loadPoint(readSnapshot(snapshot), variables);
  return { ...model, resultsName: resultsNameOf(resultsOwnerOf(stack, file), model) };
}

/** What a plain stack's program was last given. One that an earlier release brought up goes by its file. */
function storedModel({ file, stack, workspace, memory }: Recalled): ClusterModel | undefined {
  if (!workspace.plain) return undefined;
  const given = memory.ledger && workspace.revealed().given;
  if (given !== undefined) return modelFrom(reopened(JSON.parse(given) as Given<string>), stack);
  if (file === NO_FILE) throw new InputError(`Stack ${stack} has no record of its file. Run pulumi up first.`);
  return undefined;
}

function plannedIn({ ledger, lanes }: StackRecord, written: ClusterModel): { model: ClusterModel; plan: Plan } {
  const model = atPlace(written, ledger?.place);
  return { model, plan: planCluster(model, ledger?.seats, lanes) };
}

export function planOf(recalled: Recalled, given?: Values): { model: ClusterModel; plan: Plan } {
  const { file, stack, memory } = recalled;
  const model = storedModel(recalled) ?? modelOf(file, stack, given);
  return plannedIn(memory, model);
}

/** For entering a node, which needs no variable that only the program's arguments use. */
export function planWithoutArgs(recalled: Recalled): ReturnType<typeof planOf> {
  const { file, stack, memory } = recalled;
  if (recalled.workspace.plain ?? setting(stack, "snapshot")) return planOf(recalled);
  const variables = variablesOf(stack);
  const merged = readMerged(file, variables.FDL_ENV);
  const model = loadDocument({ ...merged, root: without(merged.root, "publish", "args") }, dirname(file), variables);
  return plannedIn(memory, model);
}

/** For the commands that must also work once the file is broken or gone. */
export function planIfSound(recalled: Recalled, given?: Values): ReturnType<typeof planOf> | undefined {
  try {
    return planOf(recalled, given);
  } catch (error) {
    // A plain stack's file is encrypted, and its passphrase may not be set.
    if (error instanceof (recalled.workspace.plain ? UserError : InputError)) return undefined;
    throw error;
  }
}

/** The folder of the stack's runs, whether it is up or not. */
export function resultsOfStack(recalled: Recalled): string {
  const { file, stack, memory, workspace } = recalled;
  if (memory.ledger?.results) return memory.ledger.results;
  const model = planIfSound(recalled)?.model;
  const { folder, cluster } = workspace.plain ?? {};
  const owner =
    folder === undefined
      ? resultsOwnerOf(stack, file)
      : { ...ownerIn(projectAround(folder) ?? folder), stack, plain: { cluster } };
  const noted = (model ?? folder) ? undefined : setting(stack, "results");
  return noted ?? resultsOf(stack, model, resultsNameOf(owner, model));
}

/** Every host that the stack has, and also a VM whose setup never finished, which only the file has a login for. */
export function sitesOf(recalled: Recalled): Site[] {
  const { ledger, sites, machines } = recalled.memory;
  const model = machines.size > recalled.memory.rentedSites.length ? planIfSound(recalled)?.model : undefined;
  const unfinished = [...(model?.machines ?? [])].flatMap(([host, { name }]) => {
    const location = machines.get(name)?.location;
    const isNew = sites.every((site) => site.name !== host);
    return ledger && model && location && isNew
      ? [rentedSite(ledger.stack, model, recalled.memory, host, location)]
      : [];
  });
  // The hosts that a run is moving from are no longer in the ledger.
  const { launched } = readRunState(ledger?.stack);
  const left = launched?.move ? launched.sites.filter(({ name }) => sites.every((site) => site.name !== name)) : [];
  return [...sites, ...unfinished, ...left];
}
