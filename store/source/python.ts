import { readFileSync, statSync } from "node:fs";
import { posix as path } from "node:path";
import { parse as parseToml, TomlError } from "smol-toml";
import type { PythonSettings } from "../../config/job";
import { InputError, problemAt } from "../../config/problems";
import { UserError } from "../../config/user-error";
import type { SettingsOf } from "../../host/protocol";
import { digest } from "../../plan/names";
import { pathIn, type Tree } from "./linked-copy";

/** What a worker needs to make a tree's Python environment; see python.sh. */
export interface PythonPlan {
  /** A `lock` is uv's to sync. A `package` is installed as editable, and of a `project` only what it depends on. */
  readonly kind: "lock" | "project" | "package" | "requirements";
  /** From the top of the tree, as is `file`. uv runs there. */
  readonly folder: string;
  readonly file: string;
  readonly version?: string;
  /** Of all that the environment is made from. */
  readonly digest: string;
}

type Declaration = Pick<PythonPlan, "kind" | "folder" | "file">;

/** Undefined if there is no such file. */
export type TextOf = (file: string) => string | undefined;

const SETTINGS = /(^|\/)(uv\.toml|\.python-version)$/;
const PROJECT_FILES = /(^|\/)(pyproject\.toml|setup\.py|setup\.cfg|uv\.lock)$/;
const COMPILED_FROM = /(\.(c|cc|cpp|cu|cuh|h|hpp|pyx|pxd|rs)|CMakeLists\.txt|Cargo\.(toml|lock))$/;

/** As far as it says where the packages are declared. */
interface ProjectFile {
  readonly project?: { readonly dependencies?: unknown; readonly dynamic?: string | readonly unknown[] };
  readonly tool?: {
    readonly uv?: { readonly workspace?: unknown };
    readonly poetry?: { readonly dependencies?: unknown };
  };
  readonly "build-system"?: unknown;
}

function projectFileIn(text: string, file: string): ProjectFile {
  try {
    return parseToml(text.replace(/^\uFEFF/, ""));
  } catch (error) {
    if (!(error instanceof TomlError)) throw error;
    const [message = ""] = error.message.split("\n");
    throw new InputError([
      problemAt({ file, line: error.line }, message, "correct it, since uv could not read it either"),
    ]);
  }
}

/** For any of the tree's files, which may be a template or a test's. */
function projectFileIfSound(text = ""): ProjectFile {
  try {
    return projectFileIn(text, "");
  } catch {
    return {};
  }
}

/** The folders and files that it installs from, other than as editable. */
function localSourcesIn(table: unknown): string[] {
  if (typeof table !== "object" || !table) return [];
  const { path: named, editable, develop } = table as Record<string, unknown>;
  if (typeof named === "string") return editable === true || develop === true ? [] : [named];
  return Object.values(table).flatMap(localSourcesIn);
}

/** In `folder`, or else in the nearest above it. A pyproject.toml that only configures tools declares nothing. */
export function findDeclaration(textOf: TextOf, folder: string): Declaration | undefined {
  const at = (kind: PythonPlan["kind"], name: string): Declaration => ({ kind, folder, file: path.join(folder, name) });
  const has = (name: string): boolean => textOf(path.join(folder, name)) !== undefined;
  const file = path.join(folder, "pyproject.toml");
  const text = textOf(file);
  const { project, tool, "build-system": buildSystem } = text ? projectFileIn(text, file) : {};
  const isDynamic = project?.dynamic?.includes("dependencies") === true || tool?.poetry?.dependencies !== undefined;
  const own = at(isDynamic || buildSystem ? "package" : "project", "pyproject.toml");
  if (text && (has("uv.lock") || tool?.uv?.workspace)) return at("lock", "pyproject.toml");
  if (isDynamic || project?.dependencies) return own;
  if (has("requirements.txt")) return at("requirements", "requirements.txt");
  if (project) return own;
  return folder === "." ? undefined : findDeclaration(textOf, path.dirname(folder));
}

export function planPython(tree: Tree, { version, requirements }: PythonSettings, cwd = "."): PythonPlan {
  const { folder: root, listing } = tree;
  const isFile = (file: string): boolean => listing.has(file) && listing.get(file) !== "/";
  const textOf: TextOf = (file) => (isFile(file) ? readFileSync(pathIn(tree, file), "utf8") : undefined);
  const folder = path.join(cwd, ".").replace(/\/$/, "");
  const named = requirements && [path.join(folder, requirements), path.normalize(requirements)].find(isFile);
  if (requirements && !named) throw new UserError(`names ${requirements}, which is not among the published files`);
  const declared = named ? ({ kind: "requirements", folder, file: named } as const) : findDeclaration(textOf, folder);
  if (!declared)
    throw new UserError("is set, and no published uv.lock, pyproject.toml or requirements.txt declares any packages");

  const inputs = new Inputs(textOf, declared.folder);
  if (declared.kind === "requirements") inputs.addRequirements(declared.file);
  const files = [...listing.keys()];
  const hasProject = declared.kind !== "requirements" || inputs.hasEditable;
  if (hasProject) for (const file of files.filter((each) => PROJECT_FILES.test(each))) inputs.addProject(file);
  // uv reads its own table even where the packages are declared elsewhere.
  const configuresUv = (file: string): boolean =>
    path.basename(file) === "pyproject.toml" && projectFileIfSound(textOf(file)).tool?.uv !== undefined;
  const counts = (file: string): boolean =>
    SETTINGS.test(file) || configuresUv(file) || inputs.has(file) || (inputs.compiles && COMPILED_FROM.test(file));
  const followed = ([file, content]: [string, string]): unknown =>
    content.startsWith(">") && statSync(path.join(root, file), { throwIfNoEntry: false })?.isFile()
      ? [file, textOf(file)]
      : [file, content];
  const madeFrom = [...listing].filter(([file]) => counts(file)).map(followed);
  return { ...declared, version, digest: digest([declared, version, madeFrom]) };
}

/** The files that a declaration draws on. A package that is installed as editable runs from the tree, so its code is not among them. */
class Inputs {
  hasEditable = false;
  compiles = false;
  private readonly paths = new Set<string>();

  constructor(
    private readonly textOf: TextOf,
    private readonly folder: string,
  ) {}

  has(file: string): boolean {
    return this.paths.has(file) || (file !== "." && this.has(path.dirname(file)));
  }

  addRequirements(file: string): void {
    if (this.paths.has(file)) return;
    this.paths.add(file);
    for (const line of this.textOf(file)?.split("\n") ?? []) {
      const [, flag, word = ""] =
        /^\s*(?:[\w.-]+(?:\[.*\])?\s*@\s*)?(--[a-z-]+|-[a-z])?[\s=]*([^\s#;[]*)/.exec(line) ?? [];
      const local = word.replace(/^file:(\/\/\$\{PROJECT_ROOT\}\/?)?/, "./");
      if (/^(-[rc]|--requirement|--constraint)$/.test(flag ?? ""))
        this.addRequirements(path.join(path.dirname(file), word));
      else if (flag === "-e" || flag === "--editable") this.hasEditable = true;
      else if (flag === "-f" || flag === "--find-links" || (!flag && /^\.|\/|\.(whl|gz|zip)$/.test(local)))
        this.addPath(this.folder, local);
    }
  }

  addProject(file: string): void {
    this.paths.add(file);
    const text = file.endsWith(".lock") ? "" : (this.textOf(file) ?? "");
    this.compiles ||= /Extension|ext[-_]modules|cythonize|maturin|scikit[-_]build|mesonpy/.test(text);
    for (const [named] of text.matchAll(/[\w./-]+\.(?:txt|in)\b/g))
      this.addRequirements(path.join(path.dirname(file), named));
    const { tool } = file.endsWith(".toml") ? projectFileIfSound(text) : {};
    for (const named of localSourcesIn([tool?.uv, tool?.poetry])) this.addPath(path.dirname(file), named);
  }

  private addPath(from: string, named: string): void {
    this.paths.add(path.join(from, named).replace(/\/$/, ""));
  }
}

export function pythonSettings(
  plan: PythonPlan | undefined,
): Pick<SettingsOf<"build">, `python_${"kind" | "folder" | "file" | "version" | "digest"}`> {
  if (!plan) return {};
  const { kind, folder, file, version, digest: made } = plan;
  return { python_kind: kind, python_folder: folder, python_file: file, python_version: version, python_digest: made };
}
