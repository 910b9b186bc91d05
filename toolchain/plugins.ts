import { spawnSync } from "node:child_process";
import * as fs from "node:fs";
import { homedir } from "node:os";
import * as path from "node:path";
import which from "which";
import writeFileAtomic from "write-file-atomic";
import { digest } from "../plan/names";
import { words } from "../host/shell";
import { cacheFolder } from "./folders";
import { COMMAND_PLUGIN_VERSION } from "./local-command";

const PROVIDER = "pulumi-resource-command";
const LANGUAGE_HOST = "pulumi-language-nodejs";
const RETRY_DOWNLOAD_DAYS = 7;

/** Folders that hold our stand-ins, for each plugin that this machine lacks. */
export interface StandIns {
  readonly provider?: string;
  readonly languageHost?: string;
}

export function findStandIns(engine: string): StandIns {
  const bundled = fs.existsSync(path.join(path.dirname(fs.realpathSync(engine)), LANGUAGE_HOST));
  return {
    provider: isOnPath(PROVIDER) || installCommandPlugin(engine) ? undefined : shim(PROVIDER, "./command-provider"),
    languageHost: bundled || isOnPath(LANGUAGE_HOST) ? undefined : shim(LANGUAGE_HOST, "./language-host"),
  };
}

/** After `muster env`, our own are on PATH too. */
function isOnPath(plugin: string): boolean {
  return (which.sync(plugin, { nothrow: true, all: true }) ?? []).some((file) => !file.startsWith(cacheFolder()));
}

function installCommandPlugin(engine: string): boolean {
  const plugins = path.join(process.env.PULUMI_HOME || path.join(homedir(), ".pulumi"), "plugins");
  const installed = path.join(plugins, `resource-command-v${COMMAND_PLUGIN_VERSION}`, PROVIDER);
  if (fs.existsSync(installed)) return true;

  const failed = path.join(cacheFolder(), "command-plugin-unavailable");
  const failedAt = fs.statSync(failed, { throwIfNoEntry: false })?.mtimeMs;
  if (failedAt !== undefined && Date.now() - failedAt < RETRY_DOWNLOAD_DAYS * 86400_000) return false;
  console.error("Downloading Pulumi's command plugin");
  const env = { ...process.env, PULUMI_SKIP_UPDATE_CHECK: "true" };
  spawnSync(engine, ["plugin", "install", "resource", "command", COMMAND_PLUGIN_VERSION], {
    env,
    stdio: "ignore",
    timeout: 120_000,
  });
  if (fs.existsSync(installed)) return true;

  fs.mkdirSync(cacheFolder(), { recursive: true });
  fs.writeFileSync(failed, "Delete this file to have muster try the download again.\n");
  if (failedAt === undefined)
    console.error("It cannot be downloaded here, so muster's own provider serves local commands.");
  return false;
}

/** One folder for each copy of muster and of Node, since the engine finds a plugin by its file's name. */
function shim(name: string, module: string): string {
  const command = words([process.execPath, require.resolve(module)]);
  const folder = path.join(cacheFolder(), "plugins", digest(command));
  if (!fs.existsSync(path.join(folder, name))) {
    fs.mkdirSync(folder, { recursive: true });
    writeFileAtomic.sync(path.join(folder, name), `#!/bin/sh\nexec ${command} "$@"\n`, { mode: 0o755 });
  }
  return folder;
}
