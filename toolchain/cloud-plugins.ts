import { createRequire } from "node:module";
import { UserError } from "../config/user-error";
import { downloadPlugin, isInstalled, isOnPath } from "./plugins";

/** Automatic downloads are off, so each cloud's plugin is fetched here, and only for a stack that needs it. */
export function installCloudPlugins(engine: string, clouds: Iterable<string>): void {
  for (const cloud of new Set(clouds)) {
    const { version } = createRequire(__filename)(`@pulumi/${cloud}/package.json`) as { version: string };
    if (isOnPath(`pulumi-resource-${cloud}`) || isInstalled(cloud, version)) continue;
    const said = downloadPlugin(engine, cloud, version, 3600);
    if (isInstalled(cloud, version)) continue;
    const fix = `Download it elsewhere, and run: pulumi plugin install resource ${cloud} ${version} --file ARCHIVE`;
    throw new UserError(`Pulumi's ${cloud} plugin ${version} could not be downloaded: ${said}\n${fix}`);
  }
}
