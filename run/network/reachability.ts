import { call, inParallel } from "../../host/call";
import type { Site } from "../../host/site";

// Whether the other hosts can open the ports of the first worker's, where the ranks and the workers meet.

export const PORTS_FIX = "Open ports 20000 to 28999 between them";

export function cannotOpen(hosts: readonly string[], leader: string, address: string): string {
  return `${hosts.join(", ")} cannot reach ${leader} at ${address}`;
}

export function describeApart(apart: string): string {
  return `${apart}. Ranks that talk to each other will hang, and a failed rank stops those on other hosts only while up waits. ${PORTS_FIX}.`;
}

/** Listens on the leader for a moment. The result says who could not get there. */
export async function tryPorts(leader: Site, address: string, others: readonly Site[]): Promise<string | undefined> {
  const port = Number((await call(leader, "open_trial", { address })).records.one("port"));
  const replies = await inParallel(port ? others : [], (site) => call(site, "try_port", { address, port }));
  await call(leader, "close_trial", {});
  const cutOff = others.filter((_, index) => replies[index]?.status).map(({ name }) => name);
  return cutOff.length > 0 ? cannotOpen(cutOff, leader.name, `${address}:${port}`) : undefined;
}
