import { COMMAND_TYPE, machineIn } from "../../store/record";
import { INSTANCE_TYPES } from "../../store/stored-machine";
import { HEAD_KEY } from "../../plan/placement";
import { nameIn } from "../../toolchain/internals/deployment";
import type { EngineStep } from "../../toolchain/internals/event-log";

// What one of the engine's steps is about. It reads only names and labels, which hold no secret.

const OF_HOST = ["claim", "setup", "tunnel", "probe", "build"] as const;
const OF_STACK = ["hub", "joined", "publish", "launch", "ledger"] as const;

export interface Subject {
  readonly kind: (typeof OF_HOST)[number] | (typeof OF_STACK)[number] | "head" | "worker" | "vm" | "cloud";
  readonly host?: string;
}

export function roleIn({ urn }: EngineStep): string {
  return nameIn(urn).replace(/^cluster-/, "");
}

export function labelOf(state: EngineStep["new"], name: string): string | undefined {
  const value = state?.inputs?.environment?.[`muster_${name}`];
  return typeof value === "string" ? value : undefined;
}

/** Undefined for what the user has no word for, such as a provider or a component. */
export function subjectOf(step: EngineStep): Subject | undefined {
  const role = roleIn(step);
  const state = step.new ?? step.old;
  if (Object.values(INSTANCE_TYPES).includes(step.type)) return { kind: "vm", host: machineIn(step.urn) };
  if (/^(aws|gcp):/.test(step.type)) return { kind: "cloud" };
  if (step.type !== COMMAND_TYPE) return undefined;
  const nodesHost = labelOf(state, "host");
  if (nodesHost !== undefined) return { kind: role === HEAD_KEY ? "head" : "worker", host: nodesHost };
  const ofHost = OF_HOST.find((kind) => role.endsWith(`-${kind}`));
  if (ofHost) return { kind: ofHost, host: machineIn(step.urn) ?? role.slice(0, -ofHost.length - 1) };
  const ofStack = OF_STACK.find((kind) => kind === role);
  return ofStack && { kind: ofStack };
}

export function removes({ op }: EngineStep): boolean {
  return op.startsWith("delete");
}

/** What a step does as it is created or updated, and as it is deleted. */
const PHASES: Readonly<Record<Subject["kind"], readonly [string?, string?]>> = {
  ledger: [],
  claim: ["connecting", "cleaning up"],
  cloud: ["preparing the cloud", "clearing the cloud"],
  vm: ["renting VMs", "ending VMs"],
  setup: ["setting up VMs", "cleaning up"],
  hub: ["opening tunnels", "closing tunnels"],
  tunnel: ["opening tunnels", "closing tunnels"],
  head: ["starting the head", "stopping the head"],
  worker: ["starting workers", "stopping workers"],
  joined: ["waiting for Ray's workers"],
  probe: ["probing devices"],
  publish: ["publishing the source"],
  build: ["copying and building"],
  launch: ["starting the ranks", "stopping the ranks and copying results"],
};

/** Undefined for a step that does no work. A `replace` only sums up a create and a delete. */
export function phaseOf(step: EngineStep): string | undefined {
  const kind = /^(create|update|delete)/.test(step.op) ? subjectOf(step)?.kind : undefined;
  return kind && PHASES[kind][removes(step) ? 1 : 0];
}
