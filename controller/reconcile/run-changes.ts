import { createHmac } from "node:crypto";
import { plural } from "../../config/amounts";
import type { ClusterModel } from "../../config/model";
import { UserError } from "../../config/user-error";
import { digest } from "../../plan/names";
import { roleOf, type PlannedNode } from "../../plan/nodes";
import { windowOf, type Plan } from "../../plan/plan";
import { readManifest } from "../publish/manifest-file";
import { publishedTree } from "../publish/published";
import type { StackSource } from "../publish/stack-source";
import { firstFailure, mayBeRunning, runStatus, summarise, wasCutShort, type RunStatus } from "../run/status";
import type { StackRecord } from "../state/record";
import { hasKit } from "../state/work-folder";
import { envTemplates } from "./environment";
import { environmentOf, type NodeIntent } from "./node-changes";
import type { Survey } from "./survey";

/** What this operation means to do about the run. */
export interface Intent {
  /** Stands for everything that makes one run differ from another. */
  readonly key: string;
  /** The run that the file describes has yet to start. */
  readonly pending: boolean;
  /** It is pending, but waits for the one that is running. */
  readonly held: boolean;
  /** The one that is running is ended for it. */
  readonly endsRun: boolean;
  readonly publishes: boolean;
  readonly warnings: readonly string[];
}

export interface Situation {
  readonly model: ClusterModel;
  readonly plan: Plan;
  readonly memory: StackRecord;
  readonly survey: Survey;
  readonly nodeIntents: ReadonlyMap<PlannedNode, NodeIntent>;
  readonly source: StackSource | undefined;
  /** A secret of the stack's, so that the key gives nothing away about the values in `env`. */
  readonly salt: string;
}

export function decide(situation: Situation): Intent {
  const { model, memory, survey } = situation;
  const key = runKey(situation);
  const status = memory.run && runStatus(memory.run, survey.looks);
  const live = status && mayBeRunning(status) ? status : undefined;
  const pulledAway = live ? groundLost(situation, live) : [];
  const cutShort = status !== undefined && wasCutShort(status);
  const pending = memory.step("launch")?.key !== key || pulledAway.length > 0 || cutShort;
  const held = pending && live !== undefined && model.run.on_change === "keep";
  if (held && (pulledAway.length > 0 || !model.publish)) {
    const change = model.publish ? `takes ${pulledAway.join(", ")} away from` : "removes";
    throw new UserError(
      `This change ${change} run ${live.id}, which run.on_change: keep spares. Let it finish, or set run.on_change: restart.`,
    );
  }
  const nonceIsSpent = pending && memory.published?.run === memory.run?.id;
  return {
    key,
    pending,
    held,
    endsRun: pending && live !== undefined && !held,
    publishes: memory.step("publish")?.key !== key || nonceIsSpent || manifestIsLost(situation, pending),
    warnings: [
      ...(status ? describeFailure(status, pending) : []),
      ...(pending && live ? [describeChange(live, held)] : []),
    ],
  };
}

function runKey({ model, plan, memory, survey: { ledger, sites }, source, salt, nodeIntents }: Situation): string {
  const epochs = new Map(sites.map((site) => [site.name, site.epoch]));
  const workers = plan.rankWorkers.map(({ host, key, devices, group }) => {
    const { interfaceName, path, dataPath, arch, gpuRamShare, env, setup } = group;
    return [
      epochs.get(host),
      key,
      devices,
      interfaceName,
      path,
      dataPath,
      arch,
      gpuRamShare,
      Object.entries(env).sort(),
      environmentOf(setup),
    ];
  });
  const { cwd, build, build_on, bin, args, to } = model.publish ?? {};
  const { host, port } = model.topology?.controller ?? {};
  const recipe = [source?.digest, source?.commit, cwd, build, build_on, bin, args, to];
  const hub = plan.tunnels?.carriesRanks ? [epochs.get(plan.tunnels.hub)] : [];
  // A driver ends with its Ray.
  const ray = model.run.launcher === "ray" ? [...nodeIntents.values()].slice(0, 1).map(({ token }) => token) : [];
  const options = [...hub, ...optionsOf(model), ...ray];
  const open = digest([workers, recipe, model.run.interpreter, host, port, ledger.rerun, ...options]);

  const templates = [...envTemplates(model, plan), model.publish?.command ?? ""];
  const values = JSON.stringify([...model.variables.usedBy(templates)].sort());
  const hidden = createHmac("sha256", salt).update(values).digest("hex").slice(0, 8);
  // A preview without the variables cannot tell whether they have changed.
  const remembered = model.unsetInEnv.length > 0 ? memory.step("publish")?.key?.split("-")[1] : undefined;
  return `${open}-${remembered ?? hidden}`;
}

/** Only what is not the default, so that a run which an earlier release started keeps its key. */
function optionsOf(model: ClusterModel): unknown[] {
  const { launcher, max_restarts, per } = model.run;
  const { command, python } = model.publish ?? {};
  const window = windowOf(model);
  return [
    ...(launcher === "ranks" ? [] : [launcher]),
    ...(max_restarts === 0 ? [] : [max_restarts]),
    ...(window ? [{ ...window, token: undefined }, Object.entries(model.env).sort()] : []),
    ...(per === "worker" ? [per] : []),
    ...(command || python ? [{ command, python }] : []),
  ];
}

/** A failed publish leaves the old inputs in the state and no manifest on disk. */
function manifestIsLost({ memory, survey }: Situation, pending: boolean): boolean {
  const { stack } = survey.ledger;
  // On a machine that did not publish, a run that has started needs no manifest.
  if (!pending && !hasKit(stack)) return false;
  try {
    return readManifest(publishedTree(stack))?.run !== memory.published?.run;
  } catch (error) {
    if (error instanceof UserError) return true;
    throw error;
  }
}

/** The hosts and containers that ranks are running in, and that this operation removes. */
function groundLost({ survey, nodeIntents, memory }: Situation, { ranks }: RunStatus): string[] {
  const hosts = survey.leaving.map((site) => site.name).filter((name) => ranks.some(({ host }) => host === name));
  const undisturbed = new Set([...nodeIntents].flatMap(([node, { restarts }]) => (restarts ? [] : [roleOf(node)])));
  const containers = ranks.flatMap(({ worker: key, host }) => {
    const container = memory.containerOf({ key, host });
    return container && !undisturbed.has(roleOf({ key, host })) ? [`the container ${container} on ${host}`] : [];
  });
  return [...hosts, ...new Set(containers)];
}

function describeChange(status: RunStatus, held: boolean): string {
  const run = `run ${status.id} (${plural(status.ranks.length, "rank")}: ${summarise(status)})`;
  if (held) return `Leaving ${run} to finish, as run.on_change is keep. The first up after that starts the new one.`;
  return `This change ends ${run}. Set run.on_change: keep to let it finish.`;
}

function describeFailure(status: RunStatus, pending: boolean): string[] {
  if (status.state !== "failed" || (pending && !wasCutShort(status))) return [];
  const failed = firstFailure(status);
  const cause = status.lost
    ? `as ${status.lost} fell silent`
    : failed && `first at rank ${failed.rank} on ${failed.host}`;
  const next = pending
    ? "Its program did not end it, so it starts again."
    : "It runs again only after a change, or with muster:rerun.";
  return [`Run ${status.id} has failed${cause ? `, ${cause}` : ""}. ${next}`];
}
