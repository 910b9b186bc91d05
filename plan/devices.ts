import { plural, sizeText } from "../config/amounts";
import { problemAt, type Problem } from "../config/problems";
import type { GpuWish, LocalDevices } from "../config/topology";
import { groupBy, range } from "./collections";
import { obstaclesOf } from "./gpu-use";
import { allGpus, usableGpus, type Allotment, type GpuRefusal } from "./gpus";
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
 * `{gpu: N}`, with those that ask for a model or memory ahead, and what is left is dealt evenly to those that say `all`.
 */
export function allot(workers: readonly RankWorker[], probe: Records, findings: Findings): Map<RankWorker, Allotment> {
  const allotted = new Map<RankWorker, Allotment>();
  const taken = new Set<number>();
  findings.problems.push(...sharedDeviceProblems(workers));
  let wantAll = workers.filter(({ devices }) => takesAll(devices)).length;
  const turn = ({ devices }: RankWorker): number =>
    Array.isArray(devices) ? 0 : takesAll(devices) ? 3 : isPicky(devices) ? 1 : 2;

  for (const worker of workers.toSorted((a, b) => turn(a) - turn(b))) {
    const outcome = choose(worker, probe, taken, wantAll, findings.notes);
    if (takesAll(worker.devices)) wantAll--;
    if ("why" in outcome) {
      const problem = problemAt(worker.group.place, `${describeWorker(worker)}: ${outcome.why}`, outcome.fix);
      findings.problems.push({ ...problem, host: worker.host });
      continue;
    }
    allotted.set(worker, outcome);
    if (outcome.vendor !== "cpu") for (const device of outcome.devices) taken.add(device);
  }
  findings.notes.push(...notesOn(allotted, probe));
  return allotted;
}

// In GiB. A card reports up to 8% less than it is sold with: an L4 has 22.5 of its 24, and a T4 14.8 of its 16.
const SOLD_WITH = [
  2, 3, 4, 6, 8, 10, 11, 12, 16, 20, 24, 32, 40, 48, 64, 72, 80, 94, 96, 128, 141, 144, 180, 192, 256, 288,
];

function soldSizeOf(bytes: number): number {
  const sold = (SOLD_WITH.find((size) => size * 1024 ** 3 >= bytes) ?? 0) * 1024 ** 3;
  return sold > 0 && bytes >= sold * 0.92 ? sold : bytes;
}

/** By whole words, since an A40 is no A4000. */
function isModel(name: string, wanted: string): boolean {
  const wordsOf = (text: string): string =>
    ` ${text
      .toLowerCase()
      .replace(/[^a-z\d]+/g, " ")
      .trim()} `;
  return wanted === "" || wordsOf(name).includes(wordsOf(wanted));
}

/** Of the GPUs that the worker sees, those that its `local_devices` would take. */
export function suitableGpus({ devices: wanted, key, group }: RankWorker, probe: Records): Allotment | undefined {
  const found = usableGpus(probe, key, vendorOfArch(group.arch), Array.isArray(wanted));
  if ("why" in found) return undefined;
  const { model = "", memory = 0 } = isPicky(wanted) ? wanted : {};
  const suits = allGpus(probe)
    .filter((gpu) => gpu.vendor === found.vendor && isModel(gpu.model ?? "", model))
    .flatMap(({ index, bytes = 0 }) => (soldSizeOf(bytes) >= memory ? index : []));
  const devices = found.devices.filter(
    (device) => suits.includes(device) && (!Array.isArray(wanted) || wanted.includes(device)),
  );
  return { vendor: found.vendor, devices };
}

function isPicky(devices: LocalDevices): devices is GpuWish {
  return typeof devices === "object" && "gpu" in devices && (devices.model ?? devices.memory) !== undefined;
}

function choose(
  worker: RankWorker,
  probe: Records,
  taken: ReadonlySet<number>,
  wantAll: number,
  notes: string[],
): Allotment | GpuRefusal {
  const wanted = worker.devices;
  if (typeof wanted === "object" && "cpu" in wanted) return { vendor: "cpu", devices: range(wanted.cpu) };
  const found = usableGpus(probe, worker.key, vendorOfArch(worker.group.arch), Array.isArray(wanted));
  if ("why" in found) return wanted === "auto" && found.hasNone ? { vendor: "cpu", devices: [0] } : found;
  const { note, ...present } = found;
  if (note) notes.push(`${worker.host}: ${note}`);
  const has = `the host has ${plural(present.devices.length, "usable GPU")} (${present.devices.join(", ")})`;

  // Another stack's GPU is avoided, and is refused unless this stack shares devices.
  const obstacles = obstaclesOf(probe, present.vendor);
  const isChosenHere = !Array.isArray(wanted) && !takesAll(wanted);
  const avoidsOthers = (isChosenHere || wanted === "auto") && probe.one("shares") === undefined;
  const avoided = [...obstacles.inUse].filter(
    ([device]) => avoidsOthers && (isChosenHere || obstacles.atWork.has(device)),
  );
  const refusing = new Map([...avoided, ...obstacles.taken]);
  const unlessHeld = (devices: readonly number[]): Allotment | GpuRefusal => {
    const theirs = devices.filter((device) => refusing.has(device));
    if (theirs.length === 0) return { ...present, devices };
    const why = theirs.map((device) => `GPU ${device} is ${String(refusing.get(device))}`).join(", and ");
    const fewer = theirs.length < devices.length ? "fewer" : "another host";
    const holders = probe
      .words("held")
      .flatMap(([, number, , stack]) => (stack && theirs.includes(Number(number)) ? stack : []));
    return {
      why,
      fix: {
        kind: "GPUs held",
        instead: isChosenHere || (wanted === "auto" && fewer !== "fewer") ? fewer : "free ones",
        holders,
      },
    };
  };

  if (Array.isArray(wanted)) {
    const absent = wanted.filter((device) => !present.devices.includes(device));
    if (absent.length === 0) return unlessHeld(wanted);
    return { why: `GPU ${absent.join(", ")} does not exist: ${has}`, fix: "list only those, or write all" };
  }
  const suitable = isPicky(wanted) ? (suitableGpus(worker, probe)?.devices ?? []) : present.devices;
  if (isPicky(wanted) && suitable.length < wanted.gpu) {
    const cards = allGpus(probe).flatMap(({ vendor, index, model = "an unknown model", bytes }) =>
      vendor === present.vendor && present.devices.includes(index)
        ? `${model}${bytes ? ` with ${sizeText(bytes)}` : ""}`
        : [],
    );
    const kinds = [...groupBy(cards, String)].map(([card, same]) => `${same.length} x ${card}`).join(", ");
    return {
      why: `needs ${plural(wanted.gpu, "GPU")} of that model and memory, but the host has ${kinds}`,
      fix: "ask for what it has, or list another host",
    };
  }
  const rankOf = (device: number): number =>
    !isChosenHere || obstacles.reserved.has(device)
      ? 0
      : obstacles.taken.has(device)
        ? 3
        : obstacles.inUse.has(device)
          ? 2
          : Number(!probe.all("preferred").includes(String(device)));
  const left = suitable.filter((device) => !taken.has(device)).sort((a, b) => rankOf(a) - rankOf(b));
  const isBusy = (device: number): boolean => refusing.has(device) && !obstacles.taken.has(device);
  const busy = wanted === "auto" && !left.every(isBusy) ? left.filter(isBusy) : [];
  for (const device of busy)
    notes.push(`${worker.host}: passing over GPU ${device}, which is ${String(obstacles.inUse.get(device))}`);
  const free = left.filter((device) => !busy.includes(device));
  const count = takesAll(wanted) ? Math.max(1, Math.ceil(free.length / wantAll)) : wanted.gpu;
  if (count <= free.length) return unlessHeld(free.slice(0, count));
  const why = `needs ${plural(count, "GPU")}, but ${has} and other workers take ${suitable.length - free.length}`;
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
    ...(slots > 0 && cpuRanks > slots ? [`${host}: ${cpuRanks} CPU ranks share ${plural(slots, "CPU slot")}`] : []),
    ...partial.map((line) => `${host}: nvidia-smi left a field empty, and the GPU is counted all the same: ${line}`),
    ...unknownArch.map((arch) => `${host}: arch ${arch} names no known vendor, and is taken for NVIDIA`),
  ];
}
