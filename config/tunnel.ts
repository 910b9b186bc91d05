import { z } from "zod";
import type { Hook } from "./groups";
import type { Place } from "./problems";
import { flag, hinted, hook, oneOf, port, singleLine } from "./values";

/** CHIA's defaults. */
export const DEFAULT_PORTS = {
  gcs_tunnel_port: 16379,
  ray_node_manager_port: 16800,
  ray_object_manager_port: 16801,
  ray_worker_port_min: 30000,
  ray_worker_port_max: 30024,
  tool_port_min: 18000,
  tool_port_max: 18010,
  head_tool_port_min: 8000,
  head_tool_port_max: 8010,
  head_node_manager_port: 29800,
  head_object_manager_port: 29801,
  head_worker_port_min: 40000,
  head_worker_port_max: 40099,
} as const;

export type PortKey = keyof typeof DEFAULT_PORTS;
export const PORT_KEYS = Object.keys(DEFAULT_PORTS) as PortKey[];

export type TunnelMode = "ports" | "routed";

/** A host's tunnel, as far as the file settles it. */
export interface TunnelOptions {
  readonly mode?: TunnelMode;
  readonly ports: Readonly<Partial<Record<PortKey, number>>>;
  /** Left out, muster prepares sshd itself. */
  readonly prepare?: readonly Hook[];
  readonly place: Place;
}

const shape = {
  mode: oneOf(["ports", "routed"]).optional(),
  ...(Object.fromEntries(PORT_KEYS.map((key) => [key, port.optional()])) as Record<
    PortKey,
    z.ZodOptional<typeof port>
  >),
  kill_orphaned_tunnels: flag.default(true),
  pre_tunnel_commands: z.array(hook.default("")).optional(),
};

export const tunnelDefaults = hinted(z.object(shape), {
  advice: { tunnel_ip: "remove it; each worker is given an address of its own" },
});

export const hostTunnel = hinted(z.union([flag, z.object({ ...shape, tunnel_ip: singleLine.optional() })]), {
  expects: "true, false, or a mapping of tunnel_defaults' keys",
});

export type TunnelKeys = z.output<typeof tunnelDefaults>;
