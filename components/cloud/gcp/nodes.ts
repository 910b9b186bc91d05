import { createRequire } from "node:module";
import type * as disk from "@pulumi/gcp/compute/disk";
import type * as firewall from "@pulumi/gcp/compute/firewall";
import type * as getSubnetwork from "@pulumi/gcp/compute/getSubnetwork";
import type * as instance from "@pulumi/gcp/compute/instance";
import type * as provider from "@pulumi/gcp/provider";
import * as pulumi from "@pulumi/pulumi";
import { gcpNetworkOf, type GcpMachine, type Machine } from "../../../config/machines";
import { metadataKey } from "../../../controller/reconcile/cloud-access";
import { gcpLocation, INSTANCE_TYPES } from "../../../controller/state/stored-machine";
import { lookUp } from "../../../plan/collections";
import { digest, slug } from "../../../plan/names";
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
import { instanceArgs, shortName } from "./instance";

/** Loaded on first use, so that a cluster with no GCP nodes never loads it. */
function sdk(): typeof provider & { compute: typeof disk & typeof getSubnetwork & typeof firewall & typeof instance } {
  return createRequire(__filename)("@pulumi/gcp") as ReturnType<typeof sdk>;
}

export interface GcpNodesArgs {
  readonly prepared: Prepared;
  /** One or more. */
  readonly machines: readonly GcpMachine[];
}

function asLabels(marks: Record<string, string>): Record<string, string> {
  const tidy = (value: string): string =>
    value
      .toLowerCase()
      .replace(/[^a-z\d_-]/g, "-")
      .slice(0, 63);
  return Object.fromEntries(Object.entries(marks).map(([key, value]) => [key, tidy(value)]));
}

/** The Compute Engine instances of a cluster, with their firewall rules and data disks. */
export class GcpNodes extends pulumi.ComponentResource implements Fleet {
  private readonly inside: { parent: pulumi.Resource; provider?: pulumi.ProviderResource };
  /** By network. */
  private readonly vpcs = new Map<string, string>();

  /** Firewall rules need the network of a subnetwork that the file gives alone. */
  static async create(name: string, args: GcpNodesArgs, opts?: pulumi.ComponentResourceOptions): Promise<GcpNodes> {
    const nodes = new GcpNodes(name, args, opts);
    for (const machine of args.machines)
      if (!nodes.vpcs.has(machine.network)) nodes.vpcs.set(machine.network, await nodes.vpcOf(machine));
    return nodes;
  }

  private async vpcOf(machine: GcpMachine): Promise<string> {
    const { keys, section } = machine;
    const { network, subnetwork = "" } = gcpNetworkOf(section, keys);
    if (network) return network;
    const project = /projects\/([^/]+)/.exec(subnetwork)?.[1] ?? section.project;
    const query = { name: shortName(subnetwork), project, region: (keys.zone ?? section.zone).replace(/-[^-]+$/, "") };
    return (await asking(machine, `the subnetwork ${subnetwork}`, sdk().compute.getSubnetwork(query, this.inside)))
      .network;
  }

  private constructor(
    private readonly cluster: string,
    private readonly args: GcpNodesArgs,
    opts?: pulumi.ComponentResourceOptions,
  ) {
    super("muster:index:GcpNodes", cluster, {}, opts);
    const project = args.machines[0]?.section.project ?? "";
    const { Provider } = sdk();
    const own = (): pulumi.ProviderResource =>
      new Provider(`${cluster}-${slug(project)}`, { project }, { parent: this });
    const provider = this.getProvider(INSTANCE_TYPES.gcp) ?? (isConfigured("gcp") ? undefined : own());
    this.inside = { parent: this, provider };
  }

  /** A name that GCP takes, and that no other stack or part of this one has. */
  private nameFor(...parts: (string | number)[]): string {
    const { name, id } = this.args.prepared.stack;
    const readable = ["muster", name.slice(0, 20), ...parts]
      .join("-")
      .toLowerCase()
      .replace(/[^a-z\d]+/g, "-");
    return `${readable.slice(0, 54)}-${digest([id, parts], 8)}`;
  }

  launch(network: string, { sources, sshPorts, dependsOn }: Launch): Map<Machine, Vm> {
    const machines = this.args.machines.filter((machine) => machine.network === network);
    const [first] = machines;
    if (!first) return new Map();
    const { Firewall } = sdk().compute;
    const vpc = lookUp(this.vpcs, network);
    const tag = `muster-${this.args.prepared.stack.id}`;
    const ssh = [{ protocol: "tcp", ports: sshPorts.map(String) }];
    const rules: Record<string, Omit<firewall.FirewallArgs, "network">> = {
      ssh: { priority: 900, allows: ssh, sourceRanges: sources },
      internal: { priority: 900, allows: [{ protocol: "all" }], sourceTags: [tag] },
      // A project's default network opens port 22 to everyone.
      closed: { priority: 901, denies: ssh, sourceRanges: ["0.0.0.0/0"] },
    };
    const declared = Object.entries(rules).map(
      ([role, rule]) =>
        new Firewall(
          `${this.cluster}-${slug(network.replace(" ", "-"))}-${role}`,
          {
            ...rule,
            name: this.nameFor(role, network.replace("gcp ", "")),
            project: first.section.project,
            network: vpc,
            targetTags: [tag],
          },
          { ...this.inside, dependsOn },
        ),
    );
    return new Map(machines.map((machine) => [machine, this.declareInstance(machine, tag, declared)]));
  }

  private declareInstance(machine: GcpMachine, tag: string, dependsOn: pulumi.Resource[]): Vm {
    const { prepared } = this.args;
    const { keys, type, index } = machine;
    const items = new Map(keys.metadata?.items.map(({ key, value }) => [key, value]));
    const ownKey = metadataKey(prepared.model, machine);
    if (ownKey) items.set("ssh-keys", [ownKey, items.get("ssh-keys") ?? []].flat().join("\n"));
    items.set("enable-oslogin", keys.use_os_login ? "TRUE" : "FALSE");
    const inPlace = ["labels", "tags", ...(prepared.lacksVariables([...items.values()]) ? [] : ["metadata"])];
    const { Instance } = sdk().compute;
    const inputs: instance.InstanceArgs = {
      ...instanceArgs(machine),
      name: this.nameFor(type, index),
      attachedDisks: this.declareDisks(machine, dependsOn),
      labels: { ...keys.labels, ...asLabels(machineMarks(prepared, machine)) },
      metadata: Object.fromEntries([...items].map(([key, typed]) => [key, expanded(prepared, typed)])),
      tags: [tag, ...(keys.tags?.items ?? [])],
    };
    const opts = lifeCycle(prepared, machine, inputs, inPlace);
    const resource = new Instance(`${this.cluster}-${slug(machine.name)}`, inputs, {
      ...this.inside,
      ...opts,
      dependsOn,
    });
    const location = pulumi.all([resource.instanceId, resource.networkInterfaces]);
    return { resource, location: location.apply((parts) => gcpLocation(...parts)) };
  }

  /** The provider cannot make a data disk with its VM, so each is a resource of its own. */
  private declareDisks(machine: GcpMachine, dependsOn: pulumi.Resource[]): instance.InstanceArgs["attachedDisks"] {
    const { keys, section, type, index } = machine;
    const { Disk } = sdk().compute;
    // A family's newer image must not cost the disk its data.
    const ignoreChanges = this.args.prepared.locations.has(machine.host) ? ["image", "snapshot"] : [];
    const data = keys.disks.filter((each) => !each.boot && each.type !== "SCRATCH");
    const attached = data.map(({ device_name: deviceName, mode, source, initialize_params: made = {} }, position) => {
      if (source) return { deviceName, mode, source };
      const own = new Disk(
        `${this.cluster}-${slug(machine.name)}-disk-${position}`,
        {
          name: this.nameFor(type, index, "disk", position),
          project: section.project,
          zone: keys.zone ?? section.zone,
          size: made.disk_size_gb,
          type: made.disk_type && shortName(made.disk_type),
          image: made.source_image,
          snapshot: made.source_snapshot,
          provisionedIops: made.provisioned_iops,
          provisionedThroughput: made.provisioned_throughput,
          labels: { ...made.labels, ...asLabels(stackMarks(this.args.prepared)) },
        },
        { ...this.inside, dependsOn, deleteBeforeReplace: true, ignoreChanges },
      );
      return { deviceName, mode, source: own.selfLink };
    });
    return attached.length > 0 ? attached : undefined;
  }

  close(): void {
    this.registerOutputs();
  }
}
