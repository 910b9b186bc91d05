import { placeOf, type Path } from "./document";
import type { FileKeys } from "./file";
import type { Machine } from "./machines";
import { hooksAt, type Keyed } from "./nodes";
import { PORT_KEYS, type TunnelKeys, type TunnelOptions } from "./tunnel";

/** What the file says of tunnels. plan/tunnels.ts works out which are needed. */
export interface Tunnelled {
  readonly defaults: TunnelOptions;
  /** Every host that is taken to be out of the other hosts' reach. */
  readonly hosts: ReadonlyMap<string, TunnelOptions>;
}

/** As in CHIA, a host's own block starts from the built-in ports and not from `tunnel_defaults`. It does take its mode. */
export function tunnelledOf(
  { keys, root }: Keyed<FileKeys>,
  hosts: Iterable<string>,
  machines: ReadonlyMap<string, Machine>,
): Tunnelled {
  const optionsAt = (path: Path, own: Partial<TunnelKeys> = {}): TunnelOptions => ({
    mode: own.mode,
    ports: Object.fromEntries(PORT_KEYS.flatMap((key) => (own[key] === undefined ? [] : [[key, own[key]]]))),
    prepare: own.pre_tunnel_commands && hooksAt([...path, "pre_tunnel_commands"], own.pre_tunnel_commands),
    place: placeOf(root, path),
  });
  const defaultsKey = keys.aws_tunnel_defaults ? "aws_tunnel_defaults" : "tunnel_defaults";
  const defaults = optionsAt([defaultsKey], keys[defaultsKey]);
  const listed = new Map(keys.cluster?.workers.map(({ host, tunnel }, index) => [host, { tunnel, index }]));

  const optionsOf = (host: string): TunnelOptions | undefined => {
    const machine = machines.get(host);
    const name = keys.auth.overrides?.has(host) ? host : (machine?.name ?? host);
    const override = keys.auth.overrides?.get(name)?.tunnel;
    const worker = listed.get(host);
    const own = override ?? worker?.tunnel;
    if (own === undefined) return machine && defaults;
    if (own === false) return undefined;
    const path = override
      ? ["auth", "overrides", name, "tunnel"]
      : ["cluster", "workers", worker?.index ?? 0, "tunnel"];
    const options = optionsAt(path, own === true ? {} : own);
    return options.mode || !defaults.mode ? options : { ...options, mode: defaults.mode };
  };
  const found = [...hosts].flatMap((host) => {
    const options = optionsOf(host);
    return options ? [[host, options] as const] : [];
  });
  return { defaults, hosts: new Map(found) };
}
