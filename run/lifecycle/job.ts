import { timeText } from "../../config/amounts";
import type { Look } from "../../host/look";

/** A run's Slurm job, as report_job in job.sh tells of it. */
export interface JobStatus {
  readonly id: string;
  /** One that is `holding` keeps its nodes for the next run. */
  readonly state: "queued" | "running" | "holding" | "ended";
  readonly nodes?: string;
  /** Slurm's, for one that is queued. */
  readonly reason?: string;
  /** When Slurm expects it to start, in seconds since 1970. */
  readonly start?: number;
  /** The seconds until its time limit, or until the end of its hold. */
  readonly lasts?: number;
  /** Why it has ended the run, where the program has not. */
  readonly ending?: string;
}

export function jobIn(records: Look["records"] | undefined): JobStatus | undefined {
  const [state, id = "?"] = records?.words("job")[0] ?? [];
  if (!records || !state) return undefined;
  const reason = records.one("job-reason");
  const lasts = records.one("job-lasts");
  return {
    id,
    state: state as JobStatus["state"],
    nodes: records.one("job-nodes"),
    reason: reason === "None" ? undefined : reason,
    start: Number(records.one("job-start")) || undefined,
    lasts: lasts === undefined ? undefined : Math.max(0, Number(lasts)),
    ending: records.one("job-ending"),
  };
}

/** `now` is in seconds since 1970. Without it, the sentence stays the same for as long as the job's standing does. */
export function describeJob({ id, state, nodes, reason, start, lasts }: JobStatus, now?: number): string {
  const wait = start && now ? `. Slurm expects it to start in ${timeText(Math.max(0, Math.round(start - now)))}` : "";
  const more = now && lasts !== undefined ? `, for at most ${timeText(lasts)} more` : "";
  const words = {
    queued: `is queued${reason ? `, for the reason ${reason}` : ""}${wait}`,
    running: `is running on ${String(nodes)}${more}`,
    holding: `holds ${String(nodes)} for the next run${more}`,
    ended: "has ended",
  };
  return `Slurm's job ${id} ${words[state]}.`;
}
