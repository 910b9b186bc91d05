import type { FirewallArgs } from "@pulumi/gcp/compute/firewall";
import type { InstanceArgs } from "@pulumi/gcp/compute/instance";
import * as pulumi from "@pulumi/pulumi";
import { regionOf } from "../../../config/gcp";
import { gcpNetworkOf, type GcpMachine, type Machine } from "../../../config/machines";
import { metadataKey } from "../../../sources/cloud/access";
import { keptChoice } from "../../../sources/cloud/rentals";
import { gcpLocation, INSTANCE_TYPES } from "../../../store/stored-machine";
import { lookUp } from "../../../plan/collections";
import { choicesOf, narrowed, sizesOf, type Choice } from "../../../plan/machines";
import { digest, slug } from "../../../plan/names";
import type { Prepared } from "../../shared/prepare";
import { choose } from "../choosing";
import {
  asking,
  isStartedAgain,
  lifetimeFor,
  expanded,
  isConfigured,
  lifeCycle,
  machineMarks,
  stackMarks,
  type Fleet,
  type Launch,
  type Vm,
} from "../fleet";
import { diskTypeFor, instanceArgs, shortName } from "./instance";
import { gcpSdk } from "./sdk";

export interface GcpNodesArgs {
  readonly prepared: Prepared;
  /** One or more. Of one that a recovery goes on without, only the data disks stay. */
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
  readonly choices = new Map<GcpMachine, Choice>();
  private readonly inside: { parent: pulumi.Resource; provider?: pulumi.ProviderResource };
  /** By network. */
  private readonly vpcs = new Map<string, string>();

  /** Firewall rules need the network of a subnetwork that the file gives alone. */
  static async create(name: string, args: GcpNodesArgs, opts?: pulumi.ComponentResourceOptions): Promise<GcpNodes> {
    const nodes = new GcpNodes(name, args, opts);
    for (const machine of args.machines) {
      if (!args.prepared.model.machines.has(machine.host)) {
        void nodes.declareDisks(machine, { size: sizesOf(machine)[0] ?? "", zone: nodes.zoneOfData(machine) }, []);
        continue;
      }
      nodes.choices.set(machine, keptChoice(machine, args.prepared.memory) ?? nodes.chooseFor(machine));
      if (!nodes.vpcs.has(machine.network)) nodes.vpcs.set(machine.network, await nodes.vpcOf(machine));
    }
    return nodes;
  }

  /** A data disk that has been in use stays, and so keeps the next VM in its zone for as long as the file lists that. */
  private chooseFor(machine: GcpMachine): Choice {
    const all = choicesOf(machine);
    const zone = this.zoneOfData(machine);
    const there = all.filter((choice) => choice.zone === zone);
    return choose(this.args.prepared, machine, there.length > 0 ? there : all);
  }

  private zoneOfData({ name }: GcpMachine): string | undefined {
    const { memory, survey } = this.args.prepared;
    const isUsed = memory.machines.has(name) || survey.ledger.rentals?.[name]?.isSuccessor;
    return isUsed ? memory.diskZones.get(name) : undefined;
  }

  private async vpcOf(machine: GcpMachine): Promise<string> {
    const { keys, section } = machine;
    const { network, subnetwork = "" } = gcpNetworkOf(section, keys);
    if (network) return network;
    const project = /projects\/([^/]+)/.exec(subnetwork)?.[1] ?? section.project;
    const query = { name: shortName(subnetwork), project, region: regionOf(lookUp(this.choices, machine).zone ?? "") };
    return (await asking(machine, `the subnetwork ${subnetwork}`, gcpSdk().compute.getSubnetwork(query, this.inside)))
      .network;
  }

  private constructor(
    private readonly cluster: string,
    private readonly args: GcpNodesArgs,
    opts?: pulumi.ComponentResourceOptions,
  ) {
    super("muster:index:GcpNodes", cluster, {}, opts);
    const project = args.machines[0]?.section.project ?? "";
    const { Provider } = gcpSdk();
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
    const machines = [...this.choices.keys()].filter((machine) => machine.network === network);
    const [first] = machines;
    if (!first) return new Map();
    const { Firewall } = gcpSdk().compute;
    const vpc = lookUp(this.vpcs, network);
    const tag = `muster-${this.args.prepared.stack.id}`;
    const ssh = [{ protocol: "tcp", ports: sshPorts.map(String) }];
    const rules: Record<string, Omit<FirewallArgs, "network">> = {
      ssh: { priority: 900, allows: ssh, sourceRanges: sources },
      internal: { priority: 900, allows: [{ protocol: "all" }], sourceTags: [tag] },
      // A project's default network opens port 22 to everyone, and at priority 65534 every port to its other VMs.
      closed: { priority: 901, denies: ssh, sourceRanges: ["0.0.0.0/0"] },
      rest: { priority: 65000, denies: [{ protocol: "all" }], sourceRanges: ["0.0.0.0/0"] },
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
    const choice = lookUp(this.choices, machine);
    const inPlace = [
      "labels",
      "tags",
      "desiredStatus",
      ...(prepared.lacksVariables([...items.values()]) ? [] : ["metadata"]),
    ];
    const { Instance } = gcpSdk().compute;
    const inputs: InstanceArgs = {
      ...instanceArgs(narrowed(machine, choice), choice, lifetimeFor(prepared, machine)),
      desiredStatus: isStartedAgain(prepared, machine) ? "RUNNING" : undefined,
      name: this.nameFor(type, index),
      attachedDisks: this.declareDisks(machine, choice, dependsOn),
      labels: { ...keys.labels, ...asLabels(machineMarks(prepared, machine, choice)) },
      metadata: Object.fromEntries([...items].map(([key, typed]) => [key, expanded(prepared, typed)])),
      tags: [tag, ...(keys.tags?.items ?? [])],
    };
    const opts = lifeCycle(prepared, machine, inputs, inPlace);
    const resource = new Instance(`${this.cluster}-${slug(machine.name)}`, inputs, {
      ...this.inside,
      ...opts,
      dependsOn,
    });
    const location = pulumi.all([resource.instanceId, resource.networkInterfaces, resource.currentStatus]);
    return { resource, location: location.apply((parts) => gcpLocation(...parts)) };
  }

  /** The provider cannot make a data disk with its VM, so each is a resource of its own. */
  private declareDisks(
    machine: GcpMachine,
    { size, zone }: Pick<Choice, "size" | "zone">,
    dependsOn: pulumi.Resource[],
  ): InstanceArgs["attachedDisks"] {
    const { keys, section, type, index } = machine;
    const { Disk } = gcpSdk().compute;
    const { locations, memory } = this.args.prepared;
    const isKept = locations.has(machine.host);
    const hasData = this.zoneOfData(machine) === zone;
    const data = keys.disks.filter((each) => !each.boot && each.type !== "SCRATCH");
    const attached = data.map(({ device_name: deviceName, mode, source, initialize_params: made = {} }, position) => {
      if (source) return { deviceName, mode, source };
      // Neither a family's newer image nor another series' default must cost the disk its data.
      const ignoreChanges = [
        ...(isKept || (hasData && !memory.machines.has(machine.name)) ? ["image", "snapshot"] : []),
        ...(hasData && !made.disk_type ? ["type"] : []),
      ];
      const own = new Disk(
        `${this.cluster}-${slug(machine.name)}-disk-${position}`,
        {
          name: this.nameFor(type, index, "disk", position),
          project: section.project,
          zone,
          size: made.disk_size_gb,
          type: made.disk_type ? shortName(made.disk_type) : diskTypeFor(size),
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
