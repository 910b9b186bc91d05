import type { InstanceArgs } from "@pulumi/aws/ec2/instance";
import * as pulumi from "@pulumi/pulumi";
import { interfaceOf } from "../../../config/aws";
import type { AwsMachine, Machine } from "../../../config/machines";
import { InputError, problemAt } from "../../../config/problems";
import { awsLocation, INSTANCE_TYPES } from "../../../controller/state/stored-machine";
import { groupBy, lookUp } from "../../../plan/collections";
import { slug } from "../../../plan/names";
import type { Prepared } from "../../prepare";
import {
  asking,
  expanded,
  isConfigured,
  lifeCycle,
  machineMarks,
  stackMarks,
  type Fleet,
  type Launch,
  type Vm,
} from "../fleet";
import { instanceArgs, tagsFor, withLifetime } from "./instance";
import { awsSdk } from "./sdk";

export interface AwsNodesArgs {
  readonly prepared: Prepared;
  /** One or more. */
  readonly machines: readonly AwsMachine[];
}

interface Image {
  readonly id: string;
  readonly rootDevice: string;
}

function canonicalAccount(region: string): string {
  return region.startsWith("cn-") ? "837727238323" : region.startsWith("us-gov-") ? "513442679011" : "099720109477";
}

/** The EC2 instances of a cluster, and their security groups. */
export class AwsNodes extends pulumi.ComponentResource implements Fleet {
  private readonly region: string;
  private readonly inside: { parent: pulumi.Resource; provider?: pulumi.ProviderResource };
  private readonly images = new Map<AwsMachine, Image>();
  /** By network. The default one has none. */
  private readonly vpcs = new Map<string, string>();

  /** Asks EC2 about every type, image, key and subnet, so that a wrong one is found before any instance is launched. */
  static async create(name: string, args: AwsNodesArgs, opts?: pulumi.ComponentResourceOptions): Promise<AwsNodes> {
    const nodes = new AwsNodes(name, args, opts);
    const types = [...groupBy(args.machines, ({ type }) => type).values()];
    await Promise.all(types.map((machines) => nodes.lookUpType(machines)));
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
    const own = (): pulumi.ProviderResource => new Provider(`${cluster}-${region}`, { region }, { parent: this });
    const provider = this.getProvider(INSTANCE_TYPES.aws) ?? (isConfigured("aws") ? undefined : own());
    this.inside = { parent: this, provider };
  }

  /** An instance that stays keeps its image, so a newer one replaces nothing. */
  private async lookUpType(machines: readonly AwsMachine[]): Promise<void> {
    const { memory, locations } = this.args.prepared;
    let current: Image | undefined;
    for (const machine of machines) {
      const { image: id, rootDevice } = (locations.has(machine.host) && memory.machines.get(machine.name)) || {};
      this.images.set(
        machine,
        id && rootDevice ? { id, rootDevice } : (current ??= await this.checkAndFindImage(machine, id)),
      );
    }
    const [first] = machines;
    const id = first && interfaceOf(first.keys).SubnetId;
    if (!id) return;
    const subnet = await asking(
      first,
      `the subnet ${id}`,
      awsSdk().ec2.getSubnet({ id, region: this.region }, this.inside),
    );
    this.vpcs.set(first.network, subnet.vpcId);
  }

  private async checkAndFindImage(machine: AwsMachine, kept: string | undefined): Promise<Image> {
    const { ec2 } = awsSdk();
    const { InstanceType: instanceType, KeyName: keyName, ImageId = kept, BlockDeviceMappings } = machine.keys;
    const { region, inside } = this;
    const [{ supportedArchitectures }] = await Promise.all([
      asking(machine, `the instance type ${instanceType}`, ec2.getInstanceType({ instanceType, region }, inside)),
      asking(machine, `the key pair ${keyName}`, ec2.getKeyPair({ keyName, region }, inside)),
    ]);
    const ubuntu = `ubuntu/images/hvm-ssd/ubuntu-jammy-22.04-${supportedArchitectures.includes("arm64") ? "arm64" : "amd64"}-server-*`;
    const query = ImageId
      ? { filters: [{ name: "image-id", values: [ImageId] }], includeDeprecated: true }
      : { filters: [{ name: "name", values: [ubuntu] }], owners: [canonicalAccount(region)], mostRecent: true };
    const image = await asking(machine, `the image ${ImageId ?? ubuntu}`, ec2.getAmi({ ...query, region }, inside));
    const refuse = (message: string, fix: string): never => {
      throw new InputError([problemAt(machine.place, `aws_nodes.${machine.type}: ${message}`, fix)]);
    };
    if (!supportedArchitectures.includes(image.architecture))
      refuse(`${image.id} is for ${image.architecture}, which ${instanceType} does not run`, "change one of the two");
    if (
      BlockDeviceMappings.some(({ DeviceName, Ebs }) => DeviceName === image.rootDeviceName && (!Ebs || Ebs.SnapshotId))
    )
      refuse(
        `${image.rootDeviceName} is the root device, which comes from the image`,
        "give it Ebs, without SnapshotId",
      );
    return { id: image.id, rootDevice: image.rootDeviceName };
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
    const { keys, type, index } = machine;
    const { max_lifetime: lifetime } = keys;
    const [image, marks] = [lookUp(this.images, machine), machineMarks(prepared, machine)];
    const own = keys.UserData === undefined ? undefined : expanded(prepared, keys.UserData);
    const { Instance } = awsSdk().ec2;
    const inputs: InstanceArgs = {
      ...instanceArgs(keys, image.rootDevice),
      region: this.region,
      ami: image.id,
      vpcSecurityGroupIds: [group, ...(interfaceOf(keys).Groups ?? [])],
      userData: lifetime ? pulumi.output(own).apply((text) => withLifetime(lifetime, text)) : own,
      tags: { Name: `muster-${prepared.stack.name}-${type}-${index}`, ...tagsFor(keys, "instance"), ...marks },
      volumeTags: { ...tagsFor(keys, "volume"), ...stackMarks(prepared) },
    };
    const opts = lifeCycle(prepared, machine, inputs, ["tags", "volumeTags", "vpcSecurityGroupIds"]);
    const resource = new Instance(`${this.cluster}-${slug(machine.name)}`, inputs, { ...this.inside, ...opts });
    const location = pulumi.all([resource.id, resource.publicIp, resource.privateIp]);
    return { resource, location: location.apply((parts) => awsLocation(...parts)) };
  }

  close(): void {
    this.registerOutputs();
  }
}
