import type { InstanceArgs } from "@pulumi/aws/ec2/instance";
import { interfaceOf, isAscii, type AwsType } from "../../../config/aws";
import { assignments, script } from "../../../host/shell";
import type { Choice } from "../../../plan/machines";
import { ROOMY_DISK } from "../fleet";
import type { Image } from "./catalogue";

// RunInstances' arguments in Pulumi's spelling. config/aws.ts lets in no key that is not handled here or in AwsNodes.

export function instanceArgs(type: AwsType, choice: Choice, image: Image): InstanceArgs {
  const { CpuOptions: cpu, LaunchTemplate: template, Placement: placement, PrivateDnsNameOptions: dns } = type;
  const { CapacityReservationSpecification: reservation, InstanceMarketOptions: market } = type;
  const target = reservation?.CapacityReservationTarget;
  const spot = market?.SpotOptions;
  const nic = interfaceOf(type);
  const onShutdown = type.max_lifetime ? "terminate" : type.InstanceInitiatedShutdownBehavior;
  return {
    instanceType: choice.size,
    keyName: type.KeyName,
    ...blockDevices(type, image),
    subnetId: nic.SubnetId,
    // A default subnet gives one anyway.
    associatePublicIpAddress: nic.AssociatePublicIpAddress ?? true,
    privateIp: nic.PrivateIpAddress,
    ipv6AddressCount: nic.Ipv6AddressCount,
    enablePrimaryIpv6: type.EnablePrimaryIpv6,
    availabilityZone: choice.zone ?? placement?.AvailabilityZone,
    placementGroup: placement?.GroupName,
    placementGroupId: placement?.GroupId,
    placementPartitionNumber: placement?.PartitionNumber,
    hostId: placement?.HostId,
    hostResourceGroupArn: placement?.HostResourceGroupArn,
    tenancy: placement?.Tenancy,
    capacityReservationSpecification: reservation && {
      capacityReservationPreference: reservation.CapacityReservationPreference,
      capacityReservationTarget: target && {
        capacityReservationId: target.CapacityReservationId,
        capacityReservationResourceGroupArn: target.CapacityReservationResourceGroupArn,
      },
    },
    instanceMarketOptions: market && {
      marketType: market.MarketType,
      spotOptions: spot && {
        instanceInterruptionBehavior: spot.InstanceInterruptionBehavior,
        maxPrice: spot.MaxPrice,
        spotInstanceType: spot.SpotInstanceType,
        validUntil: spot.ValidUntil,
      },
    },
    cpuOptions: cpu && { amdSevSnp: cpu.AmdSevSnp, coreCount: cpu.CoreCount, threadsPerCore: cpu.ThreadsPerCore },
    creditSpecification: type.CreditSpecification && { cpuCredits: type.CreditSpecification.CpuCredits },
    disableApiStop: type.DisableApiStop,
    disableApiTermination: type.DisableApiTermination,
    // Those two guard against others, and must not keep destroy from ending the instance.
    forceDestroy: type.DisableApiStop || type.DisableApiTermination,
    ebsOptimized: type.EbsOptimized,
    enclaveOptions: type.EnclaveOptions && { enabled: type.EnclaveOptions.Enabled },
    hibernation: type.HibernationOptions?.Configured,
    // The provider takes a name, which is the last part of an ARN.
    iamInstanceProfile: type.IamInstanceProfile?.Name ?? type.IamInstanceProfile?.Arn?.split("/").at(-1),
    // The provider sets it once more after the launch, which EC2 refuses for spot. A one-time spot instance terminates.
    instanceInitiatedShutdownBehavior: choice.isSpot || image.isSpot ? undefined : onShutdown,
    launchTemplate: template && {
      id: template.LaunchTemplateId,
      name: template.LaunchTemplateName,
      version: template.Version,
    },
    maintenanceOptions: type.MaintenanceOptions && { autoRecovery: type.MaintenanceOptions.AutoRecovery },
    metadataOptions: {
      httpEndpoint: type.MetadataOptions?.HttpEndpoint ?? "enabled",
      httpTokens: "required",
      httpPutResponseHopLimit: type.MetadataOptions?.HttpPutResponseHopLimit ?? 1,
      httpProtocolIpv6: type.MetadataOptions?.HttpProtocolIpv6,
      instanceMetadataTags: type.MetadataOptions?.InstanceMetadataTags,
    },
    monitoring: type.Monitoring?.Enabled,
    privateDnsNameOptions: dns && {
      enableResourceNameDnsARecord: dns.EnableResourceNameDnsARecord,
      enableResourceNameDnsAaaaRecord: dns.EnableResourceNameDnsAAAARecord,
      hostnameType: dns.HostnameType,
    },
  };
}

/** EC2 has one list. Pulumi has three, and the root device is the one that the image names. */
function blockDevices(
  { BlockDeviceMappings: mappings, LaunchTemplate }: AwsType,
  { rootDevice, size }: Image,
): InstanceArgs {
  const volumes = mappings.flatMap(({ DeviceName: deviceName, Ebs: ebs }) => {
    if (!ebs) return [];
    const volume = {
      deleteOnTermination: ebs.DeleteOnTermination ?? true,
      encrypted: ebs.Encrypted,
      iops: ebs.Iops,
      kmsKeyId: ebs.KmsKeyId,
      throughput: ebs.Throughput,
      volumeSize: ebs.VolumeSize,
      volumeType: ebs.VolumeType,
    } satisfies InstanceArgs["rootBlockDevice"];
    return [{ deviceName, snapshotId: ebs.SnapshotId, volume }];
  });
  const further = volumes.filter(({ deviceName }) => deviceName !== rootDevice);
  const stores = mappings.filter(({ Ebs }) => !Ebs);
  const root = volumes.find(({ deviceName }) => deviceName === rootDevice)?.volume;
  const isCramped = !LaunchTemplate && root?.volumeSize === undefined && (size ?? Infinity) < ROOMY_DISK;
  return {
    rootBlockDevice: isCramped ? { ...root, volumeSize: ROOMY_DISK } : root,
    ebsBlockDevices: further.length > 0 ? further.map(({ volume, ...rest }) => ({ ...rest, ...volume })) : undefined,
    ephemeralBlockDevices:
      stores.length > 0
        ? stores.map(({ DeviceName: deviceName, VirtualName: virtualName }) =>
            virtualName ? { deviceName, virtualName } : { deviceName, noDevice: true },
          )
        : undefined,
  };
}

export function tagsFor({ TagSpecifications }: AwsType, resource: "instance" | "volume"): Record<string, string> {
  const tags = TagSpecifications.filter(({ ResourceType }) => ResourceType === resource).flatMap(({ Tags }) => Tags);
  return Object.fromEntries(tags.map(({ Key, Value }) => [Key, Value]));
}

const BOUNDARY = "muster-user-data-part";

/** cloud-init cannot decode a part with raw bytes beyond ASCII. */
function asPart(text: string): string {
  const [encoding, body] = isAscii(text)
    ? ["7bit", text]
    : ["base64", Buffer.from(text).toString("base64").replace(/.{76}/g, "$&\n")];
  return `Content-Type: text/plain; charset="utf-8"\nContent-Transfer-Encoding: ${encoding}\n\n${body}`;
}

/** EC2 has no lifetime of its own, so a hook for cloud-init goes ahead of the user's data, whose type cloud-init works out. */
export function withLifetime(lifetime: number, userData: string | undefined): string {
  const hook = `Content-Type: text/cloud-boothook\n\n#!/bin/bash\n${assignments({ lifetime })}\n${script("lifetime")}`;
  const isMime = /^(Content-Type|MIME-Version):/i.test(userData ?? "");
  const own = userData && (isMime ? userData : asPart(userData));
  const parts = [hook, ...(own ? [own] : [])].map((part) => `--${BOUNDARY}\n${part}\n`);
  return `Content-Type: multipart/mixed; boundary="${BOUNDARY}"\nMIME-Version: 1.0\n\n${parts.join("")}--${BOUNDARY}--\n`;
}
