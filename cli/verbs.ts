// The program, and the kinds of verb and option that main.ts makes its commands of.
import { readFileSync } from "node:fs";
import * as path from "node:path";
import { Command, InvalidArgumentError } from "commander";
import { InputError } from "../config/problems";
import { EXIT } from "../config/user-error";
import { PACKAGE_ROOT, quote } from "../host/shell";
import { historyFor, idIn } from "../operations/history/project";
import { broughtFrom } from "../operations/stack/brought";
import { chooseFile, type StackOptions } from "../operations/stack/file-choice";
import type { Variations } from "../operations/stack/variations";
import { type UpFlags } from "./commands/up";
import { dispatch } from "./dispatch";
import { runsMeant, type Meant } from "./on-runs";

const { version } = JSON.parse(readFileSync(path.join(PACKAGE_ROOT, "package.json"), "utf8")) as { version: string };

export const program = new Command("muster")
  .description("One YAML file to a running cluster and a running experiment.")
  .version(version)
  .enablePositionalOptions()
  .showHelpAfterError("Run with --help for the options.")
  .addHelpText(
    "after",
    examples([
      "run -H gpu1,gpu2 --gpus 1 -- python train.py",
      "runs",
      "init local",
      "up",
      "logs -f",
      "down",
      "help exec",
    ]),
  )
  .exitOverride((error) => process.exit(error.exitCode === 0 ? EXIT.done : EXIT.badInput));

function examples(lines: readonly string[]): string {
  return `\nExamples:\n${lines.map((line) => `  muster ${line}`).join("\n")}`;
}

export function command(name: string, description: string, ...uses: string[]): Command {
  const lines = uses.map((use) => `${name} ${use}`.trim());
  return program.command(name).summary(description).description(description).addHelpText("after", examples(lines));
}

export function onStack(name: string, description: string, ...uses: string[]): Command {
  return command(name, description, ...uses)
    .argument("[file]", "the cluster's YAML file (default: that of --stack, or cluster.yaml)")
    .option("-s, --stack <name>", "which experiment (default: named after the file)");
}

/** For the commands that also take a stack of a Pulumi project of the user's. */
export function onAnyStack(name: string, description: string, ...uses: string[]): Command {
  return onStack(name, description, ...uses).option("--cluster <name>", "which one, if a Pulumi program has several");
}

/** An action's result, if it has one, is the exit status. */
export function exitWith(result: unknown): void {
  if (typeof result === "number") process.exitCode = result;
}

export function withFile<Options extends StackOptions>(
  action: (file: string, options: Options) => unknown,
): (file: string | undefined, options: Options, verb: Command) => Promise<void> {
  return (typed, options, verb) => {
    const file = chooseFile(typed, options);
    return dispatch(verb, file, () => action(file, options));
  };
}

/** For a command that may be about a run of the project, and is otherwise about a stack. */
export function withRuns<Options extends StackOptions>(
  ofRuns: (meant: Meant, options: Options, verb: Command) => Promise<void>,
  ofStack: (file: string, options: Options) => unknown,
): (file: string | undefined, options: Options, verb: Command) => Promise<void> {
  return async (typed, options, verb) => {
    const meant = "step" in options ? undefined : await runsMeant(typed, options);
    await (meant ? ofRuns(meant, options, verb) : withFile(ofStack)(typed, options, verb));
  };
}

export const HAS_ENDING = /\.(ya?ml|json|brought)$/;

/** Commander puts the words after `--` with the others. */
export function splitAtDashes(words: readonly (string | undefined)[]): [string[], string[]] {
  const given = words.filter((word) => word !== undefined);
  const dashes = process.argv.indexOf("--");
  const after = dashes < 0 ? [] : process.argv.slice(dashes + 1);
  return [given.slice(0, given.length - after.length), after];
}

/** For the commands that read the file as `up` does. */
export function varied(verb: Command, action: (file: string, options: StackOptions & Variations) => unknown): void {
  verb
    .argument("[args...]", "after --, further arguments for the program")
    .option(...SET, collected)
    .action(async (first: string | undefined, rest: string[], options: UpFlags) => {
      // As in: up --resume cluster.yaml
      const taken = typeof options.resume === "string" && HAS_ENDING.test(options.resume) ? options.resume : undefined;
      if (taken) verb.setOptionValueWithSource("resume", true, "cli");
      const [[typed, extra], args] = splitAtDashes([taken, first, ...rest]);
      if (extra !== undefined) throw new InputError(`Arguments for the program go after --, as in: -- ${quote(extra)}`);
      const file = chooseFile(typed, options, true);
      for (const name of ["run", "resume"] as const) {
        const named = options[name];
        if (typeof named === "string" && broughtFrom === undefined)
          verb.setOptionValueWithSource(name, idIn(await historyFor(file, options), named), "cli");
      }
      const here = (): unknown => action(file, { ...options, args });
      if (verb.name() === "plan") exitWith(await here());
      else await dispatch(verb, file, here, ["--", ...args], args);
    });
}

export function collected(value: string, earlier: readonly string[] = []): string[] {
  return [...earlier, value];
}

/** The file may be left out ahead of other words, and is then known by its ending. */
export function splitFile(words: readonly (string | undefined)[], options: StackOptions): [string, string[]] {
  const given = words.filter((word) => word !== undefined);
  const isNamed = HAS_ENDING.test(given[0] ?? "");
  return [chooseFile(isNamed ? given[0] : undefined, options), given.slice(isNamed ? 1 : 0)];
}

export function wholeNumber(text: string): number {
  if (!/^\d+$/.test(text)) throw new InvalidArgumentError("It must be a whole number.");
  return Number(text);
}

export const YES = ["-y, --yes", "go ahead without a preview or a question"] as const;
export const VERBOSE = ["-v, --verbose", "show Pulumi's own display"] as const;
export const JSON_FLAG = ["--json", "print JSON"] as const;
export const SET = ["--set <name=value>", "a value for ${NAME} in the file; may be repeated"] as const;
export const QUEUE = ["--queue", "wait for the GPUs in place of being refused"] as const;
export const VIA = ["--via <host>", "make that machine the controller, which the stack then remembers"] as const;
export const RUN = ["--run <run>", "that run, by its number, its name, the start of its id, or latest"] as const;
export const BARE = ["--bare", "the host itself, with no container and no env commands"] as const;
