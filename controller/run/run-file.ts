import { z } from "zod";
import { runJsonIn } from "../outputs/notes";

const runFile = z.object({
  commit: z.string().nullish(),
  started_epoch: z.number().optional(),
  restarts: z.number().default(0),
  recoveries: z.array(z.object({ epoch: z.number(), why: z.string() })).default([]),
  ranks: z.array(z.object({ rank: z.number(), host: z.string(), worker: z.string(), device: z.string() })).default([]),
  exits: z.array(z.object({ rank: z.number(), exit_code: z.number(), ended_epoch: z.number() })).default([]),
});

export type RunFile = z.output<typeof runFile>;

/** The run.json among a run's results. A run that never started has none, and so no ranks. */
export function readRunFile(folder: string): RunFile {
  return runFile.parse(runJsonIn(folder));
}
