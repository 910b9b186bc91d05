import { isDeepStrictEqual } from "node:util";
import { slug } from "../../plan/names";
import type { TunnelPlan } from "../../plan/tunnels";
import type { HostSurvey } from "../../sources/owned/survey";
import type { StackRecord } from "../../store/record";

// The hub and each tunnel is a part: one Command, and a folder of that name on each of its ends.

export const HUB_PART = "hub";
export const tunnelPart = (host: string): string => `${slug(host)}-tunnel`;

/** The hosts at the ends of each part. The hub is always the first. */
export function partsOf(plan: TunnelPlan | undefined): Map<string, string[]> {
  if (!plan) return new Map();
  const { hub, neighbours, spokes } = plan;
  return new Map([
    [HUB_PART, [hub]],
    ...[...neighbours, ...spokes].map(({ host }): [string, string[]] => [tunnelPart(host), [hub, host]]),
  ]);
}

/** The parts that an end has lost, by a reboot or a killed supervisor. One that is only reconnecting is sound. */
export function brokenParts(
  plan: TunnelPlan | undefined,
  memory: StackRecord,
  { sites, looks }: HostSurvey,
): Set<string> {
  const staying = new Set(sites.map(({ id }) => id));
  const sound = new Map(
    [...looks].flatMap(([{ id, name }, { records }]) => (staying.has(id) ? [[name, records.all("sound")]] : [])),
  );
  const broken = [...partsOf(plan)].filter(
    ([part, ends]) =>
      isDeepStrictEqual(memory.endsOf(part), ends) && ends.some((host) => sound.get(host)?.includes(part) === false),
  );
  return new Set(broken.map(([part]) => part));
}
