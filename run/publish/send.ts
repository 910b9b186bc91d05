import * as fs from "node:fs";
import { machine, type as system } from "node:os";
import * as path from "node:path";
import which from "which";
import { UserError } from "../../config/user-error";
import { upload } from "../../host/connections";
import type { Ending } from "../../host/program";
import { assignments, type Settings } from "../../host/shell";
import { isHere, type Site } from "../../host/site";
import { MANIFEST_FILE } from "../../store/source/manifest-file";
import { callWithProgress, StepProgress } from "../hosts/progress";

/** A host that can get uv in no other way ends its build with this status. */
const WANTS_UV = 95;
/** One whose workers cannot all share the trees of other hosts, with this one. */
const WANTS_SOURCE = 96;

/**
 * The manifest stays behind, and follows once the copy is whole and built. Once the host has been compared with this
 * machine's snapshot by content, sizes and dates are enough. The result is true if it was compared by content.
 */
export async function sendTree(site: Site, tree: string, work: string, progress?: StepProgress): Promise<boolean> {
  const synced = path.join(work, `synced.${site.id}`);
  const byContent = !isHere(site) && !fs.existsSync(synced);
  progress?.phase("copying the source");
  const { status, stderr } = await upload(site, {
    from: tree,
    to: `${site.folder}/source`,
    isMirror: true,
    options: [byContent ? "-rlptc" : "-rlpt", "--exclude", `/${MANIFEST_FILE}`],
    onPercent: progress && ((percent) => progress.detail(`(${percent}%)`)),
  });
  if (status !== 0) throw new UserError(`${stderr}\nThe source could not be copied to ${site.name}.`.trim());
  if (byContent) fs.writeFileSync(synced, "");
  return byContent;
}

/** Has the workers of `settings` build the tree, which is sent unless they all share the trees of other hosts. */
export async function buildOn(
  site: Site,
  { tree, work, settings }: { tree: string; work: string; settings: string },
  progress?: StepProgress,
): Promise<Ending> {
  const build = (more: Settings): Promise<Ending> => {
    progress?.phase("build");
    return callWithProgress(site, "build", { settings: `${settings}\n${assignments(more)}`, tells: "lines", progress });
  };
  const joined = settings.includes("owner_base=") ? await build({ is_unsent: true }) : undefined;
  if (joined && joined.status !== WANTS_SOURCE) return joined;
  const uv = settings.includes("python_kind=") ? which.sync("uv", { nothrow: true }) : null;
  const given = {
    is_resent: await sendTree(site, tree, work, progress),
    uv_offered: uv ? `${system()} ${machine()}` : "",
  };
  const built = await build(given);
  if (built.status !== WANTS_UV || !uv) return built;
  const sent = await upload(site, { from: uv, to: `${site.folder}/uv`, options: ["-azL"] });
  return sent.status === 0 ? build({ ...given, uv_sent: true }) : sent;
}
