import * as fs from "node:fs";
import * as path from "node:path";
import { pathToFileURL } from "node:url";
import { InputError } from "../../config/problems";
import { messageOf } from "../../config/user-error";
import { PACKAGE_ROOT, quote } from "../../host/shell";
import { usualFile } from "../../operations/stack/file-choice";
import { FIRST_STEPS, INSTALLED_SCHEMA, projectFiles } from "../../operations/users-project";

const EDIT = "Put your own hosts in cluster.yaml, and check them with: muster doctor";

const STARTERS = new Map<string, { example: string; caution?: string }>([
  ["local", { example: "node-sgd" }],
  ["ssh", { example: "ssh", caution: EDIT }],
  ["ray", { example: "ray", caution: EDIT }],
  ["hybrid", { example: "hybrid", caution: `${EDIT}\nIt rents VMs, which are billed until the stack is down.` }],
]);

/** Writes all of its files, or none. */
export function init(kind: string, folder: string, { pulumi }: { pulumi?: boolean }): void {
  const starter = STARTERS.get(kind);
  if (!starter)
    throw new InputError(
      `There is no starter ${JSON.stringify(kind)}. Choose from ${[...STARTERS.keys()].join(", ")}.`,
    );
  const kept = pulumi ? usualFile(folder) : undefined;
  // A file that is to be committed must not name this machine's folders.
  const schema = pulumi ? INSTALLED_SCHEMA : pathToFileURL(path.join(PACKAGE_ROOT, "muster.schema.json")).href;
  const files = {
    ...(!kept && filesOf(starter.example, schema)),
    ...(pulumi && projectFiles(folder, kept ?? "cluster.yaml")),
  };
  const taken = Object.keys(files)
    .map((name) => path.join(folder, name))
    .filter((file) => fs.existsSync(file));
  if (taken.length > 0)
    throw new InputError(
      `Nothing was written, to spare ${taken.join(", ")}. Name a new folder: muster init ${kind} FOLDER${pulumi ? " --pulumi" : ""}`,
    );
  for (const [name, content] of Object.entries(files)) {
    const file = path.join(folder, name);
    try {
      fs.mkdirSync(path.dirname(file), { recursive: true });
      fs.writeFileSync(file, content, { flag: "wx" });
    } catch (error) {
      throw new InputError(`${file} cannot be written: ${messageOf(error)}`);
    }
    console.log(`Wrote ${file}`);
  }
  const caution = kept ? undefined : starter.caution;
  const example = pulumi && !kept && "cluster.yaml is an example. To run your own code, edit its publish block.";
  const next = [
    folder !== "." && `cd ${quote(folder)}`,
    example,
    caution,
    pulumi ? FIRST_STEPS : !caution && "Run it: muster up",
  ];
  console.log(`\n${next.filter(Boolean).join("\n")}`);
}

function filesOf(example: string, schema: string): Record<string, string> {
  const from = path.join(PACKAGE_ROOT, "examples", example);
  const heading = `# yaml-language-server: $schema=${schema}\n`;
  return Object.fromEntries(
    fs
      .readdirSync(from, { recursive: true, encoding: "utf8" })
      .filter((name) => /\.(yaml|mjs|py)$/.test(name) && !name.endsWith("sweep.yaml"))
      .map((name) => [name, (name.endsWith(".yaml") ? heading : "") + fs.readFileSync(path.join(from, name), "utf8")]),
  );
}
