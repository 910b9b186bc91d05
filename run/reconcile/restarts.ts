import type { Hook } from "../../config/groups";
import { digest } from "../../plan/names";
import type { PlannedNode } from "../../plan/nodes";
import type { TunnelPlan } from "../../plan/tunnels";
import { wiringShape } from "../../plan/wiring";
import type { ChosenValues } from "./chosen-values";

// Why a node restarts, in the user's terms.

// A node's label has a short digest of each, in this order. New ones go at the end.
const FACETS = [
  "machine or folder",
  "image",
  "container's settings",
  "initialization commands",
  "env commands",
  "setup commands",
  "start commands",
  "resources",
  "tunnel",
];
const WIDTH = 3;

export function madeOf(
  node: PlannedNode,
  epoch: string | undefined,
  tunnels: TunnelPlan | undefined,
  chosen: ChosenValues,
): string {
  const { container, init, activate, setup, start, resources } = node.setup;
  const typed = (hooks: readonly Hook[] = []): string[] => {
    const texts = hooks.map((hook) => hook.typed);
    return [...texts, ...chosen.inHooks(texts)];
  };
  const facets = [
    epoch,
    container?.image,
    [node.container, container?.options, typed(container?.setup), ...chosen.inHooks(container?.options ?? [])],
    ...[init, activate, setup, start].map(typed),
    Object.entries(resources).sort(),
    wiringShape(tunnels, node),
  ];
  return facets.map((facet) => digest([facet], WIDTH)).join("");
}

export interface Restart {
  readonly dead: boolean;
  readonly followsHead: boolean;
  readonly before: string | undefined;
  readonly after: string | undefined;
}

export function whyRestarts({ dead, followsHead, before, after }: Restart): string {
  const at = (label: string, index: number): string => label.slice(index * WIDTH, (index + 1) * WIDTH);
  const changed = before && after ? FACETS.filter((_, index) => at(before, index) !== at(after, index)) : [];
  if (dead) return "it is no longer running";
  if (changed.length > 0) return `its ${new Intl.ListFormat("en-GB").format(changed)} changed`;
  return followsHead ? "the head restarts" : "its settings have changed";
}
