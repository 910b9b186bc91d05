import * as path from "node:path";
import which from "which";
import { findEngine } from "./engine";
import { findStandIns, type StandIns } from "./plugins";

export interface Toolchain extends StandIns {
  readonly engine: string;
}

/** Pulumi would otherwise download every plugin whose SDK is installed, used or not, at each start. */
export const NO_DOWNLOADS = { PULUMI_DISABLE_AUTOMATIC_PLUGIN_ACQUISITION: "true", PULUMI_SKIP_UPDATE_CHECK: "true" };

/** A language host looks for Node there, and cron may have started this one by its path. */
export function nodeOnPath(): NodeJS.ProcessEnv {
  if (which.sync("node", { nothrow: true })) return {};
  return { PATH: [process.env.PATH, path.dirname(process.execPath)].filter(Boolean).join(path.delimiter) };
}

let found: Promise<Toolchain> | undefined;

export function findToolchain(): Promise<Toolchain> {
  return (found ??= findEngine().then((engine) => ({ engine, ...findStandIns(engine) })));
}

/** What to put ahead of PATH so that plain `pulumi` finds all of it. */
export function pathFolders({ engine, provider, languageHost }: Toolchain): string[] {
  const onPath = process.env.PATH?.split(path.delimiter) ?? [];
  return [path.dirname(engine), provider, languageHost]
    .filter((folder) => folder !== undefined)
    .filter((folder) => !onPath.includes(folder));
}
