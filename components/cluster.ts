import * as pulumi from "@pulumi/pulumi";
import { loadFile } from "../config/load";
import { groupBy, lookUp } from "../plan/collections";
import { rankTable, type RankRow } from "../plan/layout";
import { Controller } from "./controller";
import { forPulumi } from "./errors";
import { Head } from "./head";
import { Manifest } from "./manifest";
import { prepare, type Prepared } from "./prepare";
import { declareProbes } from "./probes";
import { Run } from "./run";
import { Worker } from "./worker";

export interface ClusterArgs {
  /** The cluster's YAML file. */
  readonly file: string;
  /**
   * Replaces `publish.args`. A change publishes and runs again.
   * @default the file's
   */
  readonly args?: readonly string[];
  /**
   * Values for `${NAME}`, which come before the environment's.
   * @default none
   */
  readonly vars?: Readonly<Record<string, string>>;
  /**
   * Any new value publishes and runs again.
   * @default the last value
   */
  readonly rerun?: string;
}

/** The machines, workers and run of one cluster file. */
export class Cluster extends pulumi.ComponentResource {
  /** The nonce of the run that has started, or undefined when the file publishes nothing. */
  readonly runId: pulumi.Output<string | undefined>;
  readonly worldSize: pulumi.Output<number>;
  readonly ranks: pulumi.Output<RankRow[]>;
  readonly hosts: pulumi.Output<string[]>;
  /** The head's host and port, or undefined when there is no Ray. */
  readonly rayAddress: pulumi.Output<string | undefined>;

  /** The stack's state and its hosts are read before any resource is declared, which a constructor cannot await. */
  static async create(name: string, args: ClusterArgs, opts?: pulumi.ComponentResourceOptions): Promise<Cluster> {
    try {
      const model = loadFile(args.file, { variables: { ...process.env, ...args.vars } });
      const publish = model.publish && { ...model.publish, args: [...(args.args ?? model.publish.args)] };
      return new Cluster(name, await prepare(name, { ...model, publish }, args.rerun), opts);
    } catch (error) {
      throw forPulumi(error);
    }
  }

  private constructor(name: string, prepared: Prepared, opts?: pulumi.ComponentResourceOptions) {
    super("muster:index:Cluster", name, {}, opts);
    const { publish } = prepared.model;
    const { claims } = new Controller(name, prepared, { parent: this });
    const lastOnHost = new Map(claims);
    const head = this.declareNodes(name, prepared, lastOnHost);
    const layout = declareProbes(name, prepared, lastOnHost, head?.joined, this);

    let run: Run | undefined;
    if (publish) {
      const { published } = new Manifest(name, { prepared, publish, after: layout }, { parent: this });
      run = new Run(name, { prepared, publish, published, layout }, { parent: this });
    }

    this.runId = run?.record.id ?? pulumi.output(undefined);
    this.ranks = (run?.record.members ?? layout.members).apply(rankTable);
    this.worldSize = this.ranks.length;
    this.hosts = pulumi.output([...prepared.sites.keys()]);
    this.rayAddress = head?.rayAddress ?? pulumi.output(undefined);
    this.registerOutputs({ runId: this.runId, worldSize: this.worldSize, rayAddress: this.rayAddress });
  }

  /** The head, the workers, and the check that they have joined it. */
  private declareNodes(
    name: string,
    prepared: Prepared,
    lastOnHost: Map<string, pulumi.Resource>,
  ): { rayAddress: pulumi.Output<string | undefined>; joined?: pulumi.Resource } | undefined {
    const byType = groupBy(prepared.plan.nodes, (node) => node.worker?.type);
    const [node] = byType.get(undefined) ?? [];
    const head = node && new Head(name, { prepared, node, claim: lookUp(lastOnHost, node.host) }, { parent: this });
    if (head) lastOnHost.set(node.host, head.command);
    const workers = [...byType].flatMap(([type, nodes]) =>
      type === undefined
        ? []
        : [...new Worker(name, { prepared, type, nodes, head: head?.command, lastOnHost }, { parent: this }).commands],
    );
    const joining = new Map(workers.filter(([worker]) => worker.setup.start.length > 0));
    return head && { rayAddress: head.rayAddress, joined: joining.size > 0 ? head.expect(joining) : undefined };
  }
}
