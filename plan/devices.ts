import { plural } from "../config/amounts";
import { problemAt, type Problem } from "../config/problems";
import type { LocalDevices } from "../config/topology";
import { range } from "./collections";
import { describeWorker } from "./placement";
import { sharedDeviceProblems, type RankWorker } from "./plan";
import type { Records } from "./records";

/** How long a probe waits for a GPU's driver. */
export const DRIVER_SECONDS = 20;

export type Vendor = "nvidia" | "amd" | "cpu";

export interface Allotment {
  readonly vendor: Vendor;
  /** Physical numbers. For CPU ranks, 0 to N - 1. */
  readonly devices: readonly number[];
}

export interface Findings {
  readonly problems: Problem[];
  readonly notes: string[];
}

interface Refusal {
  readonly why: string;
  readonly fix: string;
  readonly isHeld?: boolean;
}

export function usesGpus(devices: LocalDevices): boolean {
  return typeof devices === "string" || !("cpu" in devices);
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
  let wantAll = workers.filter((worker) => worker.devices === "all").length;
  const turn = ({ devices }: RankWorker): number => (Array.isArray(devices) ? 0 : devices === "all" ? 2 : 1);

  for (const worker of workers.toSorted((a, b) => turn(a) - turn(b))) {
    const outcome = choose(worker, probe, taken, wantAll);
    if (worker.devices === "all") wantAll--;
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

function choose(worker: RankWorker, probe: Records, taken: ReadonlySet<number>, wantAll: number): Allotment | Refusal {
  const wanted = worker.devices;
  if (typeof wanted === "object" && "cpu" in wanted) return { vendor: "cpu", devices: range(wanted.cpu) };
  const present = usableGpus(probe, vendorOfArch(worker.group.arch));
  if ("why" in present) return present;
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
    const instead = Array.isArray(wanted) || wanted === "all" ? "ask for free ones with {gpu: N}" : "ask for fewer";
    return { why, fix: `wait for that run, ${instead}, or set run.share_devices: true`, isHeld: true };
  };

  if (Array.isArray(wanted)) {
    const absent = wanted.filter((device) => !present.devices.includes(device));
    if (absent.length === 0) return unlessHeld(wanted);
    return { why: `GPU ${absent.join(", ")} does not exist: ${has}`, fix: "list only those, or write all" };
  }
  const inUse = (device: number): number => Number(wanted !== "all" && (held.has(device) || shared.has(device)));
  const free = present.devices.filter((device) => !taken.has(device)).sort((a, b) => inUse(a) - inUse(b));
  const count = wanted === "all" ? Math.max(1, Math.ceil(free.length / wantAll)) : wanted.gpu;
  if (count <= free.length) return unlessHeld(free.slice(0, count));
  const why = `needs ${plural(count, "GPU")}, but ${has} and other workers take ${present.devices.length - free.length}`;
  return { why, fix: "ask for fewer, or place fewer workers there" };
}

function usableGpus(probe: Records, preferred: Vendor | undefined): Allotment | Refusal {
  const amd = range(Number(probe.one("amd") ?? 0));
  const nvidia = preferred === "amd" ? [] : nvidiaGpus(probe);
  if ("why" in nvidia) return nvidia;
  if (!preferred && nvidia.length > 0 && amd.length > 0) {
    const why = `the host has ${nvidia.length} NVIDIA and ${amd.length} AMD GPUs`;
    return { why, fix: "list it under cluster.workers and choose with arch, such as precompiled/cu128" };
  }
  const vendor = preferred ?? (amd.length > 0 ? "amd" : "nvidia");
  const all = vendor === "amd" ? amd.map((index) => ({ index, uuid: "" })) : nvidia;
  // A scheduler or an administrator may have set a mask in the login's environment.
  const mask = probe
    .one(`${vendor}-mask`)
    ?.split(",")
    .map((name) => name.trim());
  const visible = all.filter(
    ({ index, uuid }) =>
      mask?.some((name) => name === String(index) || (name.startsWith("GPU-") && uuid.startsWith(name))) ?? true,
  );
  if (visible.length > 0) return { vendor, devices: visible.map((gpu) => gpu.index) };
  const cause =
    all.length > 0
      ? `the login's device mask hides all ${all.length}`
      : probe.one("nvidia-exit") === "absent" && vendor === "nvidia"
        ? "nvidia-smi is not on the login's PATH"
        : "the driver lists none";
  return {
    why: `found 0 GPUs: ${cause}`,
    fix: "check the driver, or write local_devices: {cpu: N} for ranks without a GPU",
  };
}

function nvidiaGpus(probe: Records): { index: number; uuid: string }[] | Refusal {
  const exit = probe.one("nvidia-exit") ?? "";
  const lines = probe.all("nvidia").filter((line) => line.trim() !== "" && !line.startsWith("WARNING"));
  const said = [...lines, ...probe.all("nvidia-error")].slice(0, 4).join(" / ").slice(0, 400);
  const fix = "run nvidia-smi on that host; a reboot often cures a driver that was updated or has lost a GPU";
  if (exit === "absent" || said === "No devices were found") return [];
  if (exit.startsWith("timeout")) return { why: `nvidia-smi hung, and was stopped after ${exit.slice(8)} s`, fix };
  if (exit !== "0") return { why: `nvidia-smi failed with exit status ${exit}: ${said}`, fix };

  const rows = lines.map((line) => line.split(",").map((field) => field.trim()));
  const odd = rows.find(
    (row, index) => row[0] !== String(index) || /ERR!|Unknown Error|requires reset|is lost/.test(row.join()),
  );
  if (odd) return { why: `nvidia-smi printed a line that is not a working GPU: ${odd.join(", ").slice(0, 200)}`, fix };
  return rows.map((row, index) => ({ index, uuid: row[1] ?? "" }));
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
