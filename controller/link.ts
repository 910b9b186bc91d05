import { spawnSync } from "node:child_process";
import { call, succeeded } from "../host/call";
import { words, type Settings } from "../host/shell";
import type { Site } from "../host/site";
import type { Link } from "../plan/network";
import { Records } from "../plan/records";
import { forwardingChanges, neighbourChanges } from "../plan/wiring";
import type { LinkJob, RouteJob } from "./jobs";

// pre_tunnel_commands are hooks, and have their deadline.
const SECONDS = 7500;

async function ask(site: Site, name: string, settings: Settings): Promise<Records> {
  return new Records(succeeded(await call(site, name, SECONDS, { settings })));
}

/** Makes both ends of a tunnel as the job describes them. Whatever is already so is left running. */
export async function link({ part, dialler, listener, privateAddress, proof }: LinkJob): Promise<{ cpus: number }> {
  const key = await ask(dialler.site, "make_tunnel_key", { part_name: part });
  const public_key = `ssh-ed25519 ${String(key.one("ssh-ed25519"))}`;
  const gate = await ask(listener.site, "open_gate", { ...listener.settings, part_name: part, public_key });
  const route = ["-l", gate.one("user") ?? "", ...routeTo(listener.site, privateAddress)].join("\n");
  await ask(dialler.site, "dial_tunnel", {
    ...dialler.settings,
    part_name: part,
    route,
    host_keys: gate.all("host-key"),
  });
  if (proof.length > 0) await ask(listener.site, "prove_gate", { proof });
  return { cpus: Number(gate.one("cpus")) };
}

/** The way there that this machine's ssh would take, spelled out for a host that lacks its config. */
function routeTo(site: Site, privateAddress: string | undefined): string[] {
  const config = new Records(spawnSync("ssh", ["-G", ...site.ssh], { encoding: "utf8" }).stdout);
  const jumps = config.one("proxyjump")?.split(",") ?? [];
  const last = jumps.pop();
  const viaJumps = ["ssh", "-oBatchMode=yes", ...(jumps.length > 0 ? ["-J", jumps.join()] : []), "-W", "[%h]:%p"];
  const proxy = last ? words([...viaJumps, `ssh://${last}`]) : config.one("proxycommand");
  return [
    `-oHostName=${String(privateAddress ?? config.one("hostname"))}`,
    `-oPort=${String(config.one("port"))}`,
    ...(proxy && !privateAddress ? [`-oProxyCommand=${proxy}`] : []),
  ];
}

/** Joins a host on the hub's network to the routed one. */
export async function route({ part, neighbour, hub, facts }: RouteJob): Promise<Link> {
  const own = await ask(neighbour, "route_to_hub", {
    part_name: part,
    hub_address: facts.address,
    changes: neighbourChanges(facts),
  });
  const address = own.one("address") ?? "";
  await ask(hub, "forward_for_neighbour", {
    part_name: part,
    neighbour: address,
    changes: forwardingChanges(facts, address),
  });
  return { name: own.one("interface") ?? "", address, routed: true };
}
