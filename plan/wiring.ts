import type { Link } from "./network";
import { type PlannedNode } from "./nodes";
import { HEAD_KEY } from "./placement";
import { laneAddress, portsIn, portsOf, rayPortFlags, relayAddress } from "./ports";
import { Records } from "./records";
import type { Lane, Spoke, TunnelPlan } from "./tunnels";

// What a tunnel is made of at each end. A change is a line for network.sh, and a line is the arguments of one ssh.

/** What the hub chose for this stack, and where the head's Ray turned out to be. */
export interface HubFacts {
  readonly slot: number;
  /** Which /24 of 198.18.0.0/15 is the routed network. */
  readonly subnet: number;
  readonly address: string;
  readonly interfaceName: string;
  readonly ray: { readonly address: string; readonly port: string };
}

export function hubFacts(hubReport: string, headReport = ""): HubFacts {
  const hub = new Records(hubReport);
  const address = hub.one("address") ?? "";
  const [, rayAddress = address, port = "6379"] = /^(.*):(\d+)$/.exec(new Records(headReport).one("gcs") ?? "") ?? [];
  return {
    slot: Number(hub.one("slot") ?? 0),
    subnet: Number(hub.one("subnet") ?? 0),
    address,
    interfaceName: hub.one("interface") ?? "",
    ray: { address: rayAddress, port },
  };
}

export const SUBNETS = 512;

// These two, and the table that ends in 999, follow open_hub in hub.sh.
function inSubnet({ subnet }: HubFacts, last: number): string {
  return `198.${18 + Math.floor(subnet / 256)}.${subnet % 256}.${last}`;
}

function devicePrefix({ subnet }: HubFacts): number {
  return 1000 + subnet;
}

/** ssh takes a device by its number. It is the same at both ends, and names the spoke's routing table too. */
function deviceNumber(facts: HubFacts, { number }: Lane): number {
  return devicePrefix(facts) * 1000 + number;
}

export function routedLink(facts: HubFacts, spoke: Lane): Link {
  return { name: `tun${deviceNumber(facts, spoke)}`, address: inSubnet(facts, 2 + spoke.number), routed: true };
}

export interface Wiring {
  readonly hubChanges: readonly string[];
  readonly spokeChanges: readonly string[];
  /** The ssh connections, by name. */
  readonly lines: Readonly<Record<string, readonly string[]>>;
  readonly device?: string;
  /** What the stack's key may do, as options of authorized_keys. */
  readonly permits: readonly string[];
  /** The line that the listening end needs in its sshd_config. */
  readonly sshdSetting?: string;
  /** An address and port that the listening end must then be listening on. */
  readonly proof: readonly string[];
}

function deviceWiring(facts: HubFacts, lane: Lane, hubRoutes: string[], spokeRoutes: string[]): Wiring {
  const number = deviceNumber(facts, lane);
  const hub = inSubnet(facts, 1);
  const { name: device, address: own } = routedLink(facts, lane);
  return {
    hubChanges: [`device ${device} ${hub} ${own}`, ...hubRoutes],
    spokeChanges: [`device ${device} ${own} ${hub}`, ...spokeRoutes],
    lines: { routed: ["-oTunnel=point-to-point", `-w${number}:${number}`] },
    device,
    permits: [`tunnel="${number}"`],
    sshdSetting: "PermitTunnel point-to-point",
    proof: [],
  };
}

/** `neighbours` are the addresses of the hosts on the hub's network. */
export function routedWiring(facts: HubFacts, spoke: Lane, neighbours: readonly string[]): Wiring {
  const table = deviceNumber(facts, spoke);
  const { name: device, address: own } = routedLink(facts, spoke);
  const beyond = [...new Set([facts.address, facts.ray.address, ...neighbours])].sort();
  return deviceWiring(
    facts,
    spoke,
    [],
    [
      `route ${inSubnet(facts, 0)}/24 dev ${device}`,
      // The tunnel's own connection may come from one of these addresses. It has another source, and so misses the table.
      ...beyond.map((address) => `route ${address} dev ${device} table ${table}`),
      `policy 0.0.0.0 ${table}`,
      `policy ${own} ${table}`,
    ],
  );
}

/** A neighbour is known by `address`, its own on the hub's network. Only what comes from a spoke takes its tunnel. */
export function neighbourWiring(facts: HubFacts, lane: Lane, address: string): Wiring {
  const { name: device } = routedLink(facts, lane);
  return deviceWiring(
    facts,
    lane,
    [`route ${address} dev ${device} table ${devicePrefix(facts)}999`],
    [`route ${inSubnet(facts, 0)}/24 dev ${device} src ${address}`],
  );
}

/** Each worker has an ssh of its own, and the relay of tool ports another, so that one more worker disturbs no Ray. */
export function portsWiring(facts: HubFacts, plan: TunnelPlan, spoke: Spoke): Wiring {
  const { slot, ray } = facts;
  const head = portsOf(plan.pinned ?? {}, slot);
  const relay = relayAddress(slot);
  const toHead = (port: number): string => `-R${relay}:${port}:${ray.address}:${port}`;
  const managers = [head.head_node_manager_port, head.head_object_manager_port];
  const everyTool = plan.spokes.flatMap(({ options, workers }) =>
    workers.flatMap((lane) => portsIn(portsOf(options.ports, slot, lane), "tool")),
  );
  const workers = spoke.workers.map((lane) => {
    const ports = portsOf(spoke.options.ports, slot, lane);
    const own = laneAddress(slot, lane);
    const rayPorts = [ports.ray_node_manager_port, ports.ray_object_manager_port, ...portsIn(ports, "ray_worker")];
    const forwards = [
      `-R${own}:${ports.gcs_tunnel_port}:${ray.address}:${ray.port}`,
      ...rayPorts.map((port) => `-L${own}:${port}:${own}:${port}`),
      ...portsIn(ports, "tool").map((port) => `-L${ray.address}:${port}:${own}:${port}`),
    ];
    return { key: lane.key, own, forwards };
  });
  const redirected = [...managers, `${head.head_worker_port_min}:${head.head_worker_port_max}`];
  return {
    hubChanges: [],
    spokeChanges: redirected.map(
      (ports) => `rule nat -I OUTPUT -p tcp -d ${ray.address} --dport ${ports} -j DNAT --to-destination ${relay}`,
    ),
    lines: {
      head: [...managers, ...portsIn(head, "head_worker")].map(toHead),
      tools: [...portsIn(head, "head_tool"), ...everyTool.sort((a, b) => a - b)].map(toHead),
      ...Object.fromEntries(workers.map(({ key, forwards }) => [key, forwards])),
    },
    permits: [
      "port-forwarding",
      ...[relay, ...workers.map(({ own }) => own)].flatMap((own) => [
        `permitlisten="${own}:*"`,
        `permitopen="${own}:*"`,
      ]),
    ],
    // As in CHIA, the file's own commands take the place of this.
    sshdSetting: spoke.options.prepare ? undefined : "GatewayPorts clientspecified",
    proof: [relay, String(head.head_node_manager_port)],
  };
}

/** How a node's Ray is told of the tunnels. */
export interface RayWiring {
  readonly flags: readonly string[];
  /** Replaces the value of `--address`. */
  readonly address?: string;
  readonly headIp?: string;
  readonly env?: Readonly<Record<string, string>>;
}

/** Undefined for a node that needs to know nothing. */
export function rayWiring(facts: HubFacts, plan: TunnelPlan, { host, key, setup }: PlannedNode): RayWiring | undefined {
  const { slot, ray } = facts;
  if (setup.start.length === 0) return undefined;
  if (key === HEAD_KEY) return plan.pinned && { flags: rayPortFlags(portsOf(plan.pinned, slot), "head") };
  const spoke = plan.spokes.find((candidate) => candidate.host === host);
  if (spoke?.mode === "routed") {
    const flags = [`--node-ip-address=${routedLink(facts, spoke).address}`];
    return { flags, address: `${ray.address}:${ray.port}`, headIp: ray.address };
  }
  const lane = spoke?.workers.find((worker) => worker.key === key);
  if (!spoke || !lane) return undefined;
  const ports = portsOf(spoke.options.ports, slot, lane);
  const own = laneAddress(slot, lane);
  return {
    flags: [`--node-ip-address=${own}`, ...rayPortFlags(ports, "ray")],
    address: `${own}:${ports.gcs_tunnel_port}`,
    headIp: own,
    env: {
      CHIA_TOOL_BASE_PORT: String(ports.tool_port_min),
      CHIA_TOOL_MAX_PORT: String(ports.tool_port_max),
      CHIA_TOOL_ADVERTISE_HOST: ray.address,
      CHIA_TOOL_RELAY_HOST: relayAddress(slot),
    },
  };
}

/** Stands for a node's wiring before the hub has answered. The real facts change only when the head restarts. */
export function wiringShape(plan: TunnelPlan | undefined, node: PlannedNode): RayWiring | undefined {
  return plan && rayWiring(hubFacts(""), plan, node);
}
