import { lookUpPath, type Entry } from "../../store/results/file-tree";

// What can be made again, and so is neither copied nor kept. A name alone is never enough: it takes the tool's own mark.

const PARTS_OF_VENV = new Set(["pyvenv.cfg", "bin", "lib", "lib64", "include", "share", "etc", ".gitignore"]);
// Of npm, pnpm and both kinds of Yarn.
const MARKS_OF_NODE_MODULES = [".package-lock.json", ".modules.yaml", ".yarn-integrity", ".yarn-state.yml"];

function has(folder: Entry, path: string): boolean {
  return lookUpPath(folder, path) !== undefined;
}

/** A program may save its work in the folder that holds a virtual environment, so only the environment's parts count. */
function isPartOfVenv({ name, parent }: Entry): boolean {
  return PARTS_OF_VENV.has(name) && parent !== undefined && has(parent, "pyvenv.cfg") && has(parent, "bin/python");
}

export function isRemakeable(entry: Entry): boolean {
  const { name, kind, parent } = entry;
  if (isPartOfVenv(entry)) return true;
  if (kind === "f") return parent?.name === "__pycache__" && name.endsWith(".pyc");
  if (kind !== "d") return false;
  if (name === "node_modules" && MARKS_OF_NODE_MODULES.some((mark) => has(entry, mark))) return true;
  return entry.isCache === true || has(entry, "conda-meta/history");
}
