import type { WorkerGroup } from "../config/groups";
import type { Publish } from "../config/job";
import type { ClusterModel } from "../config/model";
import { resolveLocalPath } from "../config/overlay";
import type { SettingsOf, WorkerValues } from "../host/protocol";
import { assignments, pairs } from "../host/shell";
import { baseAt, controllerSite, rootOn } from "../host/site";
import { lookUp } from "../plan/collections";
import { vendorOfArch } from "../plan/devices";
import type { Layout } from "../plan/layout";
import { digest, slug } from "../plan/names";
import { containerName } from "../plan/nodes";
import { describeWorker, HEAD_KEY } from "../plan/placement";
import type { RankWorker } from "../plan/plan";
import { hookWords, interpreterOf, isAsAtTerminal } from "../run/hosts/environment";
import { lineOf, needsOf, recipeOf } from "../run/reconcile/needed-variables";
import { environmentOf } from "../run/reconcile/node-changes";
import type { LaunchJob } from "../store/jobs";
import { pythonSettings } from "../store/source/python";
import type { Prepared } from "./shared/prepare";

// The variables that the build and run scripts read, worked out from the file.

function archSettings(arch: string | undefined): WorkerValues {
  const vendor = vendorOfArch(arch);
  return { arch, gpu_feature: vendor && { nvidia: "cuda", amd: "rocm" }[vendor] };
}

/** Who and where a worker is, and how to enter its environment. */
export function workerIdentity({ stack, sites, model }: Prepared, worker: RankWorker): WorkerValues {
  const { path, arch, dataPath, setup } = worker.group;
  return {
    name: describeWorker(worker),
    key: worker.key,
    base: baseAt(stack, lookUp(sites, worker.host), path),
    root: rootOn(lookUp(sites, worker.host), path),
    data_path: dataPath,
    container: containerName(worker),
    ...(setup.apptainer && { apptainer: setup.apptainer }),
    activate: hookWords(setup.activate, model.variables),
    shell: worker.key === HEAD_KEY ? setup.shell : undefined,
    as_terminal: isAsAtTerminal(model),
    ...archSettings(arch),
  };
}

export function timeoutsOf({ run }: ClusterModel): LaunchJob["timeouts"] {
  return {
    stop_seconds: run.stop_timeout,
    stall_seconds: run.stall_timeout,
    recovers: run.on_lost_host === "recover" ? 1 : undefined,
  };
}

/** What, beside its declaration, makes one Python environment differ from another. */
export function pythonPlaceOf({ chosen, model }: Prepared, { setup, env }: WorkerGroup): string {
  const settings = Object.entries(env).filter(([name]) => /^(UV|PIP)_/.test(name));
  // A new recipe may install something, and must not do so under a job that is running.
  return digest(
    [
      environmentOf(setup, chosen),
      model.publish?.build,
      settings,
      ...chosen.inHooks(settings.map(([, typed]) => typed)),
    ],
    6,
  );
}

/** All in the file that could make one worker's build differ from another's. */
export function buildKeyOf(prepared: Prepared, { group }: RankWorker): string {
  return digest([pythonPlaceOf(prepared, group), group.env, group.arch, group.dataPath]);
}

function ownerSettings(prepared: Prepared, owner: RankWorker | undefined): WorkerValues {
  if (!owner) return {};
  const { base, key } = workerIdentity(prepared, owner);
  return { owner_base: base, owner_key: key, owner_results: `${slug(owner.host)}/${owner.key}` };
}

/** For a build by these workers of one host, or with none, by the controller. `owners` has those whose trees they may share. */
export function buildSettings(
  prepared: Prepared,
  publish: Publish,
  workers: readonly RankWorker[],
  secrets: readonly string[],
  { members, owners }: Partial<Pick<Layout, "members">> & { owners?: ReadonlyMap<RankWorker, RankWorker> } = {},
): Omit<SettingsOf<"build">, "nonce"> {
  const { variables, topology, folder, env } = prepared.model;
  const python = prepared.source?.python;
  const own = workers.map((worker) => ({
    ...workerIdentity(prepared, worker),
    env: pairs(variables.expandEach(worker.group.env)),
    runs_here: true,
    python_for: python && pythonPlaceOf(prepared, worker.group),
    gpu_vendor:
      python &&
      members?.find(({ host, key, vendor }) => host === worker.host && key === worker.key && vendor !== "cpu")?.vendor,
    ...ownerSettings(prepared, owners?.get(worker)),
  }));
  const controller = (): WorkerValues => ({
    name: "the controller",
    key: "gate",
    base: controllerSite(prepared.stack).folder,
    root: resolveLocalPath(folder, topology?.controller.path ?? "."),
    env: pairs(variables.expandEach(env)),
    ...archSettings(topology?.controller.arch),
    data_path: undefined,
    container: undefined,
    activate: [],
    runs_here: false,
  });
  return {
    cwd: publish.cwd ?? ".",
    // What only a host sets is not asked of the controller.
    recipe: workers.length > 0 ? recipeOf(prepared) : variables.expand(publish.build || "").text || undefined,
    bin: publish.bin,
    interpreter: interpreterOf(prepared.model),
    command_line: lineOf(prepared),
    ...needsOf(prepared),
    ...pythonSettings(python),
    manifest: undefined,
    secrets,
    workers: (own.length > 0 ? own : [controller()]).map(assignments),
  };
}
