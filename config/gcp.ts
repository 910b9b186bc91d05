import { z } from "zod";
import { bootText, listOf, oneOrMore, quantity, rentedShape, spotWish, sshAllow, toggle, word } from "./cloud-keys";
import { fault, under, type Fault } from "./topology-rules";
import { flag, hinted, integer, matching, oneOf, singleLine, text } from "./values";

// Beside CHIA's keys, a type takes the fields of Compute Engine's Instance that Pulumi's can express.

/** CHIA's files have the Python client's spelling, and the API's documents have camelCase. */
function fields<Shape extends z.ZodRawShape>(shape: Shape, advice?: Record<string, string>): z.ZodObject<Shape> {
  const respell = (key: string): string => key.replace(/(?<=.)[A-Z]/g, (c) => `_${c.toLowerCase()}`).replace(/_$/, "");
  return hinted(z.object(shape), { respell, advice });
}

const zone = oneOrMore(matching(/^[a-z]+-[a-z]+\d+-[a-z\d]+$/, "a zone such as us-central1-a"));
const words = z.array(singleLine).default([]);
const labels = z.record(z.string(), text).optional();
const duration = fields({ seconds: integer(1, 2 ** 31 - 1) }).optional();

const disk = fields({
  boot: toggle,
  auto_delete: toggle,
  device_name: word,
  interface: oneOf(["SCSI", "NVME"]).optional(),
  mode: oneOf(["READ_WRITE", "READ_ONLY"]).optional(),
  source: word,
  type: oneOf(["PERSISTENT", "SCRATCH"]).optional(),
  initialize_params: fields({
    disk_size_gb: quantity,
    disk_type: word,
    labels,
    provisioned_iops: quantity,
    provisioned_throughput: quantity,
    source_image: word,
    source_snapshot: word,
  }).optional(),
});

const scheduling = fields({
  automatic_restart: toggle,
  availability_domain: quantity,
  host_error_timeout_seconds: quantity,
  instance_termination_action: oneOf(["DELETE", "STOP"]).optional(),
  local_ssd_recovery_timeout: duration,
  max_run_duration: duration,
  min_node_cpus: quantity,
  node_affinities: z.array(fields({ key: singleLine, operator: oneOf(["IN", "NOT_IN"]), values: words })).optional(),
  on_host_maintenance: oneOf(["MIGRATE", "TERMINATE"]).optional(),
  preemptible: toggle,
  provisioning_model: oneOf(["STANDARD", "SPOT", "FLEX_START", "RESERVATION_BOUND"]).optional(),
  termination_time: word,
});

const networkInterface = fields({
  network: word,
  subnetwork: word,
  network_i_p: word,
  nic_type: word,
  queue_count: quantity,
  stack_type: word,
  access_configs: z
    .array(
      fields({
        // The provider gives every access config this type and a name of its own.
        name: word,
        type: oneOf(["ONE_TO_ONE_NAT"]).optional(),
        nat_i_p: word,
        network_tier: oneOf(["PREMIUM", "STANDARD"]).optional(),
      }),
    )
    .optional(),
});

const MOVE_UP = "move it up, beside the node types";

const gcpType = fields(
  {
    machine_type: oneOrMore(matching(/^[a-z][a-z\d]*(-[a-z\d]+)+$/, "a machine type such as n1-standard-1")),
    ...rentedShape,
    image: word,
    zone: zone.optional(),
    disk_size_gb: quantity,
    spot: spotWish.default(false),
    ssh_public_key: word,
    use_os_login: flag.default(false),
    advanced_machine_features: fields({
      enable_nested_virtualization: toggle,
      enable_uefi_networking: toggle,
      performance_monitoring_unit: word,
      threads_per_core: quantity,
      turbo_mode: word,
      visible_core_count: quantity,
    }).optional(),
    can_ip_forward: toggle,
    confidential_instance_config: fields({
      confidential_instance_type: word,
      enable_confidential_compute: toggle,
    }).optional(),
    description: text.optional(),
    disks: z.array(disk).default([]),
    display_device: fields({ enable_display: toggle }).optional(),
    guest_accelerators: z
      .array(fields({ accelerator_type: singleLine, accelerator_count: integer(1, 64) }))
      .default([]),
    hostname: word,
    key_revocation_action_type: word,
    labels,
    metadata: fields({ items: z.array(fields({ key: singleLine, value: bootText })) }).optional(),
    min_cpu_platform: word,
    network_interfaces: z.array(networkInterface).default([]),
    network_performance_config: fields({ total_egress_bandwidth_tier: singleLine }).optional(),
    params: fields({ resource_manager_tags: labels }).optional(),
    reservation_affinity: fields({
      consume_reservation_type: oneOf(["ANY_RESERVATION", "SPECIFIC_RESERVATION", "NO_RESERVATION"]),
      key: word,
      values: words,
    }).optional(),
    resource_policies: words,
    scheduling: scheduling.optional(),
    service_accounts: z.array(fields({ email: word, scopes: words })).default([]),
    shielded_instance_config: fields({
      enable_integrity_monitoring: toggle,
      enable_secure_boot: toggle,
      enable_vtpm: toggle,
    }).optional(),
    tags: fields({ items: words }).optional(),
  },
  {
    name: "remove it; each VM is named after its stack, type and index",
    deletion_protection: "remove it; it would keep destroy from ending the VM",
    source_machine_image: "remove it; Pulumi's GCP provider cannot express it on an instance. Give an image",
    project: MOVE_UP,
    network: MOVE_UP,
    subnetwork: MOVE_UP,
    ssh_allow: MOVE_UP,
  },
);

export const gcpSchema = z.object({
  project: singleLine,
  zone: zone.default("us-central1-a"),
  network: word,
  subnetwork: word,
  ssh_allow: sshAllow,
  "*": z.map(z.string(), gcpType),
});

export type GcpKeys = z.output<typeof gcpSchema>;
export type GcpType = z.output<typeof gcpType>;
export type GcpDisk = GcpType["disks"][number];

export function gcpSpot({ spot, scheduling }: GcpType): boolean | "preferred" {
  return spot || scheduling?.provisioning_model === "SPOT";
}

export function zonesOf(section: GcpKeys, type: GcpType): string[] {
  return listOf(type.zone ?? section.zone);
}

export function regionOf(zone: string): string {
  return zone.replace(/-[^-]+$/, "");
}

export function hasGpu({ guest_accelerators, machine_type }: GcpType): boolean {
  return guest_accelerators.length > 0 || listOf(machine_type).some((size) => /^[ag][2-9][a-z]?-/.test(size));
}

/** Undefined where it gets Ubuntu. */
export function bootSourceOf({ disks, image }: GcpType): string | undefined {
  const { source, initialize_params: made } = disks.find(({ boot }) => boot) ?? {};
  return source ?? made?.source_snapshot ?? made?.source_image ?? image;
}

/** A distribution as it comes: on a small disk, and with no GPU driver. */
export function hasPlainImage(type: GcpType): boolean {
  const source = bootSourceOf(type);
  const ofDistribution =
    /(^|\/)(ubuntu-os|ubuntu-os-pro|debian|rocky-linux|centos|rhel|almalinux)-cloud\/|^(ubuntu|debian)-\d+(-lts)?(-a[mr][dm]64)?$/;
  return source === undefined || ofDistribution.test(source);
}

/** Its own disk of some 10 GB would not hold PyTorch. */
export function hasSmallImage(type: GcpType): boolean {
  return (
    hasPlainImage(type) ||
    /(^|\/)(ubuntu-os-accelerator-images|rocky-linux-accelerator-cloud)\//.test(bootSourceOf(type) ?? "")
  );
}

/** Why Compute Engine cannot move this type of VM during maintenance, if it cannot. */
export function whyImmovable(type: GcpType): string | undefined {
  if (hasGpu(type)) return "a GPU";
  if (gcpSpot(type) || type.scheduling?.preemptible) return "a spot VM";
  return undefined;
}

const LABEL = /^[\p{Ll}\p{Lo}\p{N}_-]{0,63}$/u;

/** For a type that may be tried in several zones. */
function zoneFaults(type: GcpType, zones: readonly string[], subnetwork: string | undefined): Fault[] {
  const pinned = type.network_interfaces.some((nic) => nic.subnetwork ?? nic.access_configs?.some((c) => c.nat_i_p));
  return [
    ...fault(
      new Set(zones.map(regionOf)).size > 1 && (subnetwork ?? pinned),
      [],
      "has zones in several regions, and a subnetwork or an address, which is in one",
      "keep the zones of that region",
    ),
    ...type.disks.flatMap(({ source }, index) =>
      fault(
        zones.length > 1 && source,
        ["disks", index, "source"],
        "is in one zone, and the type has several",
        "keep that zone",
      ),
    ),
  ];
}

export function gcpTypeFaults(type: GcpType, section: GcpKeys): Fault[] {
  const { scheduling: own = {}, max_lifetime, spot } = type;
  const immovable = whyImmovable(type);
  const clash = (broken: unknown, key: keyof typeof own, other: string): Fault[] =>
    fault(broken, ["scheduling", key], `cannot go with ${other}`, "remove it");
  const one = (key: "service_accounts" | "resource_policies" | "guest_accelerators"): Fault[] =>
    fault(type[key].length > 1, [key], "lists several, and a VM takes one", "keep one");
  const pinned = type.network_interfaces.some((nic) => nic.network_i_p ?? nic.access_configs?.some((c) => c.nat_i_p));
  return [
    ...clash(immovable && own.on_host_maintenance === "MIGRATE", "on_host_maintenance", String(immovable)),
    ...zoneFaults(type, zonesOf(section, type), section.subnetwork),
    ...clash(spot === "preferred" && own.provisioning_model, "provisioning_model", "spot: preferred"),
    ...clash(spot === "preferred" && own.preemptible, "preemptible", "spot: preferred"),
    ...clash(gcpSpot(type) && own.automatic_restart, "automatic_restart", "a spot VM"),
    ...clash(gcpSpot(type) && own.preemptible === false, "preemptible", "a spot VM"),
    ...clash(spot === true && (own.provisioning_model ?? "SPOT") !== "SPOT", "provisioning_model", "spot: true"),
    ...clash(max_lifetime && own.max_run_duration, "max_run_duration", "max_lifetime"),
    ...clash(max_lifetime && own.termination_time, "termination_time", "max_lifetime"),
    ...clash(max_lifetime && own.preemptible && !gcpSpot(type), "preemptible", "max_lifetime; spot: true can"),
    ...clash(max_lifetime && own.instance_termination_action === "STOP", "instance_termination_action", "max_lifetime"),
    ...[one("service_accounts"), one("resource_policies"), one("guest_accelerators")].flat(),
    ...fault(pinned && type.count > 1, ["count"], "is above 1, with a fixed address", "make a type for each address"),
    ...fault(
      type.reservation_affinity?.values.length && !type.reservation_affinity.key,
      ["reservation_affinity", "key"],
      "is missing",
      "write compute.googleapis.com/reservation-name",
    ),
    ...fault(
      type.use_os_login && type.ssh_public_key,
      ["ssh_public_key"],
      "has no effect with use_os_login",
      "remove it, and register the key with `gcloud compute os-login ssh-keys add`",
    ),
    ...Object.entries(type.labels ?? {}).flatMap(([key, value]) => [
      ...fault(key.startsWith("muster-"), ["labels", key], "is reserved", "rename it"),
      ...fault(
        !LABEL.test(key) || !LABEL.test(value),
        ["labels", key],
        "is not a label that GCP takes",
        'use up to 63 lower-case letters, digits, "_" and "-", in the name and in the value',
      ),
    ]),
    ...(type.metadata?.items ?? []).flatMap(({ key }, index) =>
      fault(
        key === "enable-oslogin",
        ["metadata", "items", index],
        "sets enable-oslogin",
        "write use_os_login instead",
      ),
    ),
    ...fault(type.disks.filter(({ boot }) => boot).length > 1, ["disks"], "has two boot disks", "keep one"),
    ...type.disks.flatMap((each, index) => under(["disks", index], diskFaults(each, type))),
  ];
}

function diskFaults(disk: GcpDisk, type: GcpType): Fault[] {
  const { boot, source, initialize_params: made } = disk;
  const twice = (key: "image" | "disk_size_gb", own: unknown): Fault[] =>
    fault(boot && type[key] !== undefined && (own ?? source), [], `repeats what ${key} sets`, "keep one of the two");
  const { disk_size_gb, disk_type, ...ofPersistent } = made ?? {};
  const scratch = disk.type === "SCRATCH";
  return [
    ...twice("image", made?.source_image ?? made?.source_snapshot),
    ...twice("disk_size_gb", disk_size_gb),
    ...fault(source && made, [], "has both source and initialize_params", "keep one of the two"),
    ...fault(!boot && !scratch && !source && !made, [], "describes no disk", "give it source or initialize_params"),
    ...fault(
      scratch &&
        (boot ||
          source ||
          disk.mode === "READ_ONLY" ||
          Object.keys(ofPersistent).length > 0 ||
          disk_type?.endsWith("local-ssd") === false),
      [],
      "is a SCRATCH disk with a persistent one's keys",
      "keep only device_name, interface, disk_size_gb and disk_type: local-ssd",
    ),
    ...fault(
      !boot && !scratch && disk.interface,
      ["interface"],
      "cannot be expressed for a data disk",
      "remove it; the machine type decides",
    ),
    ...fault(
      !boot && disk.auto_delete === Boolean(source),
      ["auto_delete"],
      "cannot be expressed: destroy deletes a data disk that it made, and never one given as source",
      "remove it",
    ),
  ];
}
