import * as pulumi from "@pulumi/pulumi";
import { mayChangeZone } from "../../../config/aws";
import type { AwsMachine } from "../../../config/machines";
import { formatProblems, InputError, problemAt } from "../../../config/problems";
import { sizesOf } from "../../../plan/machines";
import { lackOfDriver } from "../../../plan/money";
import { asking } from "../fleet";
import { awsSdk } from "./sdk";

export interface Image {
  /** Undefined where a launch template names it. */
  readonly id?: string;
  readonly rootDevice: string;
  /** The size of its root device, in GiB. */
  readonly size?: number;
  /** The launch template asks for spot. */
  readonly isSpot?: boolean;
}

function canonicalAccount(region: string): string {
  return region.startsWith("cn-") ? "837727238323" : region.startsWith("us-gov-") ? "513442679011" : "099720109477";
}

// The names of distributions' own images.
const HAS_NO_DRIVER =
  /^(ubuntu(-minimal|-pro-server)?\/images|debian-\d|al20\d\d-ami-(minimal-)?20|amzn2-ami-(hvm|kernel)|RHEL-|Rocky-)/;

/** What EC2 says of one region. Each question is asked once. */
export class Catalogue {
  private readonly answers = new Map<string, Promise<unknown>>();

  constructor(
    private readonly region: string,
    private readonly opts: pulumi.InvokeOptions,
  ) {}

  private ask<Args, Answer>(
    machine: AwsMachine,
    what: string,
    lookUp: (args: Args & { region: string }, opts: pulumi.InvokeOptions) => Promise<Answer>,
    args: Args,
  ): Promise<Answer> {
    if (!this.answers.has(what))
      this.answers.set(what, asking(machine, what, lookUp({ ...args, region: this.region }, this.opts)));
    return this.answers.get(what) as Promise<Answer>;
  }

  async vpcOf(machine: AwsMachine, id: string): Promise<string> {
    return (await this.ask(machine, `the subnet ${id}`, awsSdk().ec2.getSubnet, { id })).vpcId;
  }

  /** By size. The region's own zones alone have default subnets. */
  async zonesOf(machine: AwsMachine): Promise<Map<string, string[]>> {
    const zones = async (size: string): Promise<[string, string[]]> => {
      const query = { locationType: "availability-zone", filters: [{ name: "instance-type", values: [size] }] };
      const offered = await this.ask(machine, `the zones of ${size}`, awsSdk().ec2.getInstanceTypeOfferings, query);
      return [size, offered.locations.filter((zone) => zone.length === this.region.length + 1).sort()];
    };
    return new Map(mayChangeZone(machine.keys) ? await Promise.all(sizesOf(machine).map(zones)) : []);
  }

  /** By size. It checks every choice, so that a wrong one is found before the first is launched. */
  async imagesOf(machine: AwsMachine): Promise<Map<string, Image>> {
    const { KeyName: keyName } = machine.keys;
    const [images] = await Promise.all([
      Promise.all(sizesOf(machine).map(async (size) => [size, await this.imageFor(machine, size)] as const)),
      this.ask(machine, `the key pair ${keyName}`, awsSdk().ec2.getKeyPair, { keyName }),
    ]);
    const name = images[0]?.[1].name ?? "";
    if (machine.keys.ImageId && HAS_NO_DRIVER.test(name) && lackOfDriver(machine).length > 0)
      await pulumi.log.warn(formatProblems(lackOfDriver(machine)));
    return new Map(images);
  }

  private async imageFor(machine: AwsMachine, instanceType: string): Promise<Image & { name?: string }> {
    const { ec2 } = awsSdk();
    const { ImageId, BlockDeviceMappings, LaunchTemplate: given } = machine.keys;
    const which = given && { id: given.LaunchTemplateId, name: given.LaunchTemplateName };
    const [{ supportedArchitectures }, template] = await Promise.all([
      this.ask(machine, `the instance type ${instanceType}`, ec2.getInstanceType, { instanceType }),
      which && this.ask(machine, `the launch template ${String(which.id ?? which.name)}`, ec2.getLaunchTemplate, which),
    ]);
    const isSpot = template?.instanceMarketOptions.some(({ marketType }) => marketType === "spot");
    const id = ImageId ?? template?.imageId;
    // A template may name a parameter, which only EC2 resolves.
    if (id && !id.startsWith("ami-")) return { rootDevice: "/dev/sda1", isSpot };

    const ubuntu = `ubuntu/images/hvm-ssd-gp3/ubuntu-noble-24.04-${supportedArchitectures.includes("arm64") ? "arm64" : "amd64"}-server-*`;
    const query = id
      ? { filters: [{ name: "image-id", values: [id] }], includeDeprecated: true }
      : { filters: [{ name: "name", values: [ubuntu] }], owners: [canonicalAccount(this.region)], mostRecent: true };
    const image = await this.ask(machine, `the image ${id || ubuntu}`, ec2.getAmi, query);
    const { rootDeviceName: rootDevice, architecture, name } = image;
    const refuse = (message: string, fix: string): never => {
      throw new InputError([problemAt(machine.place, `aws_nodes.${machine.type}: ${message}`, fix)]);
    };
    if (!supportedArchitectures.includes(architecture))
      refuse(`${image.id} is for ${architecture}, which ${instanceType} does not run`, "change one of the two");
    if (BlockDeviceMappings.some(({ DeviceName, Ebs }) => DeviceName === rootDevice && (!Ebs || Ebs.SnapshotId)))
      refuse(`${rootDevice} is the root device, which comes from the image`, "give it Ebs, without SnapshotId");
    const size = image.blockDeviceMappings.find(({ deviceName }) => deviceName === rootDevice)?.ebs.volume_size;
    return {
      id: id && !ImageId ? undefined : image.id,
      name,
      rootDevice,
      size: size ? Number(size) : undefined,
      isSpot,
    };
  }
}
