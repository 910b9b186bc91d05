import { plural } from "../config/amounts";
import type { Problem } from "../config/problems";
import { range } from "./collections";
import type { Records } from "./records";

// The GPUs that a program would find on a host, from its probe.

export type Vendor = "nvidia" | "amd" | "cpu";

export interface Allotment {
  readonly vendor: Vendor;
  /** Physical numbers. For CPU ranks, 0 to N - 1. */
  readonly devices: readonly number[];
}

export interface GpuRefusal {
  readonly why: string;
  readonly fix: Problem["fix"];
  /** Nothing is broken: the host has no GPU, or hides them all. */
  readonly hasNone?: boolean;
}

export interface Gpu {
  readonly index: number;
  readonly uuid: string;
  readonly model?: string;
  readonly bytes?: number;
  /** These two are known here only for AMD's. */
  readonly usedBytes?: number;
  readonly busyPercent?: number;
  /** It is part of the processor. */
  readonly isBuiltIn?: boolean;
}

type Masks = ReadonlyMap<string, string>;

// The graphics of Ryzen processors, as the kernel's gfx_target_version has them.
const BUILT_IN = /^(90002|90009|90012|100303|100305|100306|100307|110003|1105\d\d)$/;

/**
 * As the worker with this key sees them, in the order of the mask that a scheduler, a login or an env command may have set.
 * A program gets only a part of one that is in MIG mode, so that counts only if it `isListed` by its number.
 */
export function usableGpus(
  probe: Records,
  key: string,
  preferred?: Vendor,
  isListed = false,
): (Allotment & { note?: string }) | GpuRefusal {
  const amd = amdGpus(probe);
  const masks = masksOf(probe, key);
  const nvidia = preferred === "amd" ? [] : nvidiaGpus(probe);
  if ("why" in nvidia) return nvidia;
  const cards = amd.filter(({ isBuiltIn }) => !isBuiltIn);
  if (!preferred && nvidia.length > 0 && cards.length > 0) {
    const why = `the host has ${nvidia.length} NVIDIA and ${cards.length} AMD GPUs`;
    return { why, fix: "list it under cluster.workers and choose with arch, such as precompiled/cu128" };
  }
  const vendor = preferred ?? (amd.length > 0 && nvidia.length === 0 ? "amd" : "nvidia");
  const mask = masks.get("CUDA_VISIBLE_DEVICES");
  if (vendor === "nvidia" && mask?.includes("MIG-"))
    return {
      why: "CUDA_VISIBLE_DEVICES names a MIG instance there, and muster gives ranks only whole GPUs",
      fix: "name whole GPUs in it, with MIG turned off for them",
    };
  const shown = vendor === "amd" ? seenByHip(amd, masks) : masked(nvidia, mask);
  const split = isListed ? [] : shown.filter(({ uuid }) => probe.all("nvidia-mig").includes(`${uuid}, Enabled`));
  const whole = shown.filter((gpu) => !split.includes(gpu));
  const visible = whole.every(({ isBuiltIn }) => isBuiltIn) ? whole : whole.filter(({ isBuiltIn }) => !isBuiltIn);
  const builtIn = vendor === "amd" ? whole.length - visible.length : amd.length - cards.length;
  const inMig = `GPU ${split.map(({ index }) => index).join(", ")}`;
  const passedOver = [
    ...(builtIn > 0 ? [`${plural(builtIn, "built-in AMD GPU")} of the processor`] : []),
    ...(split.length > 0 ? [`${inMig}, in MIG mode`] : []),
  ];
  const note = passedOver.length > 0 ? `passing over ${passedOver.join(" and ")}` : undefined;
  if (visible.length > 0) return { vendor, devices: visible.map(({ index }) => index), note };
  if (split.length > 0)
    return {
      why: `found no whole GPU: MIG mode is on for ${inMig}`,
      fix: "turn MIG off, or list a GPU by its number to get its first instance",
    };
  const all = vendor === "amd" ? amd : nvidia;
  const cause =
    all.length > 0
      ? `the login's device mask hides all ${all.length}`
      : probe.one("nvidia-exit") === "absent" && vendor === "nvidia"
        ? "nvidia-smi is not on the login's PATH"
        : "the driver lists none";
  return { why: `found 0 GPUs: ${cause}`, fix: { kind: "no GPUs" }, hasNone: true };
}

/** The worker's own, if it has been asked, or else the login's.  */
function masksOf(probe: Records, key: string): Masks {
  const of = (who: string): string[] =>
    probe.words("mask").flatMap(([whose, pair = ""]) => (whose === who ? [pair] : []));
  const pairs = [of(key), of("-")].find((each) => each.length > 0) ?? [];
  return new Map(pairs.map((pair) => [pair.replace(/=.*/, ""), pair.replace(/^[^=]*=?/, "")]));
}

/** In the mask's order, up to its first name that is no GPU's, as the runtimes read it. */
function masked(gpus: readonly Gpu[], mask: string | undefined): readonly Gpu[] {
  if (mask === undefined) return gpus;
  const named = mask.split(",").map((word) => {
    const name = word.trim().toLowerCase();
    return gpus.find(
      ({ uuid }, at) => name === String(at) || (name.startsWith("gpu-") && uuid.toLowerCase().startsWith(name)),
    );
  });
  const end = named.indexOf(undefined);
  return [...new Set(named.slice(0, end < 0 ? undefined : end))].filter((gpu) => gpu !== undefined);
}

/** HIP's mask, or CUDA's in its place, counts among what ROCm's has left. */
function seenByHip(gpus: readonly Gpu[], masks: Masks): readonly Gpu[] {
  const hip = masks.get("HIP_VISIBLE_DEVICES") ?? masks.get("CUDA_VISIBLE_DEVICES") ?? masks.get("GPU_DEVICE_ORDINAL");
  return masked(masked(gpus, masks.get("ROCR_VISIBLE_DEVICES")), hip);
}

function amdGpus(probe: Records): Gpu[] {
  const facts = probe.all("amd-gpu");
  return range(Number(probe.one("amd") ?? 0)).map((index) => {
    const fact = (name: string): string => new RegExp(`${name}=(\\d+)`).exec(facts[index] ?? "")?.[1] ?? "0";
    const uuid = `GPU-${BigInt(fact("unique_id")).toString(16).padStart(16, "0")}`;
    const [[total, ...name] = [], [used, busy] = []] = ["amd-card", "amd-use"].map((tag) =>
      probe
        .all(tag)
        .find((line) => line.startsWith(`${index},`))
        ?.split(",")
        .slice(1),
    );
    const [bytes, usedBytes, busyPercent] = [total, used, busy].map((field) => (field ? Number(field) : undefined));
    const model = name.join(",") || undefined;
    return { index, uuid, model, bytes, usedBytes, busyPercent, isBuiltIn: BUILT_IN.test(fact("gfx_target_version")) };
  });
}

function nvidiaGpus(probe: Records): Gpu[] | GpuRefusal {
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
  return rows.map(([, uuid = "", ...rest], index) => {
    const mebibytes = parseInt(rest.at(-1) ?? "");
    return {
      index,
      uuid,
      model: rest.slice(0, -1).join(", ") || undefined,
      bytes: mebibytes ? mebibytes * 1024 ** 2 : undefined,
    };
  });
}

/** Whatever the masks hide. */
export function allGpus(probe: Records): (Gpu & { vendor: Vendor })[] {
  const nvidia = nvidiaGpus(probe);
  return [
    ...("why" in nvidia ? [] : nvidia.map((gpu) => ({ ...gpu, vendor: "nvidia" as const }))),
    ...amdGpus(probe).map((gpu) => ({ ...gpu, vendor: "amd" as const })),
  ];
}

export function driverFault(probe: Records): string | undefined {
  const nvidia = nvidiaGpus(probe);
  return "why" in nvidia ? nvidia.why : undefined;
}
