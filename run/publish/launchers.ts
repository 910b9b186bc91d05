import { readFileSync, statSync } from "node:fs";
import * as path from "node:path";

// Whether a command starts the ranks itself. If each rank ran it, there would be as many jobs as ranks.

export interface LauncherCall {
  readonly launcher: string;
  /** The script that calls it, unless the command itself does. */
  readonly script?: string;
  /** It will form a job of one host. */
  readonly staysAlone: boolean;
}

const LAUNCHER =
  /(?:^|[\s;&|(/=]|:-)["']?(torchrun|torch\.distributed\.(?:run|launch)|accelerate\s+launch|accelerate\.commands\.launch|(?<![=\w-] ?-*)deepspeed(?= )|mpirun|mpiexec|horovodrun|fabric\s+run)(?![\w./-])/;
/** What follows one is its arguments. */
const PYTHON_PROGRAM = /(\S\.py|python[\d.]*(?: +-\w+)* +-\w*m +(?!torch\.|accelerate|deepspeed)\S+) [^;&|]*/g;
const ALONE = /--standalone|--(nnodes|num[-_]machines)[= ]1\b|--master[-_]addr[= ](localhost|127\.)/;
// Accelerate reads none of torchrun's variables. A variable may hold any option.
const TOLD_OF_OTHERS = /--machine[-_]rank|\$/;
const LONGEST_SCRIPT = 1 << 20;

/** Follows the shell scripts that the line names, and those that they name. */
export function launcherIn(
  line: string,
  folder: string,
  seen = new Set<string>(),
  from = ".",
): LauncherCall | undefined {
  const lines = line
    .replace(/\\\r?\n/g, " ")
    .split("\n")
    .map((each) =>
      each.replace(/(^|\s)#.*/, "").replace(/\b(echo|printf|pip3? install|which|command -v)\b[^;&|]*/g, ""),
    );
  for (const each of lines) {
    const launcher = LAUNCHER.exec(each.replace(PYTHON_PROGRAM, ""))?.[1];
    if (launcher)
      return {
        launcher,
        staysAlone: ALONE.test(each) || (launcher.startsWith("accelerate") && !TOLD_OF_OTHERS.test(each)),
      };
  }
  const own = lines.map((each) => each.replace(PYTHON_PROGRAM, "").replace(/(^|[;&|])\s*make\b/g, " Makefile"));
  const words = new Set(own.flatMap((each) => each.replace(/\$\w+/g, " ").match(/[\w./+-]+/g) ?? []));
  // A script often names another from its own folder, by way of a variable or of cd.
  for (const script of [...words].flatMap((word) => [path.join(".", word), path.join(from, word)])) {
    if (seen.has(script) || script.startsWith("..")) continue;
    seen.add(script);
    const call = launcherIn(shellIn(path.join(folder, script)), folder, seen, path.dirname(script));
    if (call) return { script, ...call };
  }
  return undefined;
}

/** Empty unless the file is a shell script. */
function shellIn(file: string): string {
  try {
    const stats = statSync(file);
    const text = stats.isFile() && stats.size <= LONGEST_SCRIPT ? readFileSync(file, "utf8") : "";
    return /(\.(ba)?sh|\.slurm|\.sbatch|\/Makefile)$/.test(file) || /^#!.*\b(ba|z|da)?sh\b/.test(text) ? text : "";
  } catch {
    return "";
  }
}

export function describeCall({ launcher, script }: LauncherCall): string {
  return `${script ?? "The command"} calls ${launcher}, which starts the ranks itself`;
}
