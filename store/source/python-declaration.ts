// Which of a repo's files declares its packages, and so which tool installs them. The tool reads the file itself.
import { posix as path } from "node:path";
import { parse as parseToml, TomlError } from "smol-toml";
import { InputError, problemAt } from "../../config/problems";

export interface Declaration {
  /** A `lock` is uv's to sync, with or without uv.lock. A `package` is installed as editable, and of a `project` only what it depends on. */
  readonly kind: "lock" | "project" | "package" | "requirements" | "poetry" | "conda";
  /** From the top of the tree, as is `file`. The tool runs there. */
  readonly folder: string;
  readonly file: string;
}

/** Undefined if there is no such file. */
export type TextOf = (file: string) => string | undefined;

/** What the user has said beside the files. */
export interface Wish {
  /** The one that the command is run through. */
  readonly tool?: "uv" | "poetry" | "conda";
  /** Extras or groups are chosen, which only a project has. */
  readonly isChoosing?: boolean;
}

type Table = Readonly<Record<string, unknown>>;

/** As far as it says where the packages are declared. */
export interface ProjectFile {
  readonly project?: {
    readonly dependencies?: { readonly length?: number };
    readonly dynamic?: string | readonly unknown[];
    readonly "optional-dependencies"?: Table;
    readonly "requires-python"?: unknown;
  };
  readonly tool?: { readonly uv?: Table; readonly poetry?: Readonly<Record<string, Table | undefined>> };
  readonly "dependency-groups"?: Table;
  readonly "build-system"?: unknown;
}

function projectFileIn(text: string, file: string): ProjectFile {
  try {
    return parseToml(text.replace(/^\uFEFF/, ""));
  } catch (error) {
    if (!(error instanceof TomlError)) throw error;
    const [message = ""] = error.message.split("\n");
    throw new InputError([
      problemAt({ file, line: error.line }, message, "correct it, since its own tool could not read it either"),
    ]);
  }
}

/** For any of the tree's files, which may be a template or a test's. */
export function projectFileIfSound(text = ""): ProjectFile {
  try {
    return projectFileIn(text, "");
  } catch {
    return {};
  }
}

const CONDA_FILES = ["environment.yml", "environment.yaml"];

/** What that file is, if the user names it. */
export function declarationOf(textOf: TextOf, file: string, folder: string, wish: Wish): Declaration {
  if (/\.ya?ml$/.test(file)) return { kind: "conda", folder: path.dirname(file), file };
  if (!/(^|\/)(pyproject\.toml|setup\.py|setup\.cfg|(uv|poetry)\.lock)$/.test(file))
    return { kind: "requirements", folder, file };
  const own = path.dirname(file);
  if (/setup\.\w+$/.test(file)) return { kind: "package", folder: own, file };
  const tool = (["uv", "poetry"] as const).find((each) => file.endsWith(`${each}.lock`)) ?? wish.tool;
  return projectIn(textOf, own, { ...wish, tool }).declaration;
}

function isInWorkspace(textOf: TextOf, folder: string): boolean {
  const above = path.dirname(folder);
  const { tool } = projectFileIfSound(textOf(path.join(above, "pyproject.toml")));
  return folder !== "." && (tool?.uv?.workspace !== undefined || isInWorkspace(textOf, above));
}

function projectIn(
  textOf: TextOf,
  folder: string,
  wish: Wish,
): { declaration: Declaration; has: "packages" | "a name" | "nothing" } {
  const has = (name: string): boolean => textOf(path.join(folder, name)) !== undefined;
  const file = path.join(folder, "pyproject.toml");
  const {
    project,
    tool,
    "build-system": buildSystem,
    "dependency-groups": groups,
  } = projectFileIn(textOf(file) ?? "", file);
  const isPoetrys =
    (project !== undefined && has("poetry.lock")) ||
    ["dependencies", "group", "source"].some((key) => tool?.poetry?.[key]);
  const isUvs =
    has("uv.lock") ||
    isInWorkspace(textOf, folder) ||
    groups !== undefined ||
    Object.keys(tool?.uv ?? {}).some((key) => key !== "pip");
  const isDynamic = project?.dynamic?.includes("dependencies") === true;
  const prefersUv = wish.tool === "uv" || (has("uv.lock") && wish.tool !== "poetry");
  const kind =
    (isPoetrys || wish.tool === "poetry") && !(project && prefersUv)
      ? "poetry"
      : isUvs || (wish.tool === "uv" && wish.isChoosing)
        ? "lock"
        : isDynamic || buildSystem
          ? "package"
          : "project";
  const isDeclared = project !== undefined || groups !== undefined;
  const syncsGroups = groups !== undefined && has("uv.lock") && (wish.tool === "uv" || !has("requirements.txt"));
  const hasPackages =
    isPoetrys ||
    syncsGroups ||
    isDynamic ||
    tool?.uv?.workspace !== undefined ||
    Number(project?.dependencies?.length) > 0;
  return {
    declaration: { kind, folder, file },
    has:
      hasPackages || (isDeclared && (wish.isChoosing || wish.tool === "poetry"))
        ? "packages"
        : isDeclared
          ? "a name"
          : "nothing",
  };
}

/** Those of one folder, from the one that counts. A pyproject.toml that only configures tools declares nothing. */
export function declarationsIn(textOf: TextOf, folder: string, wish: Wish = {}): Declaration[] {
  const named = (names: readonly string[], holds = /^/): Declaration[] =>
    names
      .map((name) => path.join(folder, name))
      .filter((file) => textOf(file) !== undefined && holds.test(textOf(file) ?? ""))
      .map((file) => declarationOf(textOf, file, folder, wish));
  const project = projectIn(textOf, folder, wish);
  const conda = named(CONDA_FILES);
  const setup =
    project.has === "packages" ? [] : named(["setup.py", "setup.cfg"], /(install|extras)_require/).slice(0, 1);
  const inOrder = [
    ...(wish.tool === "conda" ? conda : []),
    ...(project.has === "packages" ? [project.declaration] : []),
    ...(wish.isChoosing ? setup : []),
    ...named(["requirements.txt"]),
    ...conda,
    ...(project.has === "a name" ? [project.declaration] : []),
    ...setup,
  ];
  return [...new Set(inOrder)];
}

/** In `folder`, or else in the nearest above it. */
export function findDeclaration(textOf: TextOf, folder: string, wish?: Wish): Declaration | undefined {
  const [first] = declarationsIn(textOf, folder, wish);
  return first ?? (folder === "." ? undefined : findDeclaration(textOf, path.dirname(folder), wish));
}

/** Files that look like declarations, and count only when they are named. */
export const MAY_DECLARE =
  /^(requirements[^/]*\.(txt|in)|requirements\/[^/]+\.txt|(environment|conda)[^/]*\.ya?ml|Pipfile|pixi\.toml)$/;

/** UTF-16 is what PowerShell's `pip freeze >` writes. */
export function decoded(bytes: Uint8Array): string {
  return new TextDecoder(bytes[0] === 0xff ? "utf-16le" : bytes[0] === 0xfe ? "utf-16be" : "utf-8").decode(bytes);
}
