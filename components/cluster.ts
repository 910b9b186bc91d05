import * as pulumi from "@pulumi/pulumi";
import { groupBy, lookUp } from "../plan/collections";
import { rankTable, type RankRow } from "../plan/layout";
import { hostsNeedingSudo } from "../plan/tunnels";
import { emptyAheadOfUp } from "../run/steps/emptying";
import { heedRequest } from "../store/request";
import { launchAll, locate } from "./cloud/fleet";
import { Controller } from "./controller";
import { Head } from "./head";
import { declareListener } from "./listener";
import { declareSetup, fleetsOf } from "./machine";
import { Manifest } from "./manifest";
import { declareProbes, declareWait } from "./probes";
import { Run } from "./run";
import type { ClusterArgs } from "./shared/cluster-args";
import { forPulumi } from "./shared/errors";
import { prepare, type Preparation, type Prepared } from "./shared/prepare";
import { requestOf } from "./shared/request";
import { Tunnel } from "./tunnel";
import { Worker } from "./worker";

/** The machines, workers and run of one cluster. */
export class Cluster extends pulumi.ComponentResource {
  /** The nonce of the run that has started, or undefined when the file publishes nothing. */
  declare readonly runId: pulumi.Output<string | undefined>;
  declare readonly worldSize: pulumi.Output<number>;
  declare readonly ranks: pulumi.Output<RankRow[]>;
  declare readonly hosts: pulumi.Output<string[]>;
  /** The head's host and port, or undefined when there is no Ray. */
  declare readonly rayAddress: pulumi.Output<string | undefined>;

  /** What is declared depends on the stack's state, its hosts and its VMs, which a constructor cannot await. */
  static async create(name: string, args: ClusterArgs, opts?: pulumi.ComponentResourceOptions): Promise<Cluster> {
    try {
      heedRequest();
      const { request, upstream } = await requestOf(name, args);
      const preparation = await prepare(request);
      const cluster = new Cluster(name, opts);
      const outputs = cluster.declareWork(await cluster.declareHosts(preparation, upstream));
      cluster.registerOutputs({ runId: outputs.runId, worldSize: outputs.worldSize, rayAddress: outputs.rayAddress });
      return Object.assign(cluster, outputs);
    } catch (error) {
      throw forPulumi(error);
    }
  }

  private constructor(
    private readonly clusterName: string,
    opts?: pulumi.ComponentResourceOptions,
  ) {
    super("muster:index:Cluster", clusterName, {}, opts);
  }

  /** The owned hosts come first, so that no VM is billed for a cluster that they cannot be part of. */
  private async declareHosts(preparation: Preparation, upstream?: pulumi.Output<unknown>): Promise<Hosts> {
    const name = this.clusterName;
    const { expected } = preparation;
    const { tunnels } = expected.plan;
    const fleets = await fleetsOf(name, expected, this);
    await preparation.begin();
    if (!pulumi.runtime.isDryRun()) await emptyAheadOfUp(expected);
    const { ledger, claims } = new Controller(name, { prepared: expected, upstream }, { parent: this });
    const lastOnHost = new Map(claims);
    const checks = [...hostsNeedingSudo(tunnels)].flatMap((host) => claims.get(host) ?? []);
    const openHub = (prepared: Prepared): Tunnel | undefined =>
      tunnels && new Tunnel(name, { prepared, tunnels, lastOnHost, checks }, { parent: this });

    const early = tunnels && claims.has(tunnels.hub) ? openHub(expected) : undefined;
    const vms = launchAll(expected, fleets, [ledger, ...claims.values(), ...(early?.home ?? [])]);
    const prepared = await preparation.settle(await locate(vms, expected.locations));
    for (const [machine, { resource }] of vms)
      lastOnHost.set(machine.host, declareSetup(name, prepared, machine, { parent: this, dependsOn: resource }));
    return { prepared, ledger, lastOnHost, tunnel: early ?? openHub(prepared) };
  }

  private declareWork({ prepared, ledger, lastOnHost, tunnel }: Hosts): Outputs {
    const name = this.clusterName;
    const { plan, model } = prepared;
    const { publish } = model;
    const byType = groupBy(plan.nodes, (node) => node.worker?.type);
    const [node] = byType.get(undefined) ?? [];
    const head =
      node &&
      new Head(name, { prepared, node, claim: lookUp(lastOnHost, node.host), facts: tunnel?.facts }, { parent: this });
    if (head) lastOnHost.set(node.host, head.command);
    const { facts, links } = tunnel?.connect(prepared, head?.command) ?? {};
    const workers = [...byType].flatMap(([type, nodes]) =>
      type === undefined
        ? []
        : [
            ...new Worker(name, { prepared, type, nodes, head: head?.command, facts, lastOnHost }, { parent: this })
              .commands,
          ],
    );
    const joining = new Map(workers.filter(([worker]) => worker.setup.start.length > 0));
    const joined = joining.size > 0 ? head?.expect(joining) : undefined;
    const routed = plan.tunnels?.carriesRanks ? links : undefined;
    const layout = prepared.wait
      ? declareWait(name, prepared, lastOnHost, this)
      : declareProbes(name, prepared, lastOnHost, { joined, routed }, this);

    let run: Run | undefined;
    if (publish) {
      const listener = declareListener(name, prepared, { parent: this, dependsOn: ledger });
      const { published } = new Manifest(name, { prepared, publish, after: layout, ledger }, { parent: this });
      run = new Run(name, { prepared, publish, published, layout, listener }, { parent: this });
    }
    const ranks = (run?.record?.members ?? layout.members).apply(rankTable);
    return {
      runId: run?.record?.id ?? pulumi.output(undefined),
      ranks,
      worldSize: ranks.length,
      hosts: pulumi.output(plan.hosts.map((host) => host.name)),
      rayAddress: head?.rayAddress ?? pulumi.output(undefined),
    };
  }
}

type Outputs = Pick<Cluster, "runId" | "worldSize" | "ranks" | "hosts" | "rayAddress">;

interface Hosts {
  readonly prepared: Prepared;
  readonly ledger: pulumi.Resource;
  /** The last step on each host so far. Whatever acts on a host follows it. */
  readonly lastOnHost: Map<string, pulumi.Resource>;
  readonly tunnel?: Tunnel;
}
