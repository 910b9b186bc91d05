import type { local } from "@pulumi/command";
import * as pulumi from "@pulumi/pulumi";
import type { LinkJob, NeighbourJob } from "../store/jobs";
import { HUB_PART, tunnelPart } from "../run/network/parts";
import { hookWords } from "../run/hosts/environment";
import type { SettingsOf } from "../host/protocol";
import { assignments } from "../host/shell";
import { siteCommand } from "../host/site";
import { lookUp, range } from "../plan/collections";
import { digest } from "../plan/names";
import type { Link } from "../plan/network";
import { portsIn, portsOf, SLOTS } from "../plan/ports";
import { assertPortsFit, type Lane, type Spoke, type TunnelPlan } from "../plan/tunnels";
import { hubFacts, portsWiring, routedLink, routedWiring, SUBNETS, type HubFacts } from "../plan/wiring";
import { onSite, secrecyOf, step, type StepArgs } from "./shared/command";
import { halt } from "./shared/errors";
import type { Prepared } from "./shared/prepare";

export interface TunnelArgs {
  readonly prepared: Prepared;
  readonly tunnels: TunnelPlan;
  /** The last step on each host so far. Each part follows those of its ends, and takes its own host's place. */
  readonly lastOnHost: Map<string, pulumi.Resource>;
  /** The claims that have found sudo. No work starts without them all. */
  readonly checks: pulumi.Resource[];
}

/** The stack's tunnels. The hub and its neighbours come first, and each spoke follows the head, by `connect`. */
export class Tunnel extends pulumi.ComponentResource {
  /** The hub's step and its neighbours' tunnels. */
  readonly home: local.Command[];
  /** What the hub has chosen. They say nothing yet of the head's Ray. */
  readonly facts: pulumi.Output<HubFacts>;
  private readonly hub: local.Command;
  private readonly neighbours: ReadonlyMap<string, local.Command>;

  constructor(
    private readonly cluster: string,
    private readonly args: TunnelArgs,
    opts?: pulumi.ComponentResourceOptions,
  ) {
    super("muster:index:Tunnel", cluster, {}, opts);
    const { tunnels } = args;
    this.hub = this.declareHub();
    this.facts = this.hub.stdout.apply(async (report) => {
      const facts = hubFacts(report);
      try {
        assertPortsFit(tunnels, facts.slot);
        return facts;
      } catch (error) {
        return halt(error);
      }
    });
    this.neighbours = new Map(tunnels.neighbours.map((lane) => [lane.host, this.declareNeighbour(lane)]));
    this.home = [this.hub, ...this.neighbours.values()];
  }

  private declareHub(): local.Command {
    const { prepared, tunnels, checks } = this.args;
    const { pinned, routed, hub } = tunnels;
    const settings: SettingsOf<"open_hub"> = {
      name: hub,
      part_name: HUB_PART,
      target: prepared.locations.get(hub)?.privateAddress ?? lookUp(prepared.model.logins, hub).target,
      slot_ports: pinned ? range(SLOTS).map((slot) => String(portsOf(pinned, slot).head_node_manager_port)) : [],
      // At random, so that stacks with different hubs can share a neighbour.
      first_subnet: routed ? parseInt(prepared.stack.id, 16) % SUBNETS : undefined,
    };
    const variables = onSite(lookUp(prepared.sites, hub), settings);
    return this.declarePart(prepared, HUB_PART, hub, { variables, apply: "hub", facts: {} }, checks);
  }

  private declareNeighbour(lane: Lane): local.Command {
    const { prepared, tunnels } = this.args;
    const part = tunnelPart(lane.host);
    const hub = lookUp(prepared.sites, tunnels.hub);
    const neighbour = lookUp(prepared.sites, lane.host);
    const record = this.facts.apply((facts): NeighbourJob => ({ part, hub, neighbour, lane, facts }));
    return this.declarePart(prepared, part, lane.host, { record, apply: "neighbour", facts: { lane } });
  }

  /**
   * Declares each spoke's tunnel, which leads to wherever the head's Ray turns out to listen.
   * `prepared` has the VMs as they are by now. The result has each host's link to the routed network.
   */
  connect(
    prepared: Prepared,
    head: local.Command | undefined,
  ): { facts: pulumi.Output<HubFacts>; links: pulumi.Output<Map<string, Link>> } {
    const { tunnels } = this.args;
    const facts = pulumi
      .all([this.hub.stdout, head?.stdout ?? "", this.facts])
      .apply(([hub, ray]) => hubFacts(hub, ray));
    const neighbours = pulumi.all(
      [...this.neighbours].map(([host, { stdout }]) =>
        stdout.apply((text) => [host, JSON.parse(text) as Link] as const),
      ),
    );
    const addresses = neighbours.apply((links) => links.map(([, { address }]) => address));
    for (const spoke of tunnels.spokes) this.declareSpoke(prepared, spoke, facts, addresses);
    this.registerOutputs();
    const links = pulumi
      .all([this.facts, neighbours])
      .apply(
        ([hub, atHome]) =>
          new Map<string, Link>([
            [tunnels.hub, { name: hub.interfaceName, address: hub.address, routed: true }],
            ...atHome,
            ...tunnels.spokes.map((spoke) => [spoke.host, routedLink(hub, spoke)] as const),
          ]),
      );
    return { facts, links };
  }

  private declareSpoke(
    prepared: Prepared,
    spoke: Spoke,
    facts: pulumi.Output<HubFacts>,
    neighbours: pulumi.Output<string[]>,
  ): void {
    const { host, number, workers, mode, options } = spoke;
    const templates = options.prepare?.map(({ typed }) => typed) ?? [];
    const job = pulumi.all([facts, neighbours]).apply((known) => linkJob(prepared, this.args.tunnels, spoke, ...known));
    const command = this.declarePart(prepared, tunnelPart(host), host, {
      record: job,
      apply: "link",
      facts: { lane: { host, number, workers } },
      replaceOn: digest([mode, spoke.dials]),
      ...secrecyOf(prepared, templates),
    });
    const ports = portsIn(portsOf(options.ports, 0), "ray_worker").length;
    command.stdout.apply((report) => {
      const { cpus } = JSON.parse(report) as { cpus: number };
      if (workers.length === 0 || cpus <= ports) return;
      const fix = "Raise ray_worker_port_max, or use mode: routed.";
      void pulumi.log.warn(`${host} has ${cpus} CPUs, and its tunnel lets Ray run ${ports} processes. ${fix}`, this);
    });
  }

  /** A part is replaced when an end is another machine. Any other change, or a repair, is made in place. */
  private declarePart(
    { stack, sites, memory, brokenParts, attempt }: Prepared,
    part: string,
    host: string,
    args: Omit<StepArgs<"part">, "stack" | "replaceOn"> & { replaceOn?: string },
    after: pulumi.Resource[] = [],
  ): local.Command {
    const { tunnels, lastOnHost } = this.args;
    const ends = [...new Set([tunnels.hub, host])].map((end) => lookUp(sites, end));
    const forDelete = assignments({ sites: ends.map(siteCommand), settings: assignments({ part_name: part }) });
    const repaired = brokenParts.has(part) ? attempt : (memory.step("part", part)?.repaired ?? "never");
    const command = step<"part">(
      `${this.cluster}-${part}`,
      {
        ...args,
        stack,
        variables: pulumi.interpolate`${forDelete}\n${args.variables ?? ""}`,
        remove: "undo_part",
        facts: { ...args.facts, repaired, ends: ends.map(({ name }) => name), stack: stack.id },
        replaceOn: digest([ends.map(({ epoch }) => epoch), args.replaceOn]),
      },
      { parent: this, dependsOn: [...ends.map(({ name }) => lookUp(lastOnHost, name)), ...after] },
    );
    lastOnHost.set(host, command);
    return command;
  }
}

function linkJob(
  prepared: Prepared,
  tunnels: TunnelPlan,
  spoke: Spoke,
  facts: HubFacts,
  neighbours: string[],
): LinkJob {
  const { model, sites, locations } = prepared;
  const wiring = spoke.mode === "routed" ? routedWiring(facts, spoke, neighbours) : portsWiring(facts, tunnels, spoke);
  const { prepare } = spoke.options;
  const templates = prepare?.map(({ typed }) => typed) ?? [];
  // A rented hub with no public address is dialled at the very address that the tunnel carries.
  const dialsIntoTunnel = spoke.dials && locations.get(tunnels.hub)?.address === facts.address;
  const hubPort = model.logins.get(tunnels.hub)?.port ?? 22;
  const bypass = dialsIntoTunnel ? [`bypass ${facts.address} ${hubPort}`] : [];
  const hubVm = model.machines.get(tunnels.hub);
  const spokeVm = model.machines.get(spoke.host);
  const settings = {
    prepare: hookWords(prepare ?? [], model.variables),
    prepare_token: digest(templates),
    secrets: model.variables.secretsOf(templates),
  };
  return {
    part: tunnelPart(spoke.host),
    hub: { site: lookUp(sites, tunnels.hub) },
    spoke: { site: lookUp(sites, spoke.host), settings },
    wiring: { ...wiring, spokeChanges: [...wiring.spokeChanges, ...bypass] },
    spokeDials: spoke.dials,
    privateAddress: hubVm && hubVm.network === spokeVm?.network ? locations.get(spoke.host)?.privateAddress : undefined,
  };
}
