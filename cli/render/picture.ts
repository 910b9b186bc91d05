import { sizeText } from "../../config/amounts";
import type { ClusterModel } from "../../config/model";
import type { LocalDevices } from "../../config/topology";
import { groupBy } from "../../plan/collections";
import { sizeOf } from "../../plan/machines";
import type { Plan } from "../../plan/plan";

/** A cluster's topology, for a comment or a page to draw. */
export interface Picture {
  /** The first is the one that the links start from. */
  readonly hosts: readonly PicturedHost[];
  /** Hosts that there was no room for. */
  readonly more: number;
}

export interface PicturedHost {
  readonly name: string;
  /** `owned`, or its cloud. */
  readonly kind: string;
  readonly lines: readonly string[];
  /** How it is joined to the first host, if it is. */
  readonly link?: string;
}

const MOST_HOSTS = 33;
const MOST_LINES = 5;

export function describeDevices(devices: LocalDevices): string {
  if (typeof devices === "string") return devices === "all" ? "all GPUs" : "all GPUs, or 1 CPU rank";
  if (Array.isArray(devices)) return `GPU ${devices.join(", ")}`;
  if ("cpu" in devices) return `${devices.cpu} CPU`;
  return `any ${devices.gpu} ${devices.model ?? "GPU"}${devices.memory ? ` with ${sizeText(devices.memory)}` : ""}`;
}

export function pictureOf({ model, plan }: { model: ClusterModel; plan: Plan }): Picture {
  const centre = plan.tunnels?.hub ?? model.head?.host ?? plan.rankWorkers[0]?.host;
  const modes = new Map(plan.tunnels?.spokes.map(({ host, mode }) => [host, `${mode} tunnel`]));
  const hosts = plan.hosts.map(({ name, isHead, workers }): PicturedHost => {
    const machine = model.machines.get(name);
    const types = [...groupBy(workers, ({ group }) => group)].map(([{ type, listedAt, devices }, { length }]) => {
      const label = `${length > 1 ? `${length} x ` : ""}${listedAt === undefined ? type : "worker"}`;
      return devices ? `${label}: ${describeDevices(devices)}` : label;
    });
    const lines = [...(machine ? [`${machine.cloud} ${sizeOf(machine)}`] : []), ...(isHead ? ["head"] : []), ...types];
    const direct = model.head ? "Ray" : workers.some(({ group }) => group.devices) ? "ranks" : undefined;
    return {
      name,
      kind: machine?.cloud ?? "owned",
      lines:
        lines.length > MOST_LINES
          ? [...lines.slice(0, MOST_LINES - 1), `${lines.length - MOST_LINES + 1} more types`]
          : lines,
      link: name === centre ? undefined : (modes.get(name) ?? direct),
    };
  });
  hosts.sort((a, b) => Number(b.name === centre) - Number(a.name === centre));
  return { hosts: hosts.slice(0, MOST_HOSTS), more: Math.max(0, hosts.length - MOST_HOSTS) };
}
