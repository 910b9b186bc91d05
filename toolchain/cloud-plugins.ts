import { createRequire } from "node:module";
import { z } from "zod";
import { UserError } from "../config/user-error";
import type { StoredResource } from "./internals/deployment";
import { downloadPlugin, isInstalled, isOnPath } from "./plugins";

const versioned = z.object({ version: z.string() });

/**
 * Automatic downloads are off, so each cloud's plugin is fetched here, and only for a stack that needs it. What is
 * `stored` is refreshed and deleted by the version that made it.
 */
export function installCloudPlugins(
  engine: string,
  clouds: readonly string[],
  stored: readonly StoredResource[],
): void {
  const current = clouds.map((cloud) => [cloud, createRequire(__filename)(`@pulumi/${cloud}/package.json`)] as const);
  const earlier = stored.map(({ type, inputs }) => [/^pulumi:providers:(aws|gcp)$/.exec(type)?.[1], inputs] as const);
  for (const [cloud, description] of [...current, ...earlier]) {
    const version = cloud && versioned.safeParse(description).data?.version;
    if (!cloud || !version || isOnPath(`pulumi-resource-${cloud}`) || isInstalled(cloud, version)) continue;
    const said = downloadPlugin(engine, cloud, version, 3600);
    if (isInstalled(cloud, version)) continue;
    const fix = `Download it elsewhere, and run: pulumi plugin install resource ${cloud} ${version} --file ARCHIVE`;
    throw new UserError(`Pulumi's ${cloud} plugin ${version} could not be downloaded: ${said}\n${fix}`);
  }
}
