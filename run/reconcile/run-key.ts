import { createHmac } from "node:crypto";
import type { WorkerGroup } from "../../config/groups";
import { checkpointOf } from "../../config/job";
import type { ClusterModel } from "../../config/model";
import { digest } from "../../plan/names";
import { needsNode, type PlannedNode } from "../../plan/nodes";
import { windowOf, type Plan } from "../../plan/plan";
import type { Survey } from "../../sources/owned/survey";
import type { StackRecord } from "../../store/record";
import type { SourceState } from "../../store/source/published";
import { envTemplates } from "../hosts/environment";
import type { ChosenValues } from "./chosen-values";
import { environmentOf, type NodeIntent } from "./node-changes";

interface Makings {
  readonly model: ClusterModel;
  readonly memory: StackRecord;
  readonly source: SourceState | undefined;
  readonly salt: string;
  readonly chosen: ChosenValues;
}

interface Placed extends Makings {
  readonly plan: Plan;
  readonly survey: Survey;
  readonly nodeIntents: ReadonlyMap<PlannedNode, NodeIntent>;
}

/** Stands for everything that makes one run differ from another. */
export function runKey(placed: Placed): string {
  const { model, plan, survey, nodeIntents } = placed;
  const epochs = new Map(survey.sites.map((site) => [site.name, site.epoch]));
  const workers = plan.rankWorkers.map(({ host, key, group }) => [epochs.get(host), key, ...settingsOf(group, placed)]);
  const hub = plan.tunnels?.carriesRanks ? [epochs.get(plan.tunnels.hub)] : [];
  // A driver ends with its Ray.
  const ray = model.run.launcher === "ray" ? [...nodeIntents.values()].slice(0, 1).map(({ token }) => token) : [];
  const { setup } = model.joiner ?? {};
  const joiners =
    setup && needsNode(setup) ? [environmentOf(setup, placed.chosen), setup.init.map(({ typed }) => typed)] : [];
  const slurm = model.slurm ? [model.slurm.gpus, model.slurm.options] : [];
  const open = [
    workers,
    ...programOf(placed, survey.ledger.rerun),
    ...hub,
    ...optionsOf(model),
    ...ray,
    ...joiners,
    ...slurm,
  ];
  return withValues(placed, open, envTemplates(model, plan), placed.memory.step("publish")?.key);
}

/** As `runKey`, without the hosts and how failures are met. A run with the same one is the same experiment, and may go on from its checkpoint. */
export function jobKey(makings: Makings, rerun: string | undefined): string {
  const { model, memory } = makings;
  const groups = model.groups.filter(({ devices }) => devices);
  const open = [
    groups.map((group) => [group.count, ...settingsOf(group, makings)]),
    ...programOf(makings, rerun),
    ...optionsOf({ ...model, run: { ...model.run, max_restarts: 0, stall_timeout: undefined } }),
  ];
  const templates = [model.env, ...groups.map(({ env }) => env)].flatMap((env) => Object.values(env));
  return withValues(makings, open, templates, memory.step("launch")?.job);
}

function settingsOf(group: WorkerGroup, { chosen }: Makings): unknown[] {
  const { devices, interfaceName, path, dataPath, arch, gpuRamShare, env, setup } = group;
  return [
    devices,
    interfaceName,
    path,
    dataPath,
    arch,
    gpuRamShare,
    Object.entries(env).sort(),
    environmentOf(setup, chosen),
  ];
}

function programOf({ model, source, chosen }: Makings, rerun: string | undefined): unknown[] {
  const { cwd, build, build_on, bin, args, to } = model.publish ?? {};
  const { host, port } = model.topology?.controller ?? {};
  return [
    [source?.digest, source?.commit, cwd, build, build_on, bin, args, to, ...chosen.inBuild()],
    model.run.interpreter,
    host,
    port,
    rerun,
    ...(source?.inputs ?? []).map(({ id }) => id),
  ];
}

function withValues(
  { model, salt }: Makings,
  open: unknown[],
  templates: readonly string[],
  stored: string | undefined,
): string {
  const values = JSON.stringify([...model.variables.usedBy([...templates, model.publish?.command ?? ""])].sort());
  const hidden = createHmac("sha256", salt).update(values).digest("hex").slice(0, 8);
  // A preview without the variables cannot tell whether they have changed.
  const remembered = model.unsetInEnv.length > 0 ? stored?.split("-")[1] : undefined;
  return `${digest(open)}-${remembered ?? hidden}`;
}

/** Only what is not the default, so that a run which an earlier release started keeps its key. */
function optionsOf(model: ClusterModel): unknown[] {
  const { launcher, max_restarts, per, stall_timeout } = model.run;
  const { command, python } = model.publish ?? {};
  const window = windowOf(model);
  const { path: checkpoint, shared } = checkpointOf(model.run) ?? {};
  return [
    ...(launcher === "ranks" ? [] : [launcher]),
    ...(max_restarts === 0 ? [] : [max_restarts]),
    ...(window ? [{ ...window, token: undefined }, Object.entries(model.env).sort()] : []),
    ...(per && per !== "rank" ? [per] : []),
    ...(command || python ? [{ command, python }] : []),
    ...(checkpoint === undefined ? [] : [{ checkpoint, shared }]),
    // Python prints its stacks only if it was started for that.
    ...(stall_timeout === undefined ? [] : ["stall_timeout"]),
  ];
}
