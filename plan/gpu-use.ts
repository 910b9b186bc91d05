import { allGpus, type Gpu } from "./gpus";
import type { Records } from "./records";
import { ticketsAhead } from "./tickets";

// Who has each of a host's GPUs, from its probe. turn.awk has the same rules, for a run that waits on its host.

export interface Hold {
  readonly id: string;
  readonly stack: string;
  readonly user: string;
  readonly ageSeconds: number;
}

export interface Program {
  readonly pid: number;
  readonly name: string;
  readonly user?: string;
  /** It belongs to the desktop or to the driver, and stays for good. */
  readonly isService: boolean;
}

export interface GpuUse extends Gpu {
  readonly vendor: string;
  readonly usedBytes?: number;
  readonly busyPercent?: number;
  readonly holds: readonly Hold[];
  readonly programs: readonly Program[];
}

// A desktop takes some hundred MiB. More is the work of a program that the driver does not list, as in a container.
export const IN_USE_FROM = 1024 ** 3;

const SERVICE =
  /^(?!.*(python|java|\/R\b))\/(usr\/(lib|libexec|share)|snap)\/|(^|\/)(nvidia-[\w-]+|nv-hostengine|gnome-[\w-]+|kwin\w*|Xorg|Xwayland|nautilus|sunshine|nxnode\.bin)$/;

const numberIn = (field = ""): number | undefined => (/^\d+/.test(field) ? parseInt(field) : undefined);
// Names of other users' making end up in messages.
const plain = (text: string): string => text.replace(/[^ -~]/g, "?").slice(0, 100);

export function usesOf(probe: Records): GpuUse[] {
  const rowsOf = (tag: string): string[][] =>
    probe.all(tag).map((line) => line.split(",").map((field) => field.trim()));
  const loads = rowsOf("nvidia-use");
  const programs = rowsOf("nvidia-program");
  const users = new Map(probe.words("runner").map(([pid, user = ""]) => [Number(pid), plain(user)]));
  return allGpus(probe).map((gpu) => {
    const [, used, busy] = loads.find(([uuid]) => uuid === gpu.uuid) ?? [];
    const mebibytes = numberIn(used);
    const holds = probe.words("hold").flatMap(([vendor, index, id = "", stack = "", user = "", since]) => {
      const ageSeconds = Math.max(0, Number(probe.one("clock")) - Number(since)) || 0;
      return vendor === gpu.vendor && index === String(gpu.index)
        ? { id, stack: plain(stack), user: plain(user), ageSeconds }
        : [];
    });
    return {
      usedBytes: mebibytes === undefined ? undefined : mebibytes * 1024 ** 2,
      busyPercent: numberIn(busy),
      ...gpu,
      holds,
      programs: programs.flatMap(([uuid, pid = "", name = ""]) =>
        uuid === gpu.uuid && /^\d+$/.test(pid)
          ? {
              pid: Number(pid),
              name: plain(name.replace(/.*\//, "")),
              user: users.get(Number(pid)),
              isService: SERVICE.test(name),
            }
          : [],
      ),
    };
  });
}

/** For a GPU that no stack holds. */
export function describeOutsider({ holds, programs, usedBytes = 0, isBuiltIn }: GpuUse): string | undefined {
  if (holds.length > 0) return undefined;
  const program = programs.find(({ isService }) => !isService) ?? (usedBytes >= IN_USE_FROM ? programs[0] : undefined);
  if (program) return `${program.name} (process ${program.pid}${program.user ? ` of user ${program.user}` : ""})`;
  return usedBytes >= IN_USE_FROM && !isBuiltIn ? "a program that the driver does not list" : undefined;
}

/** By number, why the probing stack cannot have a GPU now, as the end of "GPU N is ...". */
export interface Obstacles {
  readonly taken: ReadonlyMap<number, string>;
  /** These stand only in the way of a worker that leaves the choice to muster. */
  readonly inUse: ReadonlyMap<number, string>;
  /** Those of them that are not merely showing a large desktop. */
  readonly atWork: ReadonlySet<number>;
  /** Those of its own turn in the queue. */
  readonly reserved: ReadonlySet<number>;
}

export function obstaclesOf(probe: Records, vendor: string): Obstacles {
  const named = (tag: string): [number, string][] =>
    probe
      .words(tag)
      .flatMap(([whose, number, ...who]) => (whose === vendor ? [[Number(number), plain(who.join(" "))]] : []));
  const ownHolds = probe.words("hold").filter(([whose, , id]) => whose === vendor && id === probe.one("stack"));
  const own = new Set(ownHolds.map(([, number]) => Number(number)));
  const awaited = (probe.one("ahead") === undefined ? ticketsAhead(probe) : [])
    .filter((ticket) => ticket.vendor === vendor)
    .reverse()
    .flatMap(({ gpus, stack, user }) =>
      gpus.map((gpu) => [gpu, `waited for by stack ${stack} of user ${plain(user)}`] as const),
    );
  const outside = usesOf(probe).flatMap((use) => {
    const who = use.vendor === vendor && describeOutsider(use);
    return who ? [[use.index, `used by ${who}`] as const] : [];
  });
  const working = usesOf(probe).flatMap(({ vendor: whose, index, holds, programs, usedBytes = 0, bytes = Infinity }) =>
    whose === vendor && holds.length === 0 && (programs.some(({ isService }) => !isService) || usedBytes > bytes / 2)
      ? index
      : [],
  );
  const held = named("held").map(([number, who]) => [number, `held by ${who}`] as const);
  const shares = probe.one("shares") !== undefined;
  return {
    taken: new Map([...(shares ? [] : awaited.filter(([gpu]) => !own.has(gpu))), ...held]),
    inUse: new Map([...outside, ...named("shared")]),
    atWork: new Set([...working, ...named("shared").map(([number]) => number)]),
    reserved: new Set(
      ownHolds.flatMap(([, number, , , , , key]) => (key?.startsWith("reserved-") ? Number(number) : [])),
    ),
  };
}
