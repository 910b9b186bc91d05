import { statSync } from "node:fs";
import * as path from "node:path";
import { pathIn, type Tree } from "../../store/source/linked-copy";

// Ray refuses a working folder of more than 500 MiB, and holds it in the head's memory.
const MOST_BYTES = 200 * 1024 ** 2;
const MOST_EXCLUDES = 200;

/**
 * What `ray job submit --working-dir .` tells a driver, so that Ray gives each worker the driver's files. Of `env`, it has
 * what holds no variable: Ray shows the values in its logs and process lists.
 */
export function rayJobOf(
  env: Readonly<Record<string, string>>,
  tree: Tree | undefined,
  cwd = ".",
  checkpoint?: string,
): string {
  const env_vars = Object.fromEntries(Object.entries(env).filter(([, typed]) => !typed.includes("${")));
  // A checkpoint that has been restored is the driver's to load, and may have any size.
  const excludes = [
    ...(tree ? bulkOf(tree, path.posix.join(cwd, "/")) : []),
    ...(checkpoint ? [`/${escaped(checkpoint)}/`] : []),
  ];
  return JSON.stringify({ runtime_env: { working_dir: ".", excludes, env_vars } });
}

const escaped = (name: string): string => name.replace(/[\\*?[\] ]/g, "\\$&");

/** The largest files, or if those are too many their kinds, without which the rest fits. Code is never among them. */
function bulkOf(tree: Tree, cwd: string): string[] {
  const prefix = cwd === "./" ? "" : cwd;
  const files = [...tree.listing]
    .filter(([entry, content]) => entry.startsWith(prefix) && !/^[/>]/.test(content) && !/\.(py|so)$/.test(entry))
    .map(([entry]) => ({
      name: entry.slice(prefix.length),
      size: statSync(pathIn(tree, entry), { throwIfNoEntry: false })?.size ?? 0,
    }))
    .sort((a, b) => a.size - b.size);
  let total = 0;
  const bulk = files.filter(({ size }) => (total += size) > MOST_BYTES).map(({ name }) => name);
  if (bulk.length <= MOST_EXCLUDES) return bulk.map((name) => `/${escaped(name)}`);
  const kindOf = (name: string): string =>
    `/${escaped(/^[^/]*\//.exec(name)?.[0] ?? "")}**/*${escaped(path.extname(name))}`;
  return [...new Set(bulk.map(kindOf)), "!*.py", "!*.so"];
}
