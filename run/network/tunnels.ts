import { call } from "../../host/call";
import { runProgramSync, succeeded } from "../../host/program";
import type { SettingsOf, TagOf, Verb } from "../../host/protocol";
import { words } from "../../host/shell";
import type { Site } from "../../host/site";
import type { Link } from "../../plan/network";
import { Records } from "../../plan/records";
import { neighbourWiring } from "../../plan/wiring";
import type { LinkJob, NeighbourJob, TunnelEnd } from "../../store/jobs";

async function ask<V extends Verb>(site: Site, verb: V, settings: SettingsOf<V>): Promise<Records<TagOf<V>>> {
  return succeeded(await call(site, verb, settings)).records;
}

/** Makes both ends of a tunnel as the job describes them. Whatever is already so is left running. */
export async function link({ part, wiring, privateAddress, ...job }: LinkJob): Promise<{ cpus: number }> {
  const end = (
    { site, settings }: TunnelEnd,
    changes: readonly string[],
  ): { site: Site; settings: TunnelEnd["settings"] & { part_name: string; changes: readonly string[] } } => ({
    site,
    settings: { ...settings, part_name: part, changes },
  });
  const hub = end(job.hub, wiring.hubChanges);
  const spoke = end(job.spoke, wiring.spokeChanges);
  const [dialler, listener] = job.spokeDials ? [spoke, hub] : [hub, spoke];

  const key = await ask(dialler.site, "make_tunnel_key", { part_name: part });
  const gate = await ask(listener.site, "open_gate", {
    ...listener.settings,
    public_key: `ssh-ed25519 ${String(key.one("ssh-ed25519"))}`,
    permits: wiring.permits.join(),
    device: wiring.device,
    sshd_setting: wiring.sshdSetting,
  });
  const way = privateAddress
    ? [`-oHostName=${privateAddress}`, `-oPort=${gate.one("port") || "22"}`]
    : wayTo(listener.site);
  await ask(dialler.site, "dial_tunnel", {
    ...dialler.settings,
    route: ["-l", gate.one("user") ?? "", ...way].join("\n"),
    host_keys: gate.all("host-key"),
    lines: Object.entries(wiring.lines).flatMap(([name, forwards]) => [name, forwards.join("\n")]),
  });
  if (wiring.proof.length > 0) await ask(listener.site, "prove_gate", { proof: wiring.proof });
  return { cpus: Number(gate.one("cpus")) };
}

function sshConfig(args: readonly string[]): Records {
  return new Records(runProgramSync("ssh", ["-G", ...args]).stdout);
}

/** The way there that this machine's ssh would take, spelled out for a host that lacks its config. */
function wayTo(site: Site): string[] {
  const config = sshConfig(site.ssh);
  const jumps = (config.one("proxyjump")?.split(",") ?? []).map((hop) => {
    const own = sshConfig([`ssh://${hop.replace(/^ssh:\/\//, "")}`]);
    return `${String(own.one("user"))}@[${String(own.one("hostname"))}]:${String(own.one("port"))}`;
  });
  const last = jumps.pop();
  const viaJumps = [
    "ssh",
    "-oBatchMode=yes",
    "-oStrictHostKeyChecking=accept-new",
    ...(jumps.length > 0 ? ["-J", jumps.join()] : []),
    "-W",
    "[%h]:%p",
  ];
  const proxy = last ? words([...viaJumps, `ssh://${last}`]) : config.one("proxycommand");
  return [
    `-oHostName=${String(config.one("hostname"))}`,
    `-oPort=${String(config.one("port"))}`,
    ...(proxy ? [`-oProxyCommand=${proxy}`] : []),
  ];
}

/** Joins a host on the hub's network to the routed one. It dials, so that no sshd but the hub's is changed. */
export async function linkNeighbour({ part, neighbour, hub, lane, facts }: NeighbourJob): Promise<Link> {
  const own = await ask(neighbour, "describe_way_to_hub", { hub_address: facts.address });
  const address = own.one("address") ?? "";
  if (address === facts.address) {
    for (const site of [hub, neighbour]) await ask(site, "open_empty_part", { part_name: part });
  } else {
    const wiring = neighbourWiring(facts, lane, address);
    await link({
      part,
      hub: { site: hub },
      spoke: { site: neighbour },
      wiring,
      spokeDials: true,
      privateAddress: facts.address,
    });
  }
  return { name: own.one("interface") ?? "", address, routed: true };
}
