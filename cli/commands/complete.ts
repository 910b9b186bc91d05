import type { Command } from "commander";
import { script } from "../../host/shell";
import { stackNames } from "../../store/stack-config";

export function printCompletion(shell: string): void {
  if (shell === "zsh") console.log("autoload -U +X bashcompinit && bashcompinit");
  console.log(script("completion"));
}

/** What the last of these words may become. With no answer, the shell offers files. */
export function completions(program: Command, words: readonly string[]): string[] {
  return candidates(program, words.slice(0, -1), words.at(-1) ?? "").filter((each) =>
    each.startsWith(words.at(-1) ?? ""),
  );
}

function candidates(program: Command, before: readonly string[], begun: string): readonly string[] {
  const help = program.createHelp();
  const verbs = help.visibleCommands(program);
  if (before.length === 0 || before.join() === "help") return verbs.map((verb) => verb.name());
  const verb = verbs.find((each) => each.name() === before[0]);
  if (!verb || before.includes("--")) return [];
  const options = help.visibleOptions(verb);
  const open = options.find(({ long, short, required }) => required && [long, short].includes(before.at(-1)));
  if (open) return open.long === "--stack" ? stackNames() : (open.argChoices ?? []);
  if (begun.startsWith("-")) return options.flatMap(({ long }) => long ?? []);
  const first = before.length === 1 ? verb.registeredArguments[0] : undefined;
  return first?.name() === "stack" ? stackNames() : (first?.argChoices ?? []);
}
