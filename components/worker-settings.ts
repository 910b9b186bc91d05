import type { Publish } from "../config/job";
import { resolveLocalPath } from "../config/overlay";
import { secretTemplates } from "../controller/intent";
import { assignments, pairs, type Settings } from "../host/shell";
import { baseFolder, controllerSite } from "../host/site";
import { vendorOfArch } from "../plan/devices";
import { slug } from "../plan/names";
import { describeWorker, type RankWorker } from "../plan/plan";
import type { Prepared } from "./prepare";

// The variables that host/scripts/worker reads, worked out from the file.

function archSettings(arch: string | undefined): Settings {
  const vendor = vendorOfArch(arch);
  return { arch, gpu_feature: vendor && { nvidia: "cuda", amd: "rocm" }[vendor] };
}

/** Who and where a worker is. */
export function workerIdentity({ stack }: Prepared, worker: RankWorker): Settings {
  const { path, arch, dataPath } = worker.group;
  return {
    name: describeWorker(worker),
    key: worker.key,
    base: baseFolder(path, stack, slug(worker.host)),
    root: path,
    data_path: dataPath,
    ...archSettings(arch),
  };
}

/** Whether the steps of the run are handed anything that a variable brought in, and what to mask in their output. */
export function runSecrets({ model, plan }: Prepared): { secret: boolean; secrets: string[] } {
  const templates = secretTemplates(model, plan);
  return { secret: model.variables.usedBy(templates).size > 0, secrets: model.variables.secretsOf(templates) };
}

/** For a build by these workers of one host, or with none, by the controller. */
export function buildSettings(
  prepared: Prepared,
  publish: Publish,
  workers: readonly RankWorker[],
  secrets: readonly string[],
): Settings {
  const { variables, run, topology, folder } = prepared.model;
  const own = workers.map((worker) => ({
    ...workerIdentity(prepared, worker),
    env: pairs(variables.expandEach(worker.group.env)),
    runs_here: true,
  }));
  const controller = (): Settings => ({
    name: "the controller",
    key: "gate",
    base: controllerSite(prepared.stack).folder,
    root: resolveLocalPath(folder, topology?.controller.path ?? "."),
    ...archSettings(topology?.controller.arch),
    ...{ data_path: undefined, env: [], runs_here: false },
  });
  return {
    cwd: publish.cwd ?? ".",
    recipe: publish.build && variables.expand(publish.build).text,
    bin: publish.bin,
    interpreter: run.interpreter,
    manifest: undefined,
    secrets,
    workers: (own.length > 0 ? own : [controller()]).map(assignments),
  };
}
