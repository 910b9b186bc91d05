import { call } from "../../host/call";
import { JOINED, joinerOf, mirrorSite } from "../../host/joined";
import { succeeded } from "../../host/program";
import { assignments } from "../../host/shell";
import { workFolder, type Site } from "../../host/site";
import { usesGpus } from "../../plan/devices";
import { digest, slug } from "../../plan/names";
import { Records } from "../../plan/records";
import type { Box } from "../../sources/joiners/protocol";
import { probeBox } from "../../sources/joiners/worker";
import type { JoinerJob, LaunchJob, LaunchWorker } from "../../store/jobs";
import { runFolder } from "../../store/results/results";
import { manifestText, type RunManifest } from "../../store/source/manifest-file";
import { publishedTree } from "../../store/source/published";
import { bindsOf, setUpNode } from "../hosts/node";
import { StepProgress } from "../hosts/progress";
import { buildOn } from "../publish/send";

export interface ReadyJoiner extends LaunchWorker {
  readonly mirror: Site;
  readonly probe: string;
  /** Of the run that it holds. */
  readonly nonce?: string;
}

/** Does on a joiner what a listed host's claim, node, probe and build do. */
export async function prepareJoiner(
  { stack, runId, results, shareDevices }: LaunchJob,
  job: JoinerJob,
  { box, manifest, tell }: { box: Box; manifest: RunManifest; tell: (line: string) => void },
): Promise<ReadyJoiner> {
  const { name, folder, path, dataPath, interfaceName } = box;
  const work = workFolder(stack);
  const mirror = mirrorSite(work, name);
  const site = joinerOf(mirror);
  const container = job.node?.container && `${job.node.container}-${slug(name)}`;
  const bash = { name, key: JOINED, base: folder, root: path, data_path: dataPath, container };
  const progress = new StepProgress(undefined);
  try {
    succeeded(await call(site, "claim", { ...job.claim, joins: true }));
    if (job.node) {
      const own = { container, gpus: usesGpus(box.devices), binds: bindsOf(folder, dataPath) };
      const tokens = { token: digest([job.node.token, own]), container_token: digest([job.node.container_token, own]) };
      const settings = assignments({ ...job.node, ...own, ...tokens, name });
      tell("Running the stack's hooks.");
      await setUpNode(site, { ...job, work, key: JOINED, settings, hasInit: job.node.init.length > 0 }, progress);
    }
    const { built, rustc, published_epoch: published = 0 } = manifest;
    tell(`Fetching run ${runId}, published ${describeAge(Date.now() / 1000 - published)} ago.`);
    if (!built) tell("The publish skipped its gate, so nothing has built this tree yet.");
    const workers = [assignments({ ...job.worker, ...bash, gpu_vendor: usesGpus(box.devices) ? "nvidia" : undefined })];
    const settings = assignments({ ...job.build, name, nonce: runId, manifest: manifestText(manifest), workers });
    const reply = succeeded(
      await buildOn(
        site,
        { tree: publishedTree(stack), work, settings, results: job.build.python_kind && runFolder(results, runId) },
        progress,
      ),
    );
    const own = new Records(reply.stdout).one("rustc");
    if (own && rustc && own !== rustc) tell(`This box built with ${own}, and the publish with ${rustc}.`);
    const { records } = succeeded(await call(site, "hello", { nonce: runId, workers }));

    return {
      ...(await probeBox(site, box, { share: shareDevices, container, verb: "probe" })),
      settings: { ...job.settings, path, dataPath, interfaceName },
      bash,
      mirror,
      nonce: records.words("hello")[0]?.[1],
    };
  } finally {
    progress.end(false);
  }
}

function describeAge(seconds: number): string {
  const [count, unit] =
    seconds < 120
      ? [seconds, "s"]
      : seconds < 7200
        ? [seconds / 60, "min"]
        : seconds < 172800
          ? [seconds / 3600, "h"]
          : [seconds / 86400, "days"];
  return `${Math.max(0, Math.round(count))} ${unit}`;
}
