import { plural } from "../config/amounts";
import { problemAt, type Problem } from "../config/problems";
import type { LocalDevices } from "../config/topology";
import { range } from "./collections";
import { usableGpus, type Allotment, type Refusal } from "./gpus";
import { describeWorker } from "./placement";
import { sharedDeviceProblems, type RankWorker } from "./plan";
import type { Records } from "./records";

/** How long a probe waits for a GPU's driver. */
export const DRIVER_SECONDS = 20;

export interface Findings {
  readonly problems: Problem[];
  readonly notes: string[];
}

export function usesGpus(devices: LocalDevices): boolean {
  return typeof devices === "string" || !("cpu" in devices);
}

function takesAll(devices: LocalDevices): devices is "all" | "auto" {
  return typeof devices === "string";
}

/** The vendor that a libtorch variant such as `precompiled/cu128` is built for. */
export function vendorOfArch(arch: string | undefined): "nvidia" | "amd" | undefined {
  const variant = arch?.split("/").findLast((segment) => segment !== "");
  if (variant === undefined || /^cpu(-|$)/.test(variant)) return undefined;
  return /^(rocm|gfx)\d/.test(variant) ? "amd" : "nvidia";
}

/**
 * Shares one machine's devices among its workers, so that no GPU goes to two. Lists are served first, then
 * `{gpu: N}`, and what is left is dealt evenly to those that say `all`.
 */
export function allot(workers: readonly RankWorker[], probe: Records, findings: Findings): Map<RankWorker, Allotment> {
  const allotted = new Map<RankWorker, Allotment>();
  const taken = new Set<number>();
  findings.problems.push(...sharedDeviceProblems(workers));
  let wantAll = workers.filter(({ devices }) => takesAll(devices)).length;
  const turn = ({ devices }: RankWorker): number => (Array.isArray(devices) ? 0 : takesAll(devices) ? 2 : 1);

  for (const worker of workers.toSorted((a, b) => turn(a) - turn(b))) {
    const outcome = choose(worker, probe, taken, wantAll, findings.notes);
    if (takesAll(worker.devices)) wantAll--;
    if ("why" in outcome) {
      const problem = problemAt(worker.group.place, `${describeWorker(worker)}: ${outcome.why}`, outcome.fix);
      findings.problems.push({ ...problem, host: worker.host, isHeld: outcome.isHeld });
      continue;
    }
    allotted.set(worker, outcome);
    if (outcome.vendor !== "cpu") for (const device of outcome.devices) taken.add(device);
  }
  findings.notes.push(...notesOn(allotted, probe));
  return allotted;
}

function choose(
  worker: RankWorker,
  probe: Records,
  taken: ReadonlySet<number>,
  wantAll: number,
  notes: string[],
): Allotment | Refusal {
  const wanted = worker.devices;
  if (typeof wanted === "object" && "cpu" in wanted) return { vendor: "cpu", devices: range(wanted.cpu) };
  const found = usableGpus(probe, worker.key, vendorOfArch(worker.group.arch));
  if ("why" in found) return wanted === "auto" && found.hasNone ? { vendor: "cpu", devices: [0] } : found;
  const { note, ...present } = found;
  if (note) notes.push(`${worker.host}: ${note}`);
  const has = `the host has ${plural(present.devices.length, "usable GPU")} (${present.devices.join(", ")})`;

  // Another stack's GPU is avoided, and is refused unless this stack shares devices.
  const holders = (tag: string): Map<number, string> =>
    new Map(
      probe
        .words(tag)
        .flatMap(([vendor, number, ...who]) => (vendor === present.vendor ? [[Number(number), who.join(" ")]] : [])),
    );
  const [held, shared] = [holders("held"), holders("shared")];
  const unlessHeld = (devices: readonly number[]): Allotment | Refusal => {
    const theirs = devices.filter((device) => held.has(device));
    if (theirs.length === 0) return { ...present, devices };
    const why = theirs.map((device) => `GPU ${device} is held by ${String(held.get(device))}`).join(", and ");
    const instead = Array.isArray(wanted) || takesAll(wanted) ? "ask for free ones with {gpu: N}" : "ask for fewer";
    return { why, fix: `wait for that run, ${instead}, or set run.share_devices: true`, isHeld: true };
  };

  if (Array.isArray(wanted)) {
    const absent = wanted.filter((device) => !present.devices.includes(device));
    if (absent.length === 0) return unlessHeld(wanted);
    return { why: `GPU ${absent.join(", ")} does not exist: ${has}`, fix: "list only those, or write all" };
  }
  const inUse = (device: number): number => Number(!takesAll(wanted) && (held.has(device) || shared.has(device)));
  const free = present.devices.filter((device) => !taken.has(device)).sort((a, b) => inUse(a) - inUse(b));
  const count = takesAll(wanted) ? Math.max(1, Math.ceil(free.length / wantAll)) : wanted.gpu;
  if (count <= free.length) return unlessHeld(free.slice(0, count));
  const why = `needs ${plural(count, "GPU")}, but ${has} and other workers take ${present.devices.length - free.length}`;
  return { why, fix: "ask for fewer, or place fewer workers there" };
}

function notesOn(allotted: ReadonlyMap<RankWorker, Allotment>, probe: Records): string[] {
  const host = [...allotted.keys()][0]?.host ?? "";
  const cpuRanks = [...allotted.values()].reduce(
    (sum, { vendor, devices }) => sum + (vendor === "cpu" ? devices.length : 0),
    0,
  );
  const slots = Number(probe.one("cpus"));
  const partial = probe.all("nvidia").filter((line) => /\[(N\/A|Not Supported)\]/.test(line));
  const unknownArch = [...allotted.keys()].flatMap(({ group: { arch } }) =>
    arch && vendorOfArch(arch) === "nvidia" && !/(^|\/)(cu|sm)\d[^/]*\/?$/.test(arch) ? [arch] : [],
  );
  return [
    ...(cpuRanks > slots ? [`${host}: ${cpuRanks} CPU ranks share ${plural(slots, "CPU slot")}`] : []),
    ...partial.map((line) => `${host}: nvidia-smi left a field empty, and the GPU is counted all the same: ${line}`),
    ...unknownArch.map((arch) => `${host}: arch ${arch} names no known vendor, and is taken for NVIDIA`),
  ];
}
