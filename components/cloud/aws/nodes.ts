import type { InstanceArgs } from "@pulumi/aws/ec2/instance";
import * as pulumi from "@pulumi/pulumi";
import { interfaceOf } from "../../../config/aws";
import type { AwsMachine, Machine } from "../../../config/machines";
import { keptChoice } from "../../../sources/cloud/rentals";
import { INSTANCE_TYPES, locationOf } from "../../../store/stored-machine";
import { groupBy, lookUp } from "../../../plan/collections";
import { choicesOf, narrowed, type Choice } from "../../../plan/machines";
import { slug } from "../../../plan/names";
import type { Prepared } from "../../shared/prepare";
import { choose, isFirstTry } from "../choosing";
import {
  isStartedAgain,
  lifetimeFor,
  renewalOf,
  expanded,
  isConfigured,
  lifeCycle,
  machineMarks,
  stackMarks,
  type Fleet,
  type Launch,
  type Vm,
} from "../fleet";
import { Catalogue, type Image } from "./catalogue";
import { instanceArgs, tagsFor, withLifetime } from "./instance";
import { awsSdk, MAX_RETRIES } from "./sdk";

export interface AwsNodesArgs {
  readonly prepared: Prepared;
  /** One or more. */
  readonly machines: readonly AwsMachine[];
}

/** The EC2 instances of a cluster, and their security groups. */
export class AwsNodes extends pulumi.ComponentResource implements Fleet {
  readonly choices = new Map<AwsMachine, Choice>();
  private readonly region: string;
  private readonly catalogue: Catalogue;
  private readonly inside: { parent: pulumi.Resource; provider?: pulumi.ProviderResource };
  private readonly images = new Map<AwsMachine, Image>();
  /** By network. The default one has none. */
  private readonly vpcs = new Map<string, string>();

  /** Asks EC2 about every type, image, key and subnet, so that a wrong one is found before any instance is launched. */
  static async create(name: string, args: AwsNodesArgs, opts?: pulumi.ComponentResourceOptions): Promise<AwsNodes> {
    const nodes = new AwsNodes(name, args, opts);
    const types = [...groupBy(args.machines, ({ type }) => type).values()];
    await Promise.all(types.flatMap((machines) => (machines[0] ? nodes.lookUpType(machines[0], machines) : [])));
    return nodes;
  }

  private constructor(
    private readonly cluster: string,
    private readonly args: AwsNodesArgs,
    opts?: pulumi.ComponentResourceOptions,
  ) {
    super("muster:index:AwsNodes", cluster, {}, opts);
    const region = (this.region = args.machines[0]?.section.region ?? "");
    const { Provider } = awsSdk();
    const own = (): pulumi.ProviderResource =>
      new Provider(`${cluster}-${region}`, { region, maxRetries: MAX_RETRIES }, { parent: this });
    const provider = this.getProvider(INSTANCE_TYPES.aws) ?? (isConfigured("aws") ? undefined : own());
    this.inside = { parent: this, provider };
    this.catalogue = new Catalogue(region, this.inside);
    if (!provider && new pulumi.Config("aws").get("maxRetries") === undefined)
      void pulumi.log.warn(
        `Set aws:maxRetries to ${MAX_RETRIES} in this stack's config. Without it, the provider takes about 50 minutes to report a lack of capacity.`,
      );
  }

  /** An instance that stays keeps its image, so a newer one replaces nothing. */
  private async lookUpType(first: AwsMachine, machines: readonly AwsMachine[]): Promise<void> {
    const { prepared } = this.args;
    const { catalogue } = this;
    let current: Promise<Map<string, Image>> | undefined;
    for (const machine of machines) {
      const kept = keptChoice(machine, prepared.memory);
      const { image: id, rootDevice } = (kept && prepared.memory.machines.get(machine.name)) ?? {};
      const offered = kept || isFirstTry(prepared, machine) ? undefined : await catalogue.zonesOf(machine);
      const choice = kept ?? choose(prepared, machine, choicesOf(machine, offered));
      this.choices.set(machine, choice);
      this.images.set(
        machine,
        id && rootDevice ? { id, rootDevice } : lookUp(await (current ??= catalogue.imagesOf(machine)), choice.size),
      );
    }
    const subnet = interfaceOf(first.keys).SubnetId;
    if (subnet) this.vpcs.set(first.network, await catalogue.vpcOf(first, subnet));
  }

  launch(network: string, { sources, sshPorts, dependsOn }: Launch): Map<Machine, Vm> {
    const { prepared } = this.args;
    const machines = this.args.machines.filter((machine) => machine.network === network);
    if (machines.length === 0) return new Map();
    const { SecurityGroup } = awsSdk().ec2;
    const everything = { protocol: "-1", fromPort: 0, toPort: 0 };
    const group = new SecurityGroup(
      `${this.cluster}-${slug(network.replace(" ", "-"))}`,
      {
        region: this.region,
        vpcId: this.vpcs.get(network),
        namePrefix: `muster-${prepared.stack.id}-`,
        description: "SSH for one muster stack, and traffic among its instances",
        ingress: [
          ...sshPorts.map((port) => ({ protocol: "tcp", fromPort: port, toPort: port, cidrBlocks: sources })),
          { ...everything, self: true },
        ],
        egress: [{ ...everything, cidrBlocks: ["0.0.0.0/0"], ipv6CidrBlocks: ["::/0"] }],
        tags: stackMarks(prepared),
      },
      { ...this.inside, dependsOn },
    );
    return new Map(machines.map((machine) => [machine, this.declareInstance(machine, group.id)]));
  }

  private declareInstance(machine: AwsMachine, group: pulumi.Output<string>): Vm {
    const { prepared } = this.args;
    const image = lookUp(this.images, machine);
    const choice = lookUp(this.choices, machine);
    const { keys, type, index } = narrowed(machine, choice);
    const lifetime = lifetimeFor(prepared, machine);
    const marks = machineMarks(prepared, machine, choice);
    const own = keys.UserData === undefined ? undefined : expanded(prepared, keys.UserData);
    const { Instance } = awsSdk().ec2;
    const inputs: InstanceArgs = {
      ...instanceArgs(keys, choice, image),
      region: this.region,
      ami: image.id,
      vpcSecurityGroupIds: [group, ...(interfaceOf(keys).Groups ?? [])],
      userData: lifetime ? pulumi.output(own).apply((text) => withLifetime(lifetime, text)) : own,
      tags: { Name: `muster-${prepared.stack.name}-${type}-${index}`, ...tagsFor(keys, "instance"), ...marks },
      volumeTags: { ...tagsFor(keys, "volume"), ...stackMarks(prepared) },
    };
    const opts = lifeCycle(prepared, machine, inputs, ["tags", "volumeTags", "vpcSecurityGroupIds"]);
    const resource = new Instance(`${this.cluster}-${slug(machine.name)}`, inputs, {
      ...this.inside,
      ...opts,
      dependsOn: this.declareStart(machine),
    });
    const location = pulumi.all([resource.id, resource.publicIp, resource.privateIp, resource.instanceState]);
    return { resource, location: location.apply((parts) => locationOf(...parts)) };
  }

  /** It comes ahead of the instance, whose new tag then has the provider read its new address. */
  private declareStart(machine: AwsMachine): pulumi.Resource | undefined {
    const { prepared } = this.args;
    const instanceId = prepared.locations.get(machine.host)?.id;
    if (instanceId === undefined || !isStartedAgain(prepared, machine)) return undefined;
    // The SDK has it in this module by mistake.
    const { InstanceState } = awsSdk().ec2transitgateway;
    const name = `${this.cluster}-${slug(machine.name)}-${String(renewalOf(prepared, machine))}`;
    return new InstanceState(name, { region: this.region, instanceId, state: "running" }, this.inside);
  }

  close(): void {
    this.registerOutputs();
  }
}
