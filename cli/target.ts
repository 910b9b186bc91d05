import { existsSync } from "node:fs";
import { dirname } from "node:path";
import { without } from "../config/document";
import { loadDocument, loadFile } from "../config/load";
import type { ClusterModel } from "../config/model";
import { readMerged } from "../config/overlay";
import { InputError } from "../config/problems";
import { UserError } from "../config/user-error";
import type { Values } from "../config/variables";
import { rentedSite } from "../controller/cloud/sites";
import { resultsOf } from "../controller/run/results";
import type { StackRecord } from "../controller/state/record";
import type { Ledger } from "../controller/state/schema";
import { loadPoint, readSnapshot } from "../controller/sweep/snapshot";
import type { Site } from "../host/site";
import { planCluster, type Plan } from "../plan/plan";
import { chooseStack, configuredVariables, fileOfFolder, setting, stacksNear, stacksOfFolder } from "./pulumi/stacks";
import { Workspace } from "./pulumi/workspace";
import { reviveDaemon } from "./revive";
import { assertNotAnothers, broughtValues } from "./via/brought";

// Which file and stack a command is about, and what is known of them.

export interface StackOptions {
  readonly stack?: string;
}

const USUAL_FILES = ["cluster.yaml", "cluster.yml", "fdl.yml"];

export function usualFile(): string | undefined {
  return USUAL_FILES.find((name) => existsSync(name));
}

/**
 * The file that was typed, else the one that the named stack was last given, else this folder's: the usual one, or that
 * of `muster run`. A command that `isAboutFile` takes the usual one wherever there is one.
 */
export function chooseFile(typed: string | undefined, { stack }: StackOptions, isAboutFile = false): string {
  const file =
    typed ??
    (stack === undefined ? undefined : setting(chooseStack("", stack), "file")) ??
    (isAboutFile ? usualFile() : undefined) ??
    fileOfFolder(process.cwd(), usualFile());
  if (file === undefined)
    throw new InputError(
      "There is no cluster.yaml here. Name the file or its --stack, use muster run, or start one with muster init.",
    );
  return file;
}

/** For a word that may as well be a path among a run's outputs. */
export function isClusterFile(word: string): boolean {
  return stacksNear(word).length > 0 || (USUAL_FILES.includes(word) && existsSync(word));
}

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

/** It also starts the stack's daemon again, unless the stack `isLeaving`. */
export async function recallStack(file: string, options: StackOptions, isLeaving = false): Promise<Recalled> {
  const workspace = await Workspace.open(chooseStack(file, options.stack));
  assertNotAnothers(file, workspace);
  const memory = workspace.recall();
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
  const [variables, snapshot] = [variablesOf(stack, given), setting(stack, "snapshot")];
  return snapshot === undefined ? loadFile(file, { variables }) : loadPoint(readSnapshot(snapshot), variables);
}

export function planOf({ file, stack, memory }: Recalled, given?: Values): { model: ClusterModel; plan: Plan } {
  const model = modelOf(file, stack, given);
  return { model, plan: planCluster(model, memory.ledger?.seats, memory.lanes) };
}

/** For entering a node, which needs no variable that only the program's arguments use. */
export function planWithoutArgs(recalled: Recalled): ReturnType<typeof planOf> {
  const { file, stack, memory } = recalled;
  if (setting(stack, "snapshot") !== undefined) return planOf(recalled);
  const variables = variablesOf(stack);
  const merged = readMerged(file, variables.FDL_ENV);
  const model = loadDocument({ ...merged, root: without(merged.root, "publish", "args") }, dirname(file), variables);
  return { model, plan: planCluster(model, memory.ledger?.seats, memory.lanes) };
}

/** For the commands that must also work once the file is broken or gone. */
export function planIfSound(recalled: Recalled, given?: Values): ReturnType<typeof planOf> | undefined {
  try {
    return planOf(recalled, given);
  } catch (error) {
    if (error instanceof InputError) return undefined;
    throw error;
  }
}

/** The folder of the stack's runs, whether it is up or not. */
export function resultsOfStack(recalled: Recalled): string {
  const { stack, memory } = recalled;
  return memory.ledger?.results ?? resultsOf(stack, planIfSound(recalled)?.model);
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
  return [...sites, ...unfinished];
}

export function assertCanConfirm(): void {
  if (!process.stdin.isTTY || !process.stdout.isTTY)
    throw new InputError("There is no terminal to confirm on. Pass -y to go ahead.");
}
