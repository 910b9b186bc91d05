// How many nodes `muster run --slurm` asks for.
import { plural } from "../../config/amounts";
import { InputError } from "../../config/problems";
import { gpusAskedIn, valueOf, type SbatchOption } from "../../config/sbatch";
import type { LocalDevices } from "../../config/topology";
import { range } from "../../plan/collections";
import { gpuCountOf, kindsFor, type NodeKind } from "./partitions";

export interface JobShape {
  /** What each node is asked for. */
  readonly gpus: number;
  /** What the run uses of each. */
  readonly devices: readonly ({ readonly gpu: number } | { readonly cpu: number })[];
}

export interface Wish {
  /** In all. */
  readonly gpus?: number;
  /** On each node. */
  readonly devices?: LocalDevices;
  readonly options: readonly SbatchOption[];
}

/** It lists the partitions only where the wish leaves something open. */
export async function shapeFor({ gpus, devices, options }: Wish, list: () => Promise<NodeKind[]>): Promise<JobShape> {
  const typed = valueOf(options, "--nodes");
  if (typed !== undefined && !/^[1-9]\d{0,3}$/.test(typed))
    throw new InputError(`--sbatch=--nodes cannot be ${JSON.stringify(typed)}: give one number.`);
  if (Array.isArray(devices))
    throw new InputError("--devices cannot name GPUs on Slurm, which chooses them. Write gpu:N, or pass --gpus.");
  const nodes = typed === undefined ? undefined : Number(typed);
  const asked = gpusAskedIn(options);
  const most = async (needsGpus: boolean): Promise<number> =>
    Math.max(0, ...kindsFor(await list(), options, needsGpus).map((kind) => gpuCountOf(kind)));
  const alike = (gpu: number, cpu = 1): JobShape => ({
    gpus: asked?.count ?? gpu,
    devices: range(nodes ?? 1).map(() => (gpu > 0 ? { gpu } : { cpu })),
  });
  if (typeof devices === "object") return "cpu" in devices ? alike(0, devices.cpu) : alike(devices.gpu);
  if (devices === "all") return alike(asked?.count ?? Math.max(1, await most(true)));
  if (gpus === undefined) return alike(asked?.count ?? Math.min(1, await most(false)));
  if (gpus === 0) return alike(0);

  // With no GPU to be had, Slurm is left to say so.
  const count = nodes ?? (gpus === 1 ? 1 : Math.ceil(gpus / ((asked?.count ?? (await most(true))) || gpus)));
  const each = Math.ceil(gpus / count);
  if (gpus < count || each > (asked?.count ?? each))
    throw new InputError(
      `--gpus ${gpus} cannot be spread over ${plural(count, "node")}${asked ? ` with ${asked.count} each` : ""}.`,
    );
  return {
    gpus: asked?.count ?? each,
    devices: range(count).map((node) => ({ gpu: Math.floor(gpus / count) + Number(node < gpus % count) })),
  };
}
