import * as pulumi from "@pulumi/pulumi";
import { loadFile } from "../config/load";
import { lookUp } from "../plan/collections";
import { rankTable, type RankRow } from "../plan/layout";
import { Controller } from "./controller";
import { forPulumi } from "./errors";
import { Manifest } from "./manifest";
import { prepare, type Prepared } from "./prepare";
import { declareProbes } from "./probes";
import { Run } from "./run";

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
    const layout = declareProbes(name, prepared, (host) => [lookUp(claims, host)], this);

    let run: Run | undefined;
    if (publish) {
      const { published } = new Manifest(name, { prepared, publish, after: layout }, { parent: this });
      run = new Run(name, { prepared, publish, published, layout }, { parent: this });
    }

    this.runId = run?.record.id ?? pulumi.output(undefined);
    this.ranks = (run?.record.members ?? layout.members).apply(rankTable);
    this.worldSize = this.ranks.length;
    this.hosts = pulumi.output([...prepared.sites.keys()]);
    this.registerOutputs({ runId: this.runId, worldSize: this.worldSize });
  }
}
