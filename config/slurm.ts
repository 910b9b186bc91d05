import { z } from "zod";
import { PLACEHOLDER, SSH_TARGET } from "./host-names";
import { LIMITS } from "./limits";
import type { Place } from "./problems";
import { SLURM_TIME, type SbatchOption } from "./sbatch";
import { duration, hinted, integer, matching, rootPath, singleLine, size, toSeconds, WITH_UNITS } from "./values";

const name = matching(/^\w[\w.,@+-]*$/, "a name, as Slurm has it");

/** In MiB, as a bare number is for Slurm too. */
const memory = hinted(z.union([integer(0, 2 ** 40), size.transform((bytes) => Math.ceil(bytes / 1024 ** 2))]), {
  expects: "a size for each node, such as 64G",
});

const time = hinted(
  z.union([
    integer(1, 10 ** 6).transform(String),
    z.string().regex(SLURM_TIME),
    z
      .string()
      .regex(WITH_UNITS)
      .transform((typed) => String(Math.ceil(toSeconds(typed) / 60))),
  ]),
  { expects: "a time such as 4h, or as Slurm takes it, such as 4:00:00 or 2-0" },
);

export const holdTime = duration(0, 86_400, "at most a day");

export const slurmType = z.object({
  login: matching(SSH_TARGET, "a host name, or an alias from your ssh config"),
  count: integer(0, LIMITS.slurmNodes).default(1),
  gpus: integer(0, LIMITS.ranksPerWorker).default(0),
  cpus: integer(1, 65_535).optional(),
  memory: memory.optional(),
  partition: name.optional(),
  account: name.optional(),
  time: time.optional(),
  sbatch: z.array(singleLine).default([]),
  modules: z.array(matching(/^\w[\w./:@=+-]*$/, "one module, such as cuda/12.4")).default([]),
  path: rootPath.optional(),
  hold: holdTime.default(0),
});

export const slurmSchema = z.map(z.string(), slurmType);

export type SlurmType = z.output<typeof slurmType>;

/** The nodes of one job. To the controller they are one host, the login node, whose disk they all see. */
export interface SlurmNodes {
  /** The type's name. */
  readonly host: string;
  readonly count: number;
  /** For each node. */
  readonly gpus: number;
  /** What the keys ask of sbatch, beside nodes and GPUs. */
  readonly options: readonly SbatchOption[];
  /** In seconds. */
  readonly hold: number;
  readonly place: Place;
}

export function typeIn(host: string): string | undefined {
  return PLACEHOLDER.exec(host)?.[1];
}

/** What a cluster is called in the file and among the results. */
export function clusterNameOf(login: string): string {
  return /^(?:.*@)?([A-Za-z][\w-]{0,40})/.exec(login)?.[1] ?? "slurm";
}
