// Which Python environment a `muster run` gets.
import * as fs from "node:fs";
import * as path from "node:path";
import { type PythonSettings } from "../config/job";
import { InputError } from "../config/problems";
import { quote } from "../host/shell";
import { isHere, siteIn } from "../host/site";
import { decoded, findDeclaration, MAY_DECLARE } from "../store/source/python-declaration";

export interface PythonOptions {
  readonly python: boolean;
  readonly requirements?: string;
  readonly extra?: readonly string[];
  readonly group?: readonly string[];
  readonly slurm?: string;
  /** Another machine is the controller, and so is `localhost`. */
  readonly isElsewhere?: boolean;
}

export function pythonOf(
  folder: string,
  hosts: readonly string[],
  options: PythonOptions,
): { python?: true | PythonSettings; note?: string } {
  const namesIn = (lists?: readonly string[]): string[] | undefined => lists?.flatMap((list) => list.split(","));
  const chosen = { requirements: options.requirements, extras: namesIn(options.extra), groups: namesIn(options.group) };
  if (Object.values(chosen).some((value) => value !== undefined)) {
    if (!options.python)
      throw new InputError(
        "--no-python makes no environment, so it cannot go with --requirements, --extra or --group.",
      );
    return { python: chosen };
  }
  if (!options.python) return {};
  const textOf = (name: string): string | undefined => {
    const file = path.join(folder, name);
    return fs.statSync(file, { throwIfNoEntry: false })?.isFile() ? decoded(fs.readFileSync(file)) : undefined;
  };
  const active = process.env.VIRTUAL_ENV || process.env.CONDA_PREFIX;
  const isLocal = hosts.every((target) => isHere(siteIn("", target, { target, options: [] })));
  // A Slurm job has none of this terminal's variables.
  const usesActive = active && isLocal && !options.isElsewhere && options.slurm === undefined;
  if (!findDeclaration(textOf, ".")) return usesActive ? {} : { note: describePassedOver(folder) };
  return usesActive ? { note: `Using the Python environment that is active, ${active}.` } : { python: true };
}

function describePassedOver(folder: string): string | undefined {
  const namesIn = (inner: string): string[] =>
    fs.statSync(path.join(folder, inner), { throwIfNoEntry: false })?.isDirectory()
      ? fs.readdirSync(path.join(folder, inner)).map((name) => path.join(inner, name))
      : [];
  const files = [".", "requirements"].flatMap(namesIn).filter((file) => MAY_DECLARE.test(file) || file === "setup.py");
  if (files.length === 0) return undefined;
  const usable = files.find((file) => !/^(Pipfile|pixi)/.test(file));
  const fix = usable
    ? `To install one, pass --requirements ${quote(usable)}.`
    : "Export its packages to a requirements.txt.";
  return `This passes over ${files.slice(0, 5).join(", ")}, and uses the host's own Python. ${fix}`;
}
