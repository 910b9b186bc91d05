import type { InstanceArgs } from "@pulumi/gcp/compute/instance";
import { bootSourceOf, hasSmallImage, whyImmovable, type GcpType } from "../../../config/gcp";
import { gcpNetworkOf, type GcpMachine } from "../../../config/machines";
import type { Choice } from "../../../plan/machines";
import { ROOMY_DISK } from "../fleet";

// Compute Engine's Instance in Pulumi's spelling. config/gcp.ts lets in no key that is not handled here or in GcpNodes.

/** The API takes a URL where the provider takes its last part. */
export function shortName(url: string): string {
  return url.replace(/^.*\//, "");
}

function unlessEmpty<Item>(items: Item[]): Item[] | undefined {
  return items.length > 0 ? items : undefined;
}

export function instanceArgs(machine: GcpMachine, choice: Choice, lifetime: number | undefined): InstanceArgs {
  const { keys: type, section } = machine;
  const { advanced_machine_features: features, confidential_instance_config: confidential } = type;
  const { shielded_instance_config: shielded, reservation_affinity: reservation } = type;
  const [account] = type.service_accounts;
  const scratch = type.disks.filter((disk) => disk.type === "SCRATCH");
  return {
    project: section.project,
    zone: choice.zone,
    machineType: choice.size,
    bootDisk: bootDisk(type, choice.size),
    scratchDisks: unlessEmpty(
      scratch.map((disk) => ({
        deviceName: disk.device_name,
        interface: disk.interface ?? "SCSI",
        size: disk.initialize_params?.disk_size_gb,
      })),
    ),
    networkInterfaces: networkInterfaces(machine),
    scheduling: scheduling(type, choice.isSpot, lifetime),
    guestAccelerators: unlessEmpty(
      type.guest_accelerators.map((gpu) => ({ type: shortName(gpu.accelerator_type), count: gpu.accelerator_count })),
    ),
    serviceAccount: account && { email: account.email, scopes: account.scopes },
    advancedMachineFeatures: features && {
      enableNestedVirtualization: features.enable_nested_virtualization,
      enableUefiNetworking: features.enable_uefi_networking,
      performanceMonitoringUnit: features.performance_monitoring_unit,
      threadsPerCore: features.threads_per_core,
      turboMode: features.turbo_mode,
      visibleCoreCount: features.visible_core_count,
    },
    canIpForward: type.can_ip_forward,
    confidentialInstanceConfig: confidential && {
      confidentialInstanceType: confidential.confidential_instance_type,
      enableConfidentialCompute: confidential.enable_confidential_compute,
    },
    description: type.description,
    enableDisplay: type.display_device?.enable_display,
    hostname: type.hostname,
    keyRevocationActionType: type.key_revocation_action_type,
    minCpuPlatform: type.min_cpu_platform,
    networkPerformanceConfig: type.network_performance_config && {
      totalEgressBandwidthTier: type.network_performance_config.total_egress_bandwidth_tier,
    },
    params: type.params && { resourceManagerTags: type.params.resource_manager_tags },
    reservationAffinity: reservation && {
      type: reservation.consume_reservation_type,
      specificReservation: reservation.key ? { key: reservation.key, values: reservation.values } : undefined,
    },
    resourcePolicies: type.resource_policies[0],
    shieldedInstanceConfig: shielded && {
      enableIntegrityMonitoring: shielded.enable_integrity_monitoring,
      enableSecureBoot: shielded.enable_secure_boot,
      enableVtpm: shielded.enable_vtpm,
    },
  };
}

/** Compute Engine resolves the family as it creates the VM. */
function defaultImage(machineType: string): string {
  const isArm = /^([a-z]\d+a|a4x)-/.test(machineType);
  return `projects/ubuntu-os-cloud/global/images/family/ubuntu-2404-lts-${isArm ? "arm64" : "amd64"}`;
}

/** The series' own default. The provider's is pd-standard, which only the older series take. */
export function diskTypeFor(machineType: string): string | undefined {
  if (/^(c3d?|m3|g2)-/.test(machineType) && !machineType.endsWith("-metal")) return "pd-balanced";
  return /^[a-z][3-9][a-z]?-/.test(machineType) ? "hyperdisk-balanced" : undefined;
}

function bootDisk(type: GcpType, size: string): InstanceArgs["bootDisk"] {
  const disk = type.disks.find(({ boot }) => boot);
  const made = disk?.initialize_params;
  return {
    autoDelete: disk?.auto_delete ?? !disk?.source,
    deviceName: disk?.device_name,
    interface: disk?.interface,
    mode: disk?.mode,
    source: disk?.source,
    initializeParams: disk?.source
      ? undefined
      : {
          image: made?.source_snapshot ? undefined : (bootSourceOf(type) ?? defaultImage(size)),
          snapshot: made?.source_snapshot,
          size: made?.disk_size_gb ?? type.disk_size_gb ?? (hasSmallImage(type) ? ROOMY_DISK : undefined),
          type: made?.disk_type && shortName(made.disk_type),
          labels: made?.labels,
          provisionedIops: made?.provisioned_iops,
          provisionedThroughput: made?.provisioned_throughput,
        },
  };
}

/** The first interface has a public address, unless the file gives it `access_configs: []`. */
function networkInterfaces({ keys, section }: GcpMachine): InstanceArgs["networkInterfaces"] {
  const [first, ...rest] = keys.network_interfaces;
  return [{ access_configs: [{}], ...first, ...gcpNetworkOf(section, keys) }, ...rest].map((nic) => ({
    network: nic.network,
    subnetwork: nic.subnetwork,
    networkIp: nic.network_i_p,
    nicType: nic.nic_type,
    queueCount: nic.queue_count,
    stackType: nic.stack_type,
    accessConfigs: nic.access_configs?.map((config) => ({ natIp: config.nat_i_p, networkTier: config.network_tier })),
  }));
}

function scheduling(type: GcpType, spot: boolean, lifetime: number | undefined): InstanceArgs["scheduling"] {
  const { scheduling: own = {} } = type;
  const preemptible = spot || own.preemptible;
  const duration = lifetime ? { seconds: lifetime } : undefined;
  // Stopped, a VM would still be billed for its disk, and a refresh would not find it gone.
  const ends = spot || duration !== undefined || own.termination_time !== undefined;
  return {
    provisioningModel: spot ? "SPOT" : own.provisioning_model,
    preemptible,
    automaticRestart: own.automatic_restart ?? !preemptible,
    onHostMaintenance: own.on_host_maintenance ?? (whyImmovable(type) ? "TERMINATE" : undefined),
    instanceTerminationAction: ends
      ? (own.instance_termination_action ?? "DELETE")
      : own.provisioning_model && own.instance_termination_action,
    maxRunDuration: duration,
    terminationTime: own.termination_time,
    availabilityDomain: own.availability_domain,
    hostErrorTimeoutSeconds: own.host_error_timeout_seconds,
    localSsdRecoveryTimeout: own.local_ssd_recovery_timeout,
    minNodeCpus: own.min_node_cpus,
    nodeAffinities: own.node_affinities,
  };
}
