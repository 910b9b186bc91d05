import { isIPv4 } from "node:net";
import { z } from "zod";
import { call } from "../../host/call";
import { controllerSite } from "../../host/site";
import type { StackRecord } from "../../store/record";
import type { CloudResource, LiveStack } from "./live-state";
import { SideStack } from "./side-stack";

// The ssh rules of a file with no ssh_allow were made for the address that this machine had at the last up.

const ranges = z.array(z.string());
const awsGroup = z.object({ ingress: z.array(z.looseObject({ cidrBlocks: ranges.optional() })) });
const gcpRule = z.object({ sourceRanges: ranges });

function sourcesIn(values: unknown): string[] {
  const ingress = awsGroup.safeParse(values).data?.ingress;
  return ingress?.flatMap(({ cidrBlocks = [] }) => cidrBlocks) ?? gcpRule.safeParse(values).data?.sourceRanges ?? [];
}

function withSources({ inputs }: CloudResource, change: (sources: string[]) => string[]): Record<string, unknown> {
  const ingress = awsGroup.safeParse(inputs).data?.ingress;
  if (!ingress) return { sourceRanges: change(sourcesIn(inputs)) };
  return {
    ingress: ingress.map((rule) => (rule.cidrBlocks ? { ...rule, cidrBlocks: change(rule.cidrBlocks) } : rule)),
  };
}

function learntAddress({ ledger }: StackRecord): string | undefined {
  return ledger?.addresses?.[controllerSite(ledger.stack).name];
}

function learntRules({ state, memory }: LiveStack): CloudResource[] {
  const listed = memory.rentedSites.filter(({ name }) => memory.onHost("setup", name)?.allow).map(({ epoch }) => epoch);
  const clouds = [...memory.machines.values()].flatMap(({ cloud, location }) =>
    listed.includes(location.id) ? [] : cloud,
  );
  const mark = `muster-${String(memory.ledger?.stack.id)}`;
  return state.resources.filter(
    ({ type, inputs }) =>
      clouds.some((cloud) => type.startsWith(`${cloud}:`)) &&
      [inputs?.namePrefix, inputs?.targetTags].flat().some((text) => text === mark || text === `${mark}-`) &&
      sourcesIn(inputs).includes(`${String(learntAddress(memory))}/32`),
  );
}

async function setSources(
  live: LiveStack,
  rule: CloudResource,
  change: (sources: string[]) => string[],
): Promise<void> {
  const inputs = withSources(rule, change);
  const attempt = (): Promise<void> =>
    SideStack.with(live.state, rule, async (side) => {
      const found = await side.read(rule.type);
      if (found && sourcesIn(found.outputs).sort().join() !== sourcesIn(inputs).sort().join())
        await side.amend(found, inputs);
    });
  // Another VM's step may be making the same change.
  await attempt().catch(attempt);
}

/** Lets in the address that this machine has now. The result is that address, if it is a new one. */
export async function renewRules(live: LiveStack): Promise<string | undefined> {
  const { ledger } = live.memory;
  const rules = learntRules(live);
  if (!ledger || rules.length === 0) return undefined;
  const [address = ""] = (await call(controllerSite(ledger.stack), "public_address", {})).stdout.trim().split("\n");
  if (!isIPv4(address) || address === learntAddress(live.memory)) return undefined;
  // The old one stays, since the hub may be behind it, and this machine may go back to it.
  const renewed = (sources: string[]): string[] => [...new Set([...sources, `${address}/32`])];
  await Promise.all(rules.map((rule) => setSources(live, rule, renewed)));
  return address;
}

/** Makes them as the state has them. EC2 would refuse an up that adds a range which is there already. */
export async function restoreRules(live: LiveStack): Promise<void> {
  await Promise.all(learntRules(live).map((rule) => setSources(live, rule, (sources) => sources)));
}
