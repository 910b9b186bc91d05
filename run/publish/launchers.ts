import { readFileSync, statSync } from "node:fs";
import * as path from "node:path";
import type { SyntaxNode } from "unbash";
import type { ClusterModel } from "../../config/model";
import { nodesIn, wordsOf } from "../../config/shell-syntax";
import { words } from "../../host/shell";

// Whether a command starts the ranks itself. If each rank ran it, there would be as many jobs as ranks.

export interface LauncherCall {
  readonly launcher: string;
  /** The script that calls it, unless the command itself does. */
  readonly script?: string;
  /** It will form a job of one host. */
  readonly staysAlone: boolean;
  /** It meets on this host alone, and takes the number of hosts from muster. */
  readonly waitsInVain: boolean;
}

const LAUNCHER =
  /(?:^|[\s;&|(/=]|:-)["']?(torchrun|torch\.distributed\.(?:run|launch)|accelerate\s+launch|accelerate\.commands\.launch|(?<![=\w-] ?-*)deepspeed(?= )|mpirun|mpiexec|horovodrun|fabric\s+run)(?![\w./-])/;
const ONLY_NAMES_IT = /^(echo|printf|which|command -v|(.* )?pip3? install)\b/;
const RUNS_LAUNCHER = /^(torch\.|accelerate|deepspeed)/;
const ALONE = /--standalone|--(nnodes|num[-_]machines)[= ]1\b|--master[-_]addr[= ](localhost|127\.)/;
// Accelerate reads none of torchrun's variables. A variable may hold any option.
const TOLD_OF_OTHERS = /--machine[-_]rank|\$/;
// What is left is a variable's value or a recipe.
const MAKE_ALONE = /^(\t[@-]*|[^\n=;]*=|[^\n;]*;?)/gm;
const LONGEST_SCRIPT = 1 << 20;

/** Follows the shell scripts that the line names, and those that they name. */
export function launcherIn(
  line: string,
  folder: string,
  seen = new Set<string>(),
  from = ".",
): LauncherCall | undefined {
  const commands = commandsOf(line);
  const calls = commands.flatMap(({ own, whole }) => {
    const launcher = LAUNCHER.exec(own.join(" "))?.[1];
    if (!launcher) return [];
    const staysAlone = ALONE.test(whole) || (launcher.startsWith("accelerate") && !TOLD_OF_OTHERS.test(whole));
    return {
      launcher,
      staysAlone,
      waitsInVain: staysAlone && launcher.startsWith("torch") && !/--nnodes|PET_NNODES/.test(`${whole} ${line}`),
    };
  });
  // A script may choose between calls by the number of hosts.
  if (calls[0]) return calls.find(({ staysAlone }) => !staysAlone) ?? calls[0];
  const named = commands.flatMap(({ own }) => (own[0] === "make" ? [...own, "Makefile"] : own));
  const words = new Set(named.flatMap((word) => word.replace(/\$\w+/g, " ").match(/[\w./+-]+/g) ?? []));
  // A script often names another from its own folder, by way of a variable or of cd.
  for (const script of [...words].flatMap((word) => [path.join(".", word), path.join(from, word)])) {
    if (seen.has(script) || script.startsWith("..")) continue;
    seen.add(script);
    const call = launcherIn(shellIn(path.join(folder, script)), folder, seen, path.dirname(script));
    if (call) return { script, ...call };
  }
  return undefined;
}

/** `own` stops at a Python program, since what follows is that one's arguments. A quoted script has commands too. */
function commandsOf(script: string): { own: string[]; whole: string }[] {
  return nodesIn(script).flatMap((node) => {
    if (node.type === "HereDocBody") return commandsOf(script.slice(node.pos, node.end));
    const words = wordsIn(node);
    const whole = words.join(" ");
    if (ONLY_NAMES_IT.test(whole)) return [];
    const program = words.findIndex(
      (word, at) =>
        (/\S\.py$/.test(word) && !word.includes(" ")) ||
        (/^-\w*m$/.test(words[at - 1] ?? "") && /python/.test(whole) && !RUNS_LAUNCHER.test(word)),
    );
    const own = program < 0 ? words : words.slice(0, program + 1);
    const isScript = (word: string, at: number): boolean =>
      /^(-\w*c|eval)$/.test(own[at - 1] ?? "") && word.includes(" ");
    return [{ own: own.filter((word, at) => !isScript(word, at)), whole }, ...own.filter(isScript).flatMap(commandsOf)];
  });
}

/** A loop's list and a redirection may name scripts too. */
function wordsIn(node: SyntaxNode): string[] {
  if (node.type === "For") return node.wordlist?.map(({ value }) => value) ?? [];
  if (node.type !== "Command") return [];
  const inputs = node.redirects.flatMap(
    (each) => (each.type === "Redirect" && each.operator === "<" && each.target?.value) || [],
  );
  return [...wordsOf(node), ...inputs];
}

/** Empty unless the file is a shell script, or a Makefile with its recipes. */
function shellIn(file: string): string {
  try {
    const stats = statSync(file);
    const text = stats.isFile() && stats.size <= LONGEST_SCRIPT ? readFileSync(file, "utf8") : "";
    if (file.endsWith("/Makefile")) return text.replace(/\\\n/g, " ").replace(MAKE_ALONE, "");
    return /\.(bash|sh|slurm|sbatch)$/.test(file) || /^#!.*\b(ba|z|da)?sh\b/.test(text) ? text : "";
  } catch {
    return "";
  }
}

export function describeCall({ launcher, script }: LauncherCall): string {
  return `${script ?? "The command"} calls ${launcher}, which starts the ranks itself`;
}

/** What a rank runs, as one line of shell. */
export function commandLineOf({ publish, run }: ClusterModel): string {
  return publish ? `${publish.command ?? words([...run.interpreter, publish.bin])} ${words(publish.args)}` : "";
}
