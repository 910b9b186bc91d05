import { isIPv4 } from "node:net";
import type { Records } from "./records";

export interface Link {
  readonly name: string;
  readonly address: string;
  /** It leads to the tunnels, and so is used whichever interface the file names. */
  readonly routed?: true;
}

interface Route {
  readonly network: number;
  readonly bits: number;
  readonly name: string;
  readonly direct: boolean;
  readonly source: string | undefined;
}

function toInteger(address: string): number {
  return address.split(".").reduce((sum, part) => sum * 256 + Number(part), 0);
}

function covers(route: Route, address: string): boolean {
  const size = 2 ** (32 - route.bits);
  return Math.floor(toInteger(address) / size) === Math.floor(route.network / size);
}

/** A host's IPv4 addresses and routes, from `ip` or, where that is not installed, from /proc/net. */
export class Network {
  readonly links: readonly Link[];
  /** The address on which the host took our ssh connection. */
  readonly dialled: string | undefined;
  private readonly routes: readonly Route[];

  constructor(probe: Records) {
    this.routes = [...probe.words("route").flatMap(fromIp), ...probe.words("proc-route").flatMap(fromProc)].sort(
      (a, b) => b.bits - a.bits,
    );
    const named = probe
      .words("address")
      .map(([, name = "", , cidr = ""]) => ({ name, address: cidr.replace(/\/.*/, "") }));
    const unnamed = [...new Set(probe.all("proc-address"))].map((address) => ({
      name: this.routes.find((route) => route.direct && covers(route, address))?.name ?? "",
      address,
    }));
    this.links = [...named, ...unnamed].filter(
      ({ name, address }) => name && isIPv4(address) && !address.startsWith("127."),
    );
    this.dialled = probe.one("dialled");
  }

  /** The links that NCCL would take `pattern` to mean: prefixes, exact names after `=`, or all others after `^`. */
  matching(pattern: string): Link[] {
    const [, not, exact, list = ""] = /^(\^?)(=?)(.*)$/.exec(pattern.trim()) ?? [];
    const names = list.split(",");
    const hits = this.links.filter(
      ({ name }) => names.some((n) => (exact ? name === n : name.startsWith(n))) !== Boolean(not),
    );
    return hits.sort((a, b) => Number(names.includes(b.name)) - Number(names.includes(a.name)));
  }

  /** The link by which this host reaches another host's `address`. */
  toward(address: string): (Link & { readonly direct: boolean }) | undefined {
    // An address that both have, such as Docker's bridge, leads nowhere.
    if (this.links.some((link) => link.address === address)) return undefined;
    const route = this.routes.find((candidate) => covers(candidate, address));
    const source = route?.source ?? this.links.find((link) => link.name === route?.name)?.address;
    return route && source ? { name: route.name, address: source, direct: route.direct } : undefined;
  }
}

function fromIp(words: readonly string[]): Route[] {
  const after = (word: string): string | undefined =>
    words.includes(word) ? words[words.indexOf(word) + 1] : undefined;
  const [network = "", bits = "32"] = (words[0] === "default" ? "0.0.0.0/0" : (words[0] ?? "")).split("/");
  const name = after("dev");
  if (!name || !isIPv4(network) || words.includes("linkdown")) return [];
  return [{ network: toInteger(network), bits: Number(bits), name, direct: !after("via"), source: after("src") }];
}

function fromProc([name = "", network = "", gateway, , , , , mask = ""]: readonly string[]): Route[] {
  if (!/^[\dA-F]{8}$/.test(network)) return [];
  const read = (hex: string): number => Buffer.from(hex, "hex").readUInt32LE();
  const bits = read(mask).toString(2).replaceAll("0", "").length;
  return [{ network: read(network), bits, name, direct: gateway === "00000000", source: undefined }];
}

/**
 * The link of rank 0's host that every other host has a route to. The one that ssh dialled comes first, since
 * the user named it; then one on a network that they all share.
 */
export function meetingLink(
  candidates: readonly Link[],
  dialled: string | undefined,
  others: readonly Network[],
): Link | undefined {
  const routed = candidates.filter((link) => others.every((other) => other.toward(link.address)));
  return (
    routed.find((link) => link.address === dialled) ??
    routed.find((link) => others.every((other) => other.toward(link.address)?.direct)) ??
    routed[0]
  );
}
