import { existsSync } from "node:fs";
import * as path from "node:path";
import type { NodeSetup } from "../../config/groups";
import { workFolder, type Site } from "../../host/site";
import { groupBy } from "../../plan/collections";
import { usesGpus } from "../../plan/devices";
import { digest } from "../../plan/names";
import { type PlannedNode } from "../../plan/nodes";
import { HEAD_KEY } from "../../plan/placement";
import { groupOf, type Plan } from "../../plan/plan";
import { wiringShape } from "../../plan/wiring";
import { partsOf } from "../network/parts";
import type { StackRecord } from "../../store/record";
import type { ChosenValues } from "./chosen-values";
import { madeOf } from "./restarts";
import type { Survey } from "../../sources/owned/survey";

/** What this operation means to do about one node. */
export interface NodeIntent {
  /** A new token restarts the node. Anything else that changes about it is an update, which runs no hook. */
  readonly token: string;
  /** Changes when a host that answers reports the node dead. */
  readonly generation: string;
  /** Changes when the last sync of its mounts did not finish. */
  readonly synced: string;
  /** Tells a later operation which of its settings have changed. */
  readonly madeOf: string;
  readonly dead: boolean;
  /** It exists, and will be stopped and started again. */
  readonly restarts: boolean;
}

/** What makes up the environment of a node's builds and ranks. */
export function environmentOf(
  { shell, container, apptainer = [], activate, setup }: NodeSetup,
  chosen: ChosenValues,
): unknown[] {
  const commands = [container?.setup ?? [], activate, setup].map((hooks) => hooks.map(({ typed }) => typed));
  const values = chosen.inHooks([...(container?.options ?? []), ...commands.flat()]);
  return [shell, container?.image, container?.name, container?.options, commands, ...values, ...apptainer];
}

/** All that a container is made from, its mounts too. */
export function containerToken(node: PlannedNode, plan: Plan, chosen: ChosenValues): string {
  const { setup, container } = node;
  const { image, options, detectRuntime, podman, setup: hooks = [] } = setup.container ?? {};
  const { devices, path, dataPath } = groupOf(node, plan) ?? {};
  const binds = [
    devices && [path, usesGpus(devices)],
    dataPath,
    setup.shell === "ray" && setup.mounts.map(({ to }) => to),
    ...(podman ? ["podman"] : []),
  ];
  const commands = hooks.map(({ typed }) => typed);
  const values = chosen.inHooks([...(options ?? []), ...commands]);
  return digest(container ? [container, image, options, detectRuntime, commands, binds, ...values] : null);
}

export function decideNodes(
  plan: Plan,
  memory: StackRecord,
  { ledger, looks, sites: everySite }: Survey,
  attempt: string,
  chosen: ChosenValues,
  authMode?: string,
): Map<PlannedNode, NodeIntent> {
  const sites = new Map(everySite.map((site) => [site.name, site]));
  const answers = new Map([...looks].map(([site, look]) => [site.id, look.records]));
  let head: NodeIntent | undefined;
  const decide = (node: PlannedNode): NodeIntent => {
    const { init, start, resources } = node.setup;
    const stored = memory.node(node);
    const site = sites.get(node.host);
    const gone =
      answers
        .get(site?.id ?? "")
        ?.all("alive")
        .includes(node.key) === false;
    const dead = gone && stored?.host === node.host;
    const cutShort = existsSync(path.join(workFolder(ledger.stack), `syncing.${String(site?.id)}.${node.key}`));
    const synced = cutShort ? attempt : (stored?.synced ?? "first");
    const generation = dead ? attempt : (stored?.generation ?? "first");
    const commands = [init, start].map((hooks) => hooks.map(({ typed }) => typed));
    const follows = start.length > 0 ? head : undefined;
    const own = [
      site?.epoch,
      generation,
      environmentOf(node.setup, chosen),
      containerToken(node, plan, chosen),
      commands,
      Object.entries(resources).sort(),
      ...[wiringShape(plan.tunnels, node) ?? []].flat(),
      ...(authMode && start.length > 0 ? [authMode] : []),
      ...chosen.inHooks(commands.flat()),
    ];
    const token = digest([own, follows?.token]);
    const intent = {
      token,
      generation,
      synced,
      madeOf: madeOf(node, site?.epoch, plan.tunnels, chosen),
      dead,
      restarts: stored !== undefined && stored.token !== token,
    };
    if (!node.worker) head = intent;
    return intent;
  };
  return new Map(plan.nodes.map((node) => [node, decide(node)]));
}

/**
 * Nodes and parts of tunnels to remove before any starts, by site: those that a host has and the state does not, and workers that are
 * leaving a host where another arrives. Pulumi would delete those last, while they held their ports.
 */
export function findStrays(plan: Plan, memory: StackRecord, { sites, looks }: Survey): Map<Site, readonly string[]> {
  const planned = groupBy(plan.nodes, (node) => node.host);
  const staying = new Set(sites.map((site) => site.id));
  const parts = partsOf(plan.tunnels);
  const found = [...looks].map(([site, { records }]) => {
    const here = planned.get(site.name) ?? [];
    const arrival = here.some((node) => !memory.node(node));
    const inState = (key: string): boolean => memory.node({ key, host: site.name })?.host === site.name;
    const unplanned = records.all("node").filter((key) => here.every((node) => node.key !== key));
    const nodes = unplanned.filter((key) => !inState(key) || (arrival && key !== HEAD_KEY));
    const loose = records
      .all("part")
      .filter((part) => ![...(parts.get(part) ?? []), ...memory.endsOf(part)].includes(site.name));
    return [site, [...nodes, ...loose.map((part) => `network/${part}`)]] as const;
  });
  return new Map(found.filter(([site, keys]) => staying.has(site.id) && keys.length > 0));
}
