// The files that an environment is made from. A tool's files are not parsed for this: any word in one that names a
// published file counts, so that no option or spelling can be missed.
import { posix as path } from "node:path";
import { projectFileIfSound, type Declaration, type TextOf } from "./python-declaration";

const SETTINGS = /(^|\/)(uv\.toml|poetry\.toml|\.python-version|\.condarc)$/;
const PROJECT_FILES = /(^|\/)(pyproject\.toml|setup\.py|setup\.cfg|uv\.lock|poetry\.lock)$/;
const COMPILED_FROM = /(\.(c|cc|cpp|cu|cuh|h|hpp|pyx|pxd|rs)|CMakeLists\.txt|Cargo\.(toml|lock))$/;
const COMPILES = /Extension|ext[-_]modules|cythonize|maturin|scikit[-_]build|mesonpy/;
/** What a project's own file may read its packages from. It also names its code and its README. */
const LISTS_PACKAGES = /^(?!.*(licen[cs]e|readme|notice|copying)).*(\.(txt|in|pip|whl)|requirements[^/]*)$/i;
/** With the option before it, if there is one. */
const WORD =
  /(?:(?<=^|[\s"'])(--[a-z-]+|-[a-z])[ \t=]*)?(?:file:(?:\/\/\$\{PROJECT_ROOT\}\/?)?)?((?:\\ |[^\s"'=,;#()[\]])+|"[^"\n]*"|'[^'\n]*')/g;

/** The folders and files that it installs from, other than as editable. */
function localSourcesIn(table: unknown): string[] {
  if (typeof table !== "object" || !table) return [];
  const { path: named, editable, develop } = table as Record<string, unknown>;
  if (typeof named === "string") return editable === true || develop === true ? [] : [named];
  return Object.values(table).flatMap(localSourcesIn);
}

export function inputsOf({ kind, file, folder }: Declaration, files: readonly string[], textOf: TextOf): string[] {
  const published = new Set(files);
  /** Files, and folders with all that they hold. One that is installed as editable runs from the tree, and is not among them. */
  const paths = new Set<string>();
  const found = { hasProject: kind !== "requirements" && kind !== "conda", compiles: false };
  const namedIn = (from: string, word: string): string[] =>
    [path.dirname(from), folder].map((base) =>
      path.join(base, word.replace(/^["']|["']$|\\(?= )/g, "")).replace(/\/$/, ""),
    );

  const addList = (list: string): void => {
    if (paths.has(list)) return;
    paths.add(list);
    const text = /\.(whl|gz|zip)$/.test(list) ? "" : (textOf(list) ?? "").replace(/(^|\s)#.*/g, "");
    for (const { 1: option, 2: word = "", index } of text.matchAll(WORD)) {
      const isEditable = /^["']?(-e|--editable)\b/.test(option ?? word);
      found.hasProject ||= isEditable;
      // A bare word is a package's name, even where a folder has it too.
      if (isEditable || (option === undefined && !/[./]/.test(word))) continue;
      for (const named of namedIn(list, word.replace(/^["']-[rc] */, "")))
        if (
          published.has(named) ||
          (named === "." && (option ?? /^[\s-]*$|@ *$/.test(text.slice(text.lastIndexOf("\n", index) + 1, index))))
        )
          addList(named);
    }
  };
  if (!found.hasProject) addList(file);
  for (const project of found.hasProject ? files.filter((each) => PROJECT_FILES.test(each)) : []) {
    paths.add(project);
    const text = project.endsWith(".lock") ? "" : (textOf(project) ?? "");
    found.compiles ||= COMPILES.test(text);
    for (const [word] of text.matchAll(/[\w./-]+/g))
      for (const named of LISTS_PACKAGES.test(word) ? namedIn(project, word) : [])
        if (published.has(named)) addList(named);
    const { tool } = project.endsWith(".toml") ? projectFileIfSound(text) : {};
    for (const named of localSourcesIn([tool?.uv, tool?.poetry]))
      paths.add(path.join(path.dirname(project), named).replace(/\/$/, ""));
  }

  const isNamed = (each: string): boolean => paths.has(each) || (each !== "." && isNamed(path.dirname(each)));
  // uv reads its own table even where the packages are declared elsewhere.
  const configuresUv = (each: string): boolean =>
    path.basename(each) === "pyproject.toml" && projectFileIfSound(textOf(each)).tool?.uv !== undefined;
  return files.filter(
    (each) =>
      SETTINGS.test(each) || configuresUv(each) || isNamed(each) || (found.compiles && COMPILED_FROM.test(each)),
  );
}
