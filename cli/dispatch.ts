import { existsSync } from "node:fs";
import * as path from "node:path";
import type { Command } from "commander";
import { adviseOn } from "../operations/stack/audience";
import { NO_FILE } from "../operations/stack/file-choice";
import { tellOfOthers } from "../operations/stack/neighbours";
import {
  assertMayUse,
  belongsElsewhere,
  cannotEndFromHere,
  claimantOf,
  ownerElsewhere,
} from "../operations/stack/ownership";
import type { StackOptions } from "../operations/stack/target";
import { remoteOf } from "../operations/via/choice";
import { isDaemonsOperation } from "../run/hosts/advance";
import { projectOf } from "../store/project/owner";
import { chooseStack, setting } from "../store/stack-config";
import { chosenBackend } from "../toolchain/internals/own-backend";
import { forward } from "./commands/via";

// These are for the machine at which the command is typed.
const OWN_OPTIONS = ["stack", "via", "set", "output", "port", "to"];

function flagsOf(command: Command): string[] {
  return command.options.flatMap((option) => {
    const name = option.attributeName();
    const flag = String(option.long);
    const value: unknown = command.getOptionValue(name);
    if (OWN_OPTIONS.includes(name) || command.getOptionValueSource(name) !== "cli" || value === undefined) return [];
    return typeof value === "boolean" ? [flag] : [value as string | string[]].flat().map((each) => `${flag}=${each}`);
  });
}

const CHANGING_A_RUN = ["down", "stop", "start", "move"];
const ABOUT_THE_FOLDER = ["down", "stop", "status", "logs", "pull", "wait"];

/** From another project, a stack can be looked at by its name. It takes no file of that project's, and is not ended. */
function keepProjectsApart(command: Command, stack: string, file: string, isPreview: boolean): void {
  // A shared backend is previewed from any checkout, as in CI.
  if (isDaemonsOperation() || (isPreview && chosenBackend())) return;
  const isAnother = path.resolve(file) !== setting(stack, "file");
  if (isAnother && existsSync(file)) assertMayUse(stack, claimantOf(stack, file));
  const isTyped = existsSync(file) && command.args[0] === file;
  const owner = isTyped || (isAnother && existsSync(file)) ? undefined : ownerElsewhere(stack);
  if (owner && CHANGING_A_RUN.includes(command.name())) throw cannotEndFromHere(stack, command.name(), owner);
  if (owner) console.error(belongsElsewhere(`Stack ${stack}`, owner));
}

/** Does a command's work here, or on the machine that is the stack's controller. A number that it gives is the exit status. */
export async function dispatch(
  command: Command,
  file: string,
  here: () => unknown,
  words: readonly string[] = [],
  args?: readonly string[],
): Promise<void> {
  const verb = command.name();
  const options = command.opts<StackOptions & { via?: string; dryRun?: boolean }>();
  const stack = chooseStack(file, options.stack);
  adviseOn(stack);
  const isOwn = file !== NO_FILE;
  if (isOwn && options.stack !== undefined)
    keepProjectsApart(command, stack, file, verb === "preview" || options.dryRun === true);
  const isUp = verb === "up" && !options.dryRun;
  const remote = isOwn ? await remoteOf(stack, options.via, isUp, projectOf(file)) : undefined;
  const result = await (remote
    ? forward(remote, { verb, file, options: { ...options, args }, flags: flagsOf(command), words })
    : here());
  if (typeof result === "number") process.exitCode = result;
  const isBare = isOwn && options.stack === undefined && command.args[0] !== file;
  if (isBare && ABOUT_THE_FOLDER.includes(verb)) await tellOfOthers(stack, file);
}
