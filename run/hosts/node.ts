import * as fs from "node:fs";
import * as path from "node:path";
import { UserError } from "../../config/user-error";
import { disconnect, upload } from "../../host/connections";
import { succeeded } from "../../host/program";
import type { Site } from "../../host/site";
import { callWithProgress, type StepProgress } from "./progress";

interface NodeJob {
  readonly work: string;
  readonly key: string;
  /** In bash. */
  readonly settings: string;
  readonly hasInit: boolean;
  readonly mounts: readonly { readonly from: string; readonly to: string }[];
  readonly mountOptions: readonly string[];
}

/** A node's bring-up, in the documented order. The result is what it says of its Ray. */
export async function setUpNode(site: Site, job: NodeJob, progress: StepProgress): Promise<string> {
  const { work, key, settings, hasInit, mounts, mountOptions } = job;
  const hooks = { settings, tells: "hooks", progress } as const;
  if (hasInit) {
    progress.phase("initialization");
    // A new group, such as docker, reaches only a new connection.
    if (succeeded(await callWithProgress(site, "node_init", hooks)).stdout) await disconnect(site, false);
  }
  // A failed step keeps its old inputs, so only this file says that the host may hold something else.
  const syncing = path.join(work, `syncing.${site.id}.${key}`);
  fs.writeFileSync(syncing, "");
  for (const { from, to } of mounts) {
    const onPercent = (percent: string): void => progress.detail(`(${percent}%)`);
    progress.phase("file_mounts");
    const { status, stderr } = await upload(site, {
      from,
      to,
      options: ["-az", ...mountOptions],
      onPercent,
    });
    if (status !== 0)
      throw new UserError(`${stderr}\nOn ${site.name}, file_mounts could not copy ${from} to ${to}.`.trim());
  }
  fs.rmSync(syncing);
  progress.phase("starting");
  return succeeded(await callWithProgress(site, "node_start", hooks)).stdout;
}

/** What a container sees of its host: the ranks' folders if it has a `base`, and the data. */
export function bindsOf(base: string | undefined, dataPath: string | undefined): string[] {
  return [
    ...(base ? ["ours", `${base}/runs`, "", "ours", `${base}/output`, ""] : []),
    ...(dataPath ? ["theirs", dataPath, ""] : []),
  ];
}
