import * as fs from "node:fs";

/** By path, each file's text and each link's target, as "-> TARGET". Names are read as Latin-1, so that any can be. */
export function contentsOf(folder): Record<string, string> {
  const under = (prefix) => {
    const at = (name = "") => Buffer.concat([Buffer.from(`${folder}/`), Buffer.from(prefix + name, "latin1")]);
    return fs.readdirSync(at(), "latin1").flatMap((name) => {
      const stats = fs.lstatSync(at(name));
      if (stats.isDirectory()) return under(`${prefix}${name}/`);
      if (stats.isSymbolicLink()) return [[prefix + name, `-> ${fs.readlinkSync(at(name), "latin1")}`]];
      return stats.isFile()
        ? [[prefix + name, stats.size > 10_000 ? `${stats.size} bytes` : fs.readFileSync(at(name), "utf8").trim()]]
        : [];
    });
  };
  return fs.existsSync(folder) ? Object.fromEntries(under("")) : {};
}

export const namesIn = (folder) => Object.keys(contentsOf(folder)).sort();
