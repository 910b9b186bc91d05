import { randomBytes } from "node:crypto";
import * as fs from "node:fs";
import * as path from "node:path";
import writeFileAtomic from "write-file-atomic";
import * as yaml from "yaml";
import { cacheFolder, dataFolder } from "../../host/folders";
import { COMPILED, words } from "../../host/shell";
import { digest } from "../../plan/names";
import { createOnce } from "../../toolchain/internals/create-once";
import { chosenBackend, PROJECT } from "../../toolchain/internals/own-backend";
import type { Toolchain } from "../../toolchain/settings";

// The Pulumi project that the command runs in, which the user never sees.

/** The user's own passphrase goes with the user's own backend. Otherwise it is a random one that only they can read. */
export function passphrase(): NodeJS.ProcessEnv {
  if (chosenBackend() && (process.env.PULUMI_CONFIG_PASSPHRASE || process.env.PULUMI_CONFIG_PASSPHRASE_FILE)) {
    return { PULUMI_CONFIG_PASSPHRASE: process.env.PULUMI_CONFIG_PASSPHRASE || undefined };
  }
  const file = path.join(dataFolder(), "passphrase");
  // Pulumi would encrypt with an empty one.
  if (fs.statSync(file, { throwIfNoEntry: false })?.size === 0 && !hasStacks()) fs.rmSync(file, { force: true });
  createOnce(file, randomBytes(32).toString("base64"));
  return { PULUMI_CONFIG_PASSPHRASE: undefined, PULUMI_CONFIG_PASSPHRASE_FILE: file };
}

function hasStacks(): boolean {
  return fs.readdirSync(dataFolder()).some((name) => name.startsWith("stacks"));
}

/** There is one project for each copy of muster, so that two of them can work at once on the same stacks' folder. */
export function generateProject({ provider, languageHost }: Toolchain, program: string): string {
  const nodeargs = words(["--require", path.join(COMPILED, "toolchain/internals/lazy-sdk.js")]);
  const text = yaml.stringify({
    name: PROJECT,
    runtime: { name: "nodejs", options: { typescript: false, nodeargs } },
    main: path.join(COMPILED, program),
    plugins: {
      providers: provider ? [{ name: "command", path: provider }] : [],
      languages: languageHost ? [{ name: "nodejs", path: languageHost }] : [],
    },
  });
  const folder = path.join(cacheFolder(), "projects", digest(text));
  fs.mkdirSync(folder, { recursive: true });
  writeFileAtomic.sync(path.join(folder, "Pulumi.yaml"), text, { fsync: false });
  return folder;
}
