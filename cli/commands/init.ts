import * as fs from "node:fs";
import * as path from "node:path";
import { pathToFileURL } from "node:url";
import { InputError } from "../../config/problems";
import { messageOf } from "../../config/user-error";
import { PACKAGE_ROOT, quote } from "../../host/shell";

const EDIT = "Put in your own hosts, then: muster doctor";

const STARTERS = new Map([
  ["local", { example: "node-sgd", next: "Run it: muster up" }],
  ["ssh", { example: "ssh", next: EDIT }],
  ["ray", { example: "ray", next: EDIT }],
  ["hybrid", { example: "hybrid", next: `${EDIT}. muster up will rent VMs, and muster down ends them` }],
]);

/** Writes all of a starter's files, or none. */
export function init(kind: string, folder: string): void {
  const starter = STARTERS.get(kind);
  if (!starter)
    throw new InputError(
      `There is no starter ${JSON.stringify(kind)}. Choose from ${[...STARTERS.keys()].join(", ")}.`,
    );
  const from = path.join(PACKAGE_ROOT, "examples", starter.example);
  const names = fs
    .readdirSync(from, { recursive: true, encoding: "utf8" })
    .filter((name) => /\.(yaml|mjs|py)$/.test(name) && !name.endsWith("sweep.yaml"));
  const taken = names.map((name) => path.join(folder, name)).filter((file) => fs.existsSync(file));
  if (taken.length > 0)
    throw new InputError(
      `Nothing was written, to spare ${taken.join(", ")}. Name a new folder: muster init ${kind} FOLDER`,
    );
  const schema = `# yaml-language-server: $schema=${pathToFileURL(path.join(PACKAGE_ROOT, "muster.schema.json")).href}\n`;
  for (const name of names) {
    const [file, text] = [path.join(folder, name), fs.readFileSync(path.join(from, name), "utf8")];
    try {
      fs.mkdirSync(path.dirname(file), { recursive: true });
      fs.writeFileSync(file, name.endsWith(".yaml") ? schema + text : text, { flag: "wx" });
    } catch (error) {
      throw new InputError(`${file} cannot be written: ${messageOf(error)}`);
    }
    console.log(`Wrote ${file}`);
  }
  console.log(`\n${folder === "." ? "" : `cd ${quote(folder)}\n`}${starter.next}`);
}
