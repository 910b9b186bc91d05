// A run with one worker on one host waits there, and takes its GPUs only at its turn: see turn.sh.
import { hasChoice } from "./places";
import type { ClusterModel } from "../config/model";
import { allot, suitableGpus } from "./devices";
import { asIfFree } from "./fitting";
import { IN_USE_FROM } from "./gpu-use";
import { allGpus } from "./gpus";
import { windowOf, type Plan, type RankWorker } from "./plan";
import type { Records } from "./records";

/** Undefined where the run needs its controller to start. */
export function soleWorkerOf(model: ClusterModel, plan: Plan): RankWorker | undefined {
  const [worker] = plan.rankWorkers;
  const { launcher, on_lost_host } = model.run;
  const isAlone = plan.workers.length === 1 && !model.head && model.machines.size === 0 && !windowOf(model);
  const isPlain = launcher === "ranks" && on_lost_host !== "recover" && !model.slurm && !hasChoice(model);
  return isAlone && isPlain ? worker : undefined;
}

/** The host as the worker is to find it. `auto` does not wait for a GPU that a program outside muster is at work on. */
export function atTurn(worker: RankWorker, probe: Records): Records {
  const withOutsiders = probe.without(["held", "ticket"]);
  if (worker.devices === "auto" && allot([worker], withOutsiders, { problems: [], notes: [] }).size > 0)
    return withOutsiders;
  return asIfFree(probe);
}

/** As turn.awk takes it: the GPUs that the worker could take, each with the use from which it is left alone. */
export function candidatesOf(worker: RankWorker, probe: Records): string[] {
  const { devices: wanted } = worker;
  const { vendor, devices = [] } = suitableGpus(worker, probe) ?? {};
  const gpus = allGpus(probe).filter((gpu) => gpu.vendor === vendor);
  return (Array.isArray(wanted) ? wanted : devices).flatMap((number) =>
    gpus
      .filter(({ index }) => index === number)
      .map(({ uuid, bytes = 0, model = "an unknown model", isBuiltIn }) => {
        const takesAny = wanted === "all" || Array.isArray(wanted) || isBuiltIn;
        const limit = takesAny ? 0 : Math.max(IN_USE_FROM, wanted === "auto" ? Math.floor(bytes / 2) + 1 : 0);
        return `${number} ${uuid || "-"} ${limit} ${model}`;
      }),
  );
}
