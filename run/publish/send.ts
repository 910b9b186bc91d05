import * as fs from "node:fs";
import { machine, type as system } from "node:os";
import * as path from "node:path";
import which from "which";
import { audience } from "../../config/advice";
import { plural, sizeText } from "../../config/amounts";
import { UserError } from "../../config/user-error";
import { call } from "../../host/call";
import { upload } from "../../host/connections";
import type { Ending } from "../../host/program";
import { assignments, type Settings } from "../../host/shell";
import { isHere, type Site } from "../../host/site";
import { CANNOT_STORE } from "../../host/transport";
import { Records } from "../../plan/records";
import {
  differences,
  keepResolution,
  pinsOf,
  resolutionsFrom,
  resolutionsIn,
  type Resolution,
} from "../../store/results/resolutions";
import { MANIFEST_FILE } from "../../store/source/manifest-file";
import { goingAmong, metadataIn } from "../../store/source/published";
import { callWithProgress, StepProgress } from "../hosts/progress";
import { sendInputs } from "./send-inputs";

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
  const { project } = metadataIn(tree);
  if (byContent && project) await call(site, "seed_source", { project });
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

export interface BuildJob {
  readonly tree: string;
  readonly work: string;
  readonly settings: string;
  /** The run's folder among the results, if it has a Python environment. */
  readonly results?: string;
}

/**
 * Has the workers of `settings` build the tree. Hosts install side by side, and nearly always come to the same versions.
 * One that has not is asked again, with those of the first.
 */
export async function buildOn(site: Site, job: BuildJob, progress?: StepProgress): Promise<Ending> {
  const { results } = job;
  if (results === undefined) return sendAndBuild(site, job, progress);
  const resolutions = resolutionsIn(results).flatMap((each) => [each.kind, pinsOf(each).join("\n"), each.lock]);
  const built = await sendAndBuild(
    site,
    { ...job, settings: `${job.settings}\n${assignments({ resolutions })}` },
    progress,
  );
  if (built.status !== 0) return built;
  const notes: string[] = [];
  for (const own of resolutionsFrom(new Records(built.stdout))) {
    const kept = resolutionsIn(results);
    const settled = kept.find(({ kind }) => kind === own.kind);
    if (settled && !resolutions.includes(own.kind) && differences(own, settled).length > 0)
      return buildOn(site, job, progress);
    if (!settled) notes.push(...kept.flatMap((other) => describeDifferences(site, own, other)).slice(0, 1));
    keepResolution(results, own);
  }
  const rest = built.stdout.split("\n").filter((line) => !/^(package|lock) /.test(line));
  return { ...built, stdout: [...notes, ...rest].join("\n") };
}

function describeDifferences({ name }: Site, own: Resolution, other: Resolution): string[] {
  const [first, ...more] = differences(own, other);
  if (!first) return [];
  const others = more.length > 0 ? `, and ${plural(more.length, "other package")} at other versions` : "";
  return [`note ${name} has ${first[0]} in place of ${first[1]}${others}, as it is ${own.kind} and not ${other.kind}.`];
}

/** The tree is sent unless the workers all share the trees of other hosts. */
async function sendAndBuild(site: Site, { tree, work, settings }: BuildJob, progress?: StepProgress): Promise<Ending> {
  const { project, bytes, inputs: named } = metadataIn(tree);
  const lacks_inputs = goingAmong(named).length > 0;
  const inputs = await sendInputs(site, tree, progress);
  const build = (more: Settings): Promise<Ending> => {
    progress?.phase("build");
    return callWithProgress(site, "build", {
      settings: `${settings}\n${assignments({ project, inputs, lacks_inputs, ...more })}`,
      tells: "lines",
      progress,
    });
  };
  const joined = settings.includes("owner_base=") ? await build({ is_unsent: true }) : undefined;
  if (joined && joined.status !== WANTS_SOURCE) return joined;
  await assertRoom(site, bytes);
  const uv = settings.includes("python_kind=") ? which.sync("uv", { nothrow: true }) : null;
  const given = {
    is_resent: await sendTree(site, tree, work, progress),
    uv_offered: uv ? `${system()} ${machine()}` : "",
  };
  const built = await build(given);
  if (built.status !== 0 && CANNOT_STORE.test(built.stderr))
    return { ...built, stderr: `${built.stderr}\n${largerDisk()}` };
  if (built.status !== WANTS_UV || !uv) return built;
  const sent = await upload(site, { from: uv, to: `${site.folder}/uv`, options: ["-azL"] });
  return sent.status === 0 ? build({ ...given, uv_sent: true }) : sent;
}

const WORTH_ASKING = 1 << 20;

const largerDisk = (): string =>
  `Make room there, or ${audience().optionsFile ? "pass --path with" : "set path to"} a folder on a larger disk.`;

async function assertRoom(site: Site, bytes = 0): Promise<void> {
  if (bytes < WORTH_ASKING) return;
  const [free, needed] =
    (await call(site, "check_room", { bytes })).records
      .words("lacks")[0]
      ?.map((size) => sizeText(Number(size) * 1024)) ?? [];
  if (free === undefined) return;
  const root = site.folder.replace(/\/?\.muster\/[^/]+\/[^/]+\/[^/]+$/, "") || "the home folder";
  throw new UserError(
    `${site.name} has ${free} free in ${root}, and the source needs ${String(needed)}. ${largerDisk()}`,
  );
}
