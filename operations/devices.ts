import { LIMITS } from "../config/limits";
import { InputError } from "../config/problems";
import type { LocalDevices } from "../config/topology";

/** `--devices`, as `local_devices`. */
export function devicesOf(typed: string): LocalDevices {
  const [, kind, digits] = /^(gpu|cpu): *(\d+)$/.exec(typed) ?? [];
  const count = Number(digits);
  if (count >= 1 && count <= LIMITS.ranksPerWorker) return kind === "gpu" ? { gpu: count } : { cpu: count };
  if (typed === "all" || typed === "auto") return typed;
  if (/^\d+(,\d+)*$/.test(typed)) return typed.split(",").map(Number);
  throw new InputError(
    `--devices cannot be ${JSON.stringify(typed)}: write all, GPU numbers such as 0,1, or gpu:N or cpu:N with N from 1 to ${LIMITS.ranksPerWorker}`,
  );
}
