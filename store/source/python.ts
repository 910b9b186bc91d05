import { readFileSync, statSync } from "node:fs";
import { posix as path } from "node:path";
import * as yaml from "yaml";
import type { PythonSettings } from "../../config/job";
import { UserError } from "../../config/user-error";
import type { SettingsOf } from "../../host/protocol";
import { digest } from "../../plan/names";
import { pathIn, type Tree } from "./linked-copy";
import { askedBy } from "./python-command";
import {
  declarationOf,
  declarationsIn,
  decoded,
  findDeclaration,
  MAY_DECLARE,
  projectFileIfSound,
  type Declaration,
  type ProjectFile,
  type TextOf,
} from "./python-declaration";
import { inputsOf } from "./python-inputs";

/** What a worker needs to make a tree's Python environment; see python.sh. */
export interface PythonPlan extends Declaration {
  readonly version?: string;
  /** The versions of Python that the project allows, where its tool does not see to that. */
  readonly requires?: string;
  /** The tool's options for the extras and groups. */
  readonly options?: readonly string[];
  /** Of a conda environment. */
  readonly name?: string;
  /** `publish.python`. */
  readonly settings?: PythonSettings;
  /** The files, extras and groups that are not installed. */
  readonly without?: Readonly<Record<"files" | "extras" | "groups", readonly string[]>>;
  /** Of all that the environment is made from. */
  readonly digest: string;
}

/** `line` is the ranks' command. */
export function planPython(tree: Tree, settings: PythonSettings, cwd = ".", line = ""): PythonPlan {
  const { folder: root, listing } = tree;
  const { version, requirements, extras = [], groups = [] } = settings;
  const isFile = (file: string): boolean => listing.has(file) && listing.get(file) !== "/";
  const textOf: TextOf = (file) => (isFile(file) ? decoded(readFileSync(pathIn(tree, file))) : undefined);
  const folder = path.join(cwd, ".").replace(/\/$/, "");
  const asked = askedBy(line);
  const wish = {
    tool: asked.tool,
    isChoosing: extras.length + groups.length + asked.options.filter((word) => /extra|group/.test(word)).length > 0,
  };
  const named = requirements && [path.join(folder, requirements), path.normalize(requirements)].find(isFile);
  if (requirements && !named) throw new UserError(`names ${requirements}, which is not among the published files`);
  const declared = named ? declarationOf(textOf, named, folder, wish) : findDeclaration(textOf, folder, wish);
  if (!declared)
    throw new UserError(
      "is set, and no published pyproject.toml, requirements.txt, environment.yml or setup.py declares any packages",
    );

  const files = [...listing.keys()];
  const inputs = inputsOf(declared, files, textOf);
  const project = projectFileIfSound(textOf(path.join(declared.folder, "pyproject.toml")));
  const options = [...optionsFor(declared, settings), ...(declared.kind === "lock" ? asked.options : [])];
  const requires = inputs.some((file) => file.endsWith(".python-version")) ? undefined : pythonsAllowedBy(project);
  const followed = (file: string): unknown =>
    listing.get(file)?.startsWith(">") && statSync(path.join(root, file), { throwIfNoEntry: false })?.isFile()
      ? [file, textOf(file)]
      : [file, listing.get(file)];
  const others = [
    ...declarationsIn(textOf, declared.folder, wish).map(({ file }) => file),
    ...files.filter((file) => MAY_DECLARE.test(path.relative(declared.folder, file))),
  ];
  const without = {
    files: [...new Set(others)].filter(
      (file) => file !== declared.file && !(inputs.includes(file) && !/(pyproject\.toml|setup\.\w+)$/.test(file)),
    ),
    ...unchosenIn(declared.file.endsWith(".toml") ? project : {}, options),
  };
  const name = declared.kind === "conda" ? nameIn(textOf(declared.file)) : undefined;
  const made = digest([declared, version, requires, options, inputs.map(followed)]);
  return { ...declared, version, requires, options, name, settings, without, digest: made };
}

function optionsFor({ kind, file }: Declaration, { extras = [], groups = [] }: PythonSettings): string[] {
  const hasExtras = kind !== "requirements" && kind !== "conda";
  const [lacking] = [...(hasExtras ? [] : extras), ...(kind === "lock" || kind === "poetry" ? [] : groups)];
  if (lacking !== undefined)
    throw new UserError(`asks for ${lacking}, and ${file} has no ${hasExtras ? "groups" : "extras or groups"}`);
  const [extra, group] = kind === "poetry" ? ["--extras", "--with"] : ["--extra", "--group"];
  return [...extras.flatMap((name) => [extra, name]), ...groups.flatMap((name) => [group, name])];
}

function unchosenIn(
  { project, tool, "dependency-groups": groups }: ProjectFile,
  options: readonly string[],
): Record<"extras" | "groups", string[]> {
  const plain = (name: unknown): string => String(name).toLowerCase().replace(/[_.]+/g, "-");
  const byDefault = [tool?.uv?.["default-groups"] ?? "dev"].flat();
  const left = (names: readonly string[], all: string, taken: readonly unknown[] = []): string[] =>
    options.includes(all) || taken.includes("all")
      ? []
      : names.filter((name) => ![...options, ...taken].map(plain).includes(plain(name)));
  const optional = Object.entries(tool?.poetry?.group ?? {}).flatMap(([name, table]) =>
    (table as { optional?: unknown }).optional ? name : [],
  );
  return {
    extras: left(Object.keys({ ...project?.["optional-dependencies"], ...tool?.poetry?.extras }), "--all-extras"),
    groups: tool?.poetry ? left(optional, "") : left(Object.keys(groups ?? {}), "--all-groups", byDefault),
  };
}

/** In uv's words, which lack Poetry's ^ and ~. */
function pythonsAllowedBy({ project, tool }: ProjectFile): string | undefined {
  const typed = project?.["requires-python"] ?? tool?.poetry?.dependencies?.python;
  if (typeof typed !== "string" || /\||^\s*\*?\s*$/.test(typed)) return undefined;
  return typed
    .replace(/\^\s*((\d+)[\d.]*)/, ">=$1,==$2.*")
    .replace(/~(?!=)\s*((\d+\.\d+)[\d.]*)/, ">=$1,==$2.*")
    .replace(/^(?=\d)/, "==")
    .replace(/(?<=[\d*])\s+(?=[<>=!])/g, ",");
}

function nameIn(text = ""): string | undefined {
  const name: unknown = yaml.parseDocument(text, { schema: "failsafe" }).get("name");
  return typeof name === "string" && /^\w[\w.+-]*$/.test(name) ? name : undefined;
}

type Setting = `python_${"kind" | "folder" | "file" | "version" | "digest" | "requires" | "name" | "options"}`;

export function pythonSettings(plan: PythonPlan | undefined): Pick<SettingsOf<"build">, Setting> {
  if (!plan) return {};
  return {
    python_kind: plan.kind,
    python_folder: plan.folder,
    python_file: plan.file,
    python_version: plan.version,
    python_requires: plan.requires,
    python_name: plan.name,
    python_options: plan.options,
    python_digest: plan.digest,
  };
}
