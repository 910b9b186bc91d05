import * as pulumi from "@pulumi/pulumi";
import type { local } from "@pulumi/command";
import { slug } from "../plan/names";
import type { PlannedNode } from "../plan/nodes";
import { declareNode, type Upstream } from "./node";
import type { Prepared } from "./shared/prepare";

export interface WorkerArgs extends Upstream {
  readonly prepared: Prepared;
  readonly type: string;
  readonly nodes: readonly PlannedNode[];
  /** The last step on each host so far. Each worker follows it and takes its place, so a host's workers go in turn. */
  readonly lastOnHost: Map<string, pulumi.Resource>;
}

/** The workers of one node type, with one Command each. */
export class Worker extends pulumi.ComponentResource {
  readonly commands = new Map<PlannedNode, local.Command>();

  constructor(
    cluster: string,
    { prepared, type, nodes, head, facts, lastOnHost }: WorkerArgs,
    opts?: pulumi.ComponentResourceOptions,
  ) {
    super("muster:index:Worker", `${cluster}-${slug(type)}`, {}, opts);
    for (const node of nodes) {
      const dependsOn = [lastOnHost.get(node.host), head].filter((resource) => resource !== undefined);
      const command = declareNode(cluster, prepared, node, { head, facts }, { parent: this, dependsOn });
      lastOnHost.set(node.host, command);
      this.commands.set(node, command);
    }
    this.registerOutputs();
  }
}
