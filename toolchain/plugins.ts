import * as fs from "node:fs";
import { userInfo } from "node:os";
import * as path from "node:path";
import which from "which";
import writeFileAtomic from "write-file-atomic";
import { cacheFolder } from "../host/folders";
import { runProgramSync } from "../host/program";
import { COMPILED, words } from "../host/shell";
import { digest } from "../plan/names";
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
    provider: isOnPath(PROVIDER) || installCommandPlugin(engine) ? undefined : shim(PROVIDER, "command-provider.js"),
    languageHost: bundled || isOnPath(LANGUAGE_HOST) ? undefined : shim(LANGUAGE_HOST, "language-host.js"),
  };
}

/** After `muster env`, our own are on PATH too. */
export function isOnPath(plugin: string): boolean {
  return (which.sync(plugin, { nothrow: true, all: true }) ?? []).some((file) => !file.startsWith(cacheFolder()));
}

/** Pulumi takes the home folder from the account, whatever `$HOME` says. It marks an install that it has not finished. */
export function isInstalled(name: string, version: string): boolean {
  const plugins = path.join(process.env.PULUMI_HOME || path.join(userInfo().homedir, ".pulumi"), "plugins");
  const folder = path.join(plugins, `resource-${name}-v${version}`);
  return fs.existsSync(path.join(folder, `pulumi-resource-${name}`)) && !fs.existsSync(`${folder}.partial`);
}

/** The result is Pulumi's last word on it. */
export function downloadPlugin(engine: string, name: string, version: string, seconds: number): string {
  console.error(`Downloading Pulumi's ${name} plugin`);
  const { stderr } = runProgramSync(engine, ["plugin", "install", "resource", name, version], {
    env: { ...process.env, PULUMI_SKIP_UPDATE_CHECK: "true" },
    timeout: seconds * 1000,
  });
  return stderr.trim().split("\n").at(-1) ?? "";
}

function installCommandPlugin(engine: string): boolean {
  if (isInstalled("command", COMMAND_PLUGIN_VERSION)) return true;

  const failed = path.join(cacheFolder(), "command-plugin-unavailable");
  const failedAt = fs.statSync(failed, { throwIfNoEntry: false })?.mtimeMs;
  if (failedAt !== undefined && Date.now() - failedAt < RETRY_DOWNLOAD_DAYS * 86400_000) return false;
  downloadPlugin(engine, "command", COMMAND_PLUGIN_VERSION, 120);
  if (isInstalled("command", COMMAND_PLUGIN_VERSION)) return true;

  fs.mkdirSync(cacheFolder(), { recursive: true });
  fs.writeFileSync(failed, "Delete this file to have muster try the download again.\n");
  if (failedAt === undefined)
    console.error("It cannot be downloaded here, so muster's own provider serves local commands.");
  return false;
}

/** One folder for each copy of muster and of Node, since the engine finds a plugin by its file's name. */
function shim(name: string, program: string): string {
  const command = words([process.execPath, path.join(COMPILED, "toolchain", program)]);
  const folder = path.join(cacheFolder(), "plugins", digest(command));
  const file = path.join(folder, name);
  const text = `#!/bin/sh\nexec ${command} "$@"\n`;
  if (!fs.existsSync(file) || fs.readFileSync(file, "utf8") !== text) {
    fs.mkdirSync(folder, { recursive: true });
    writeFileAtomic.sync(file, text, { mode: 0o755 });
  }
  return folder;
}
