import type { ClusterModel } from "../../config/model";
import { call, inParallel } from "../../host/call";
import { siteOf } from "../../host/site";
import { lookUp } from "../../plan/collections";
import { allot, usesGpus, type Findings } from "../../plan/devices";
import { place, type Seat } from "../../plan/placement";
import type { RankWorker } from "../../plan/plan";
import { Records } from "../../plan/records";
import { probeSettings } from "../reconcile/probe-settings";

// Where one point of a sweep should go, beside the others and whatever else holds GPUs.

/** The owned hosts whose GPUs the model may take. */
export function gpuHostsOf({ groups, machines }: ClusterModel): string[] {
  const pools = groups.flatMap(({ devices, count, pool }) => (devices && count > 0 && usesGpus(devices) ? pool : []));
  return [...new Set(pools)].filter((host) => !machines.has(host));
}

/** Undefined while GPUs that it needs are held. A point that could never fit gets seats, and its `up` says why. */
export async function findSeats(model: ClusterModel, others: readonly Seat[]): Promise<Seat[] | undefined> {
  const workers = place(model.groups);
  const probes = await inParallel(gpuHostsOf(model), async (host) => {
    const site = siteOf({ name: "sweep", id: "sweep" }, host, lookUp(model.logins, host), "~");
    const mayGoThere = workers.filter(({ group }) => group.pool.includes(host));
    const settings = probeSettings(model, mayGoThere, false);
    return [host, (await call(site, "probe_aside", settings)).stdout] as const;
  });
  const ifAllWereFree = probes.map(([host, reply]) => [host, reply.replace(/^held .*$/gm, "")] as const);
  return seat(model, others, probes) ?? (seat(model, others, ifAllWereFree) ? undefined : []);
}

function seat(
  model: ClusterModel,
  others: readonly Seat[],
  replies: readonly (readonly [string, string])[],
): Seat[] | undefined {
  const probes = new Map(replies.map(([host, reply]) => [host, new Records(reply)]));
  const seated: RankWorker[] = [];
  const on = <S extends Seat>(seats: readonly S[], host: string): S[] => seats.filter((each) => each.host === host);
  for (const { group, ...worker } of place(model.groups)) {
    const { devices } = group;
    if (!devices) continue;
    const fits = (host: string): boolean => {
      const [probe, findings]: [Records | undefined, Findings] = [probes.get(host), { problems: [], notes: [] }];
      if (probe) allot([...on(seated, host), { ...worker, group, devices, host }], probe, findings);
      return findings.problems.length === 0;
    };
    const host = group.pool
      .toSorted((a, b) => on(seated, a).length - on(seated, b).length || on(others, a).length - on(others, b).length)
      .find(fits);
    if (host === undefined) return undefined;
    seated.push({ ...worker, group, devices, host });
  }
  return seated.map(({ type, index, host }) => ({ type, index, host }));
}
