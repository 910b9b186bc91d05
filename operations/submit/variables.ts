// `-e` and `--env-file`.
import * as fs from "node:fs";
import * as path from "node:path";
import { parse } from "dotenv";
import { InputError, problemAt } from "../../config/problems";
import { envFaults } from "../../config/topology-rules";
import { messageOf } from "../../config/user-error";
import { listedByGit } from "../../store/source/ignore-rules";
import { decoded } from "../../store/source/python-declaration";
import { isWithheld, selectFiles } from "../../store/source/select-files";

export interface VariableOptions {
  readonly env?: readonly string[];
  readonly envFile?: readonly string[];
}

function inFile(file: string): Record<string, string> {
  let text: string;
  try {
    text = decoded(fs.readFileSync(file));
  } catch (error) {
    throw new InputError(`--env-file cannot read ${file}: ${messageOf(error)}`);
  }
  const values = parse(text);
  // The library passes over a line that it cannot read, and the run would go without that variable.
  const within = new Set(
    Object.values(values).flatMap((value) =>
      value.includes("\n") ? value.split("\n").map((line) => line.trim()) : [],
    ),
  );
  const isRead = (line: string): boolean =>
    /^(#|$)/.test(line) ||
    Object.keys(parse(line)).length > 0 ||
    within.has(line.replace(/["'`]\s*(#.*)?$/, "").trim());
  const odd = text.split(/\r\n?|\n/).findIndex((line) => !isRead(line.trim()));
  if (odd >= 0)
    throw new InputError([
      problemAt({ file, line: odd + 1 }, "this line sets no variable", "write NAME=VALUE, or begin the line with #"),
    ]);
  return values;
}

function pairOf(typed: string): [string, string] {
  const [name = "", ...rest] = typed.split("=");
  // What was typed may be the secret itself.
  if (!/^[A-Za-z_]\w*$/.test(name))
    throw new InputError("-e takes NAME=VALUE, or NAME for the value that this shell has.");
  const value = rest.length > 0 ? rest.join("=") : process.env[name];
  if (value === undefined)
    throw new InputError(`-e names ${name}, which this shell does not export. Export it, or write -e ${name}=VALUE.`);
  return [name, value];
}

/** `-e` wins over a file, and a later one over an earlier. */
export function variablesIn({ env = [], envFile = [] }: VariableOptions): Record<string, string> {
  const values = Object.fromEntries([...envFile.flatMap((file) => Object.entries(inFile(file))), ...env.map(pairOf)]);
  const [fault] = envFaults(values);
  if (!fault) return values;
  const name = String(fault.path[0]);
  const fix = name.endsWith("_DEVICES") ? "Choose GPUs with --gpus or --devices." : "Leave it out.";
  throw new InputError(`The run cannot be given ${name}, which ${fault.message}. ${fix}`);
}

/** Its values are secrets, and the source is copied to the hosts and kept. One that git tracks is no secret. */
export function assertUnpublished(folder: string, { envFile = [] }: VariableOptions): void {
  const inside = envFile
    .flatMap((file) => (fs.statSync(file).isFile() ? path.relative(folder, fs.realpathSync(file)) : []))
    .filter((name) => !name.startsWith("../") && !isWithheld(folder, name));
  if (inside.length === 0) return;
  const { entries } = selectFiles(folder, { except: [], kind: "repository" });
  const inGit = listedByGit(folder);
  const open = inside.find(
    (name) => entries.has(name) && inGit?.get(path.join(folder, name).normalize()) !== "tracked",
  );
  if (open !== undefined)
    throw new InputError(
      `${open} would be published with the code, and its values kept among the results. Name it in .gitignore or .musterignore.`,
    );
}
