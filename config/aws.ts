import { z } from "zod";
import { bootText, oneOrMore, quantity, rentedShape, spotWish, sshAllow, toggle, word } from "./cloud-keys";
import { fault, under, type Fault } from "./topology-rules";
import { hinted, matching, oneOf, singleLine, text } from "./values";

// Beside CHIA's keys, a type takes those of EC2's RunInstances that Pulumi's Instance can express.

const words = z.array(singleLine).optional();
const cannot = (...keys: string[]): Record<string, string> =>
  Object.fromEntries(keys.map((key) => [key, "remove it; Pulumi's AWS provider cannot express it on an instance"]));

const blockDevice = z.object({
  DeviceName: singleLine,
  VirtualName: word,
  NoDevice: text.optional(),
  Ebs: hinted(
    z.object({
      DeleteOnTermination: toggle,
      Encrypted: toggle,
      Iops: quantity,
      KmsKeyId: word,
      SnapshotId: word,
      Throughput: quantity,
      VolumeSize: quantity,
      VolumeType: word,
    }),
    { advice: cannot("OutpostArn", "VolumeInitializationRate", "AvailabilityZone", "AvailabilityZoneId") },
  ).optional(),
});

const market = z.object({
  MarketType: oneOf(["spot", "capacity-block"]),
  SpotOptions: hinted(
    z.object({
      InstanceInterruptionBehavior: oneOf(["terminate", "stop", "hibernate"]).optional(),
      MaxPrice: matching(/^\d*\.?\d+$/, "a price in dollars an hour, such as 0.60").optional(),
      SpotInstanceType: oneOf(["one-time", "persistent"]).optional(),
      ValidUntil: word,
    }),
    { advice: cannot("BlockDurationMinutes") },
  ).optional(),
});

const addressing = {
  SubnetId: word,
  PrivateIpAddress: word,
  Ipv6AddressCount: quantity,
};

const networkInterface = hinted(
  z.object({
    ...addressing,
    DeviceIndex: oneOf(["0"], { expects: "0; only the first interface can be described" }).optional(),
    AssociatePublicIpAddress: toggle,
    DeleteOnTermination: oneOf(["true", "True"], { expects: "true; the interface goes with its instance" }).optional(),
    Groups: words,
  }),
  { advice: cannot("InterfaceType", "NetworkInterfaceId", "NetworkCardIndex", "EnaSrdSpecification", "Description") },
);

const tagSpecification = z.object({
  ResourceType: oneOf(["instance", "volume"], { expects: "instance or volume; no other can be tagged at launch" }),
  Tags: z.array(z.object({ Key: singleLine, Value: text.default("") })),
});

const placement = hinted(
  z.object({
    AvailabilityZone: word,
    GroupId: word,
    GroupName: word,
    HostId: word,
    HostResourceGroupArn: word,
    PartitionNumber: quantity,
    Tenancy: word,
  }),
  { advice: cannot("Affinity", "SpreadDomain", "AvailabilityZoneId") },
);

const metadataOptions = z.object({
  HttpEndpoint: oneOf(["enabled", "disabled"]).optional(),
  HttpProtocolIpv6: oneOf(["enabled", "disabled"]).optional(),
  HttpPutResponseHopLimit: quantity,
  HttpTokens: oneOf(["required"], { expects: "required; muster launches nothing without IMDSv2" }).optional(),
  InstanceMetadataTags: oneOf(["enabled", "disabled"]).optional(),
});

const USE_COUNT = "set count in its place";

const awsType = hinted(
  z.object({
    KeyName: singleLine,
    InstanceType: oneOrMore(matching(/^[a-z][\w-]*\.[\w-]+$/, "an EC2 instance type such as c5.9xlarge")),
    spot: spotWish.optional(),
    ImageId: matching(/^ami-[\da-f]+$/, "an image's id, such as ami-0123456789abcdef0").optional(),
    ...rentedShape,
    ...addressing,
    BlockDeviceMappings: z.array(blockDevice).default([]),
    CapacityReservationSpecification: z
      .object({
        CapacityReservationPreference: word,
        CapacityReservationTarget: z
          .object({ CapacityReservationId: word, CapacityReservationResourceGroupArn: word })
          .optional(),
      })
      .optional(),
    CpuOptions: z.object({ AmdSevSnp: word, CoreCount: quantity, ThreadsPerCore: quantity }).optional(),
    CreditSpecification: z.object({ CpuCredits: singleLine }).optional(),
    DisableApiStop: toggle,
    DisableApiTermination: toggle,
    EbsOptimized: toggle,
    EnablePrimaryIpv6: toggle,
    EnclaveOptions: z.object({ Enabled: toggle }).optional(),
    HibernationOptions: z.object({ Configured: toggle }).optional(),
    IamInstanceProfile: z.object({ Arn: word, Name: word }).optional(),
    InstanceInitiatedShutdownBehavior: oneOf(["stop", "terminate"]).optional(),
    InstanceMarketOptions: market.optional(),
    LaunchTemplate: z.object({ LaunchTemplateId: word, LaunchTemplateName: word, Version: word }).optional(),
    MaintenanceOptions: z.object({ AutoRecovery: word }).optional(),
    MetadataOptions: metadataOptions.optional(),
    Monitoring: z.object({ Enabled: toggle }).optional(),
    NetworkInterfaces: z.array(networkInterface).default([]),
    Placement: placement.optional(),
    PrivateDnsNameOptions: z
      .object({ EnableResourceNameDnsARecord: toggle, EnableResourceNameDnsAAAARecord: toggle, HostnameType: word })
      .optional(),
    SecurityGroupIds: words,
    TagSpecifications: z.array(tagSpecification).default([]),
    UserData: bootText.optional(),
  }),
  {
    advice: {
      ...cannot("AdditionalInfo", "ClientToken", "DryRun", "ElasticGpuSpecification", "ElasticInferenceAccelerators"),
      ...cannot("KernelId", "RamdiskId", "LicenseSpecifications", "NetworkPerformanceOptions", "Operator"),
      Ipv6Addresses: "set Ipv6AddressCount in its place",
      MinCount: USE_COUNT,
      MaxCount: USE_COUNT,
      SecurityGroups: "give the groups' ids as SecurityGroupIds",
      region: "move it up, beside the node types",
      ssh_allow: "move it up, beside the node types",
    },
  },
);

export const awsSchema = z.object({
  region: matching(/^[a-z]+(-[a-z]+)+-\d+$/, "a region such as us-east-1").default("us-west-2"),
  ssh_allow: sshAllow,
  "*": z.map(z.string(), awsType),
});

export type AwsKeys = z.output<typeof awsSchema>;
export type AwsType = z.output<typeof awsType>;

/** The first interface's keys may stand at the top, or in `NetworkInterfaces`. */
export function interfaceOf(type: AwsType): AwsType["NetworkInterfaces"][number] {
  const { SubnetId, PrivateIpAddress, Ipv6AddressCount, SecurityGroupIds, NetworkInterfaces } = type;
  const Groups = [...(SecurityGroupIds ?? []), ...(NetworkInterfaces[0]?.Groups ?? [])];
  return { SubnetId, PrivateIpAddress, Ipv6AddressCount, ...NetworkInterfaces[0], Groups };
}

export function awsSpot({ spot, InstanceMarketOptions: market }: AwsType): boolean | "preferred" {
  return spot ?? market?.MarketType === "spot";
}

/** It gets Ubuntu. A launch template may name an image too. */
export function hasDefaultImage({ ImageId, LaunchTemplate }: AwsType): boolean {
  return ImageId === undefined && LaunchTemplate === undefined;
}

/** Nothing in its keys ties it to one zone. */
export function mayChangeZone(type: AwsType): boolean {
  const { AvailabilityZone, GroupId, GroupName, HostId, HostResourceGroupArn } = type.Placement ?? {};
  const { SubnetId, PrivateIpAddress } = interfaceOf(type);
  const reservation = type.CapacityReservationSpecification?.CapacityReservationTarget;
  const ties = [AvailabilityZone, GroupId, GroupName, HostId, HostResourceGroupArn, SubnetId, PrivateIpAddress];
  return [...ties, reservation, type.LaunchTemplate].every((tie) => tie === undefined);
}

export function isAscii(text: string): boolean {
  return Buffer.byteLength(text) === text.length;
}

// EC2 takes 16 KiB. max_lifetime needs a part of that, and puts text that is not ASCII in base64.
const LONGEST_USER_DATA = { plain: 15_000, encoded: 11_000 };

function lengthFaults({ UserData = "" }: AwsType, longest: number): Fault[] {
  return fault(
    Buffer.byteLength(UserData) > longest,
    ["UserData"],
    `is longer than ${longest} bytes`,
    "move some of it to setup_commands",
  );
}

/** These keep a new instance from being launched, and not a file from being read: to mend one would replace those that run. */
export function awsLaunchFaults(type: AwsType): Fault[] {
  const { AssociatePublicIpAddress, SubnetId } = interfaceOf(type);
  return [
    ...(type.max_lifetime && !isAscii(type.UserData ?? "") ? lengthFaults(type, LONGEST_USER_DATA.encoded) : []),
    ...fault(
      AssociatePublicIpAddress === false && !SubnetId && !type.LaunchTemplate,
      ["NetworkInterfaces", 0, "AssociatePublicIpAddress"],
      "has no effect without a subnet, so the instance would get a public address",
      "add SubnetId beside it",
    ),
  ];
}

function spotFaults(type: AwsType): Fault[] {
  const { spot, InstanceMarketOptions: market } = type;
  return [
    ...fault(
      spot !== undefined && market && (market.MarketType === "spot") !== Boolean(spot),
      ["spot"],
      "contradicts InstanceMarketOptions",
      "keep one of the two",
    ),
    ...(["DisableApiStop", "DisableApiTermination"] as const).flatMap((key) =>
      fault(awsSpot(type) && type[key], [key], "is refused by EC2 for a spot instance", "remove it"),
    ),
  ];
}

export function awsTypeFaults(type: AwsType): Fault[] {
  const { max_lifetime, NetworkInterfaces, IamInstanceProfile: profile } = type;
  const twice = (["SubnetId", "PrivateIpAddress", "Ipv6AddressCount"] as const).filter(
    (key) => type[key] !== undefined && NetworkInterfaces[0]?.[key] !== undefined,
  );
  const BY_SHUTDOWN = "cannot go with max_lifetime, which ends the instance by shutting it down";
  return [
    ...spotFaults(type),
    ...fault(
      NetworkInterfaces.length > 1,
      ["NetworkInterfaces"],
      "lists several, which cannot be expressed",
      "keep the first",
    ),
    ...twice.flatMap((key) => fault(true, [key], "is also set in NetworkInterfaces", "keep one of the two")),
    ...fault(
      interfaceOf(type).PrivateIpAddress && type.count > 1,
      ["count"],
      "is above 1, with one PrivateIpAddress",
      "make a type for each address",
    ),
    ...fault(
      profile && !profile.Arn === !profile.Name,
      ["IamInstanceProfile"],
      "needs one of Name and Arn",
      "keep one",
    ),
    ...fault(
      max_lifetime && type.InstanceInitiatedShutdownBehavior === "stop",
      ["InstanceInitiatedShutdownBehavior"],
      BY_SHUTDOWN,
      "remove it",
    ),
    ...fault(
      max_lifetime && type.InstanceMarketOptions?.SpotOptions?.SpotInstanceType === "persistent",
      ["InstanceMarketOptions", "SpotOptions", "SpotInstanceType"],
      BY_SHUTDOWN,
      "write one-time",
    ),
    ...lengthFaults(type, LONGEST_USER_DATA.plain),
    ...type.BlockDeviceMappings.flatMap(({ Ebs, VirtualName, NoDevice }, index) =>
      fault(
        [Ebs, VirtualName, NoDevice].filter((kind) => kind !== undefined).length !== 1,
        ["BlockDeviceMappings", index],
        "needs exactly one of Ebs, VirtualName and NoDevice",
        'give one; NoDevice takes ""',
      ),
    ),
    ...type.TagSpecifications.flatMap(({ Tags }, index) =>
      under(
        ["TagSpecifications", index, "Tags"],
        Tags.flatMap(({ Key }, at) => fault(Key.startsWith("muster-"), [at, "Key"], "is reserved", "rename it")),
      ),
    ),
  ];
}
