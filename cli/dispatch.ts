import type { Command } from "commander";
import { adviseOn } from "./advice";
import { chooseStack } from "./pulumi/stacks";
import type { StackOptions } from "./target";
import { remoteOf } from "./via/choice";
import { forward } from "./via/forward";

// These are for the machine at which the command is typed.
const OWN_OPTIONS = ["stack", "via", "set", "output", "port"];

function flagsOf(command: Command): string[] {
  return command.options.flatMap((option) => {
    const [name, flag] = [option.attributeName(), String(option.long)];
    const value: unknown = command.getOptionValue(name);
    if (OWN_OPTIONS.includes(name) || command.getOptionValueSource(name) !== "cli" || value === undefined) return [];
    return typeof value === "boolean" ? [flag] : [`${flag}=${value as string}`];
  });
}

/** Does a command's work here, or on the machine that is the stack's controller. A number that it gives is the exit status. */
export async function dispatch(
  command: Command,
  file: string,
  here: () => unknown,
  words: readonly string[] = [],
  args?: readonly string[],
): Promise<void> {
  const [verb, options] = [command.name(), command.opts<StackOptions & { via?: string; dryRun?: boolean }>()];
  const stack = chooseStack(file, options.stack);
  adviseOn(stack);
  const remote = await remoteOf(stack, options.via, verb === "up" && !options.dryRun);
  const result = await (remote
    ? forward(remote, { verb, file, options: { ...options, args }, flags: flagsOf(command), words })
    : here());
  if (typeof result === "number") process.exitCode = result;
}
