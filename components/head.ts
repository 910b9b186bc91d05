import type { local } from "@pulumi/command";
import * as pulumi from "@pulumi/pulumi";
import type { JoinJob, StartedNode } from "../store/jobs";
import { lookUp } from "../plan/collections";
import { rayAddressOf, type PlannedNode } from "../plan/nodes";
import { step } from "./shared/command";
import { declareNode, type Upstream } from "./node";
import type { Prepared } from "./shared/prepare";

export interface HeadArgs {
  readonly prepared: Prepared;
  readonly node: PlannedNode;
  readonly claim: pulumi.Resource;
  readonly facts?: Upstream["facts"];
}

/** Ray's head. It comes up before the workers and goes down after them. */
export class Head extends pulumi.ComponentResource {
  readonly command: local.Command;
  /** Undefined when the head's commands start no Ray. */
  readonly rayAddress: pulumi.Output<string | undefined>;

  constructor(
    private readonly cluster: string,
    private readonly args: HeadArgs,
    opts?: pulumi.ComponentResourceOptions,
  ) {
    super("muster:index:Head", cluster, {}, opts);
    const { prepared, node, claim, facts } = args;
    this.command = declareNode(cluster, prepared, node, { facts }, { parent: this, dependsOn: claim });
    this.rayAddress = this.command.stdout.apply((report) => rayAddressOf(node.host, report));
    this.registerOutputs();
  }

  /** Declares the step that passes only when Ray lists each of these workers. It runs again when any of them does. */
  expect(workers: ReadonlyMap<PlannedNode, local.Command>): pulumi.Resource {
    const { prepared, node: head } = this.args;
    const { stack, sites, memory, survey, attempt } = prepared;
    const started = (
      { host, title, key, container, setup }: PlannedNode,
      command: local.Command,
    ): pulumi.Output<StartedNode> =>
      command.stdout.apply((report) => ({
        site: lookUp(sites, host),
        title,
        key,
        container,
        resources: setup.resources,
        report,
      }));
    const job = pulumi.all([
      started(head, this.command),
      pulumi.all([...workers].map(([node, command]) => started(node, command))),
    ]);
    this.rayAddress.apply((address) => {
      const offered = [...workers.keys()].some(({ setup }) => Object.keys(setup.resources).length > 0);
      if (!address && offered)
        void pulumi.log.warn("The head's commands start no Ray, so nothing offers the workers' resources.", this);
    });
    // A host that did not answer, or whose tunnel was down, may have lost its worker, and only Ray can say.
    const silent = [head, ...workers.keys()].some(({ host }) => survey.silent.includes(host));
    const doubt = !pulumi.runtime.isDryRun() && (silent || prepared.brokenParts.size > 0);
    return step<"joined">(
      `${this.cluster}-joined`,
      {
        stack,
        record: job.apply(([first, rest]): JoinJob => ({ head: first, workers: rest })),
        apply: "joined",
        facts: { attempt: doubt ? attempt : (memory.step("joined")?.attempt ?? "first") },
      },
      { parent: this },
    );
  }
}
