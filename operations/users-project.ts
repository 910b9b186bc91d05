import * as fs from "node:fs";
import { tmpdir } from "node:os";
import * as path from "node:path";
import * as yaml from "yaml";
import { UserError } from "../config/user-error";
import { runProgramSync } from "../host/program";
import { PACKAGE_ROOT } from "../host/shell";
import { PACKED_COPY } from "./stack/preflight";

// The Pulumi project that `muster init --pulumi` writes into a repo.

const PROGRAM = `// Paths in the stack's config start at the top of the repo.
process.chdir(\`\${__dirname}/..\`);
module.exports = require("muster/program");
`;

export const INSTALLED_SCHEMA = "infra/node_modules/muster/muster.schema.json";

export const FIRST_STEPS = `Commit these files, and then:
  npm install --prefix infra
  eval "$(muster env)"   # if you have no Pulumi of your own
  pulumi login --local   # or any other backend
  export PULUMI_CONFIG_PASSPHRASE=...   # choose one, and keep it
  pulumi stack init dev
  pulumi up`;

interface Manifest {
  readonly files: readonly string[];
  readonly dependencies: Readonly<Record<string, string>>;
}

/** By their paths in `folder`. The program has a folder of its own, so that it adds nothing to the repo's own packages. */
export function projectFiles(folder: string, clusterFile: string): Record<string, string | Buffer> {
  const manifest = JSON.parse(fs.readFileSync(path.join(PACKAGE_ROOT, "package.json"), "utf8")) as Manifest;
  const name =
    path
      .basename(path.resolve(folder))
      .replace(/[^\w.-]+/g, "-")
      .slice(0, 100) || "experiments";
  const dependencies = { "@pulumi/pulumi": manifest.dependencies["@pulumi/pulumi"], muster: "file:muster.tgz" };
  return {
    "Pulumi.yaml": yaml.stringify({
      name,
      runtime: { name: "nodejs", options: { typescript: false } },
      main: "infra/",
      stackConfigDir: "infra",
      config: { "muster:file": { value: clusterFile } },
    }),
    "infra/index.js": PROGRAM,
    "infra/package.json": `${JSON.stringify({ private: true, dependencies }, null, 2)}\n`,
    [PACKED_COPY]: packed(manifest),
    "infra/.gitignore": "node_modules/\n",
    "infra/.musterignore": "# Nothing here is published, so a new stack or setting does not change the source.\n*\n",
  };
}

/** This very copy of muster, which no registry has. It is packed without its scripts, which would build it again. */
function packed(manifest: Manifest): Buffer {
  const stage = fs.mkdtempSync(path.join(tmpdir(), "muster-pack-"));
  try {
    const filter = (file: string): boolean => !file.endsWith(".v8");
    for (const name of manifest.files)
      fs.cpSync(path.join(PACKAGE_ROOT, name), path.join(stage, name), { recursive: true, filter });
    const bare = { ...manifest, scripts: undefined, devDependencies: undefined };
    fs.writeFileSync(path.join(stage, "package.json"), JSON.stringify(bare, null, 2));
    const { status, stdout, stderr } = runProgramSync("npm", ["pack", "--loglevel=error"], { cwd: stage });
    if (status !== 0) throw new UserError(`npm could not pack muster, so nothing was written: ${stderr}`);
    return fs.readFileSync(path.join(stage, stdout.trim()));
  } finally {
    fs.rmSync(stage, { recursive: true, force: true });
  }
}
