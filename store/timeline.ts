import { existsSync, mkdirSync, readdirSync, readFileSync, rmSync } from "node:fs";
import * as path from "node:path";
import { workFolder, type StackIdentity } from "../host/site";
import { groupBy } from "../plan/collections";

// Each `up` that does anything leaves a file here, to which progress.sh appends.

const LATEST_KEPT = 5;

/** One phase of one step. Times are Unix milliseconds. */
export interface Span {
  /** A site's id, or empty for a step that speaks to every host. */
  readonly site: string;
  readonly phase: string;
  readonly start: number;
  readonly end: number;
  readonly failed: boolean;
}

export interface TimedOperation {
  readonly began: number;
  readonly spans: readonly Span[];
}

function filesOf(stack: StackIdentity): string[] {
  const folder = path.join(workFolder(stack), "timeline");
  return (existsSync(folder) ? readdirSync(folder).sort() : []).map((name) => path.join(folder, name));
}

/** The file for this operation. The first one stays, since that is the bring-up. */
export function openTimeline(stack: StackIdentity): string {
  for (const file of filesOf(stack).slice(1, -LATEST_KEPT)) rmSync(file);
  const file = path.join(workFolder(stack), "timeline", String(Math.floor(performance.timeOrigin)));
  mkdirSync(path.dirname(file), { recursive: true });
  return file;
}

export function readTimeline(stack: StackIdentity): TimedOperation[] {
  return filesOf(stack).map((file) => {
    const marks = [...readFileSync(file, "utf8").matchAll(/^(\d+(?:[.,]\d+)?)\t(\d+)\t(.*)\t(.*)$/gm)].map(
      ([, time = "", step, site = "", phase = ""]) => ({
        at: Number(time.replace(",", ".")) * 1000,
        step,
        site,
        phase,
      }),
    );
    const latest = marks.reduce((most, { at }) => Math.max(most, at), 0);
    const spans = [...groupBy(marks, ({ step }) => step).values()].flatMap((own) =>
      own.flatMap(({ at, site, phase }, index) => {
        const next = own[index + 1];
        return phase.startsWith("(")
          ? []
          : [{ site, phase, start: at, end: next?.at ?? latest, failed: next?.phase === "(failed)" }];
      }),
    );
    return { began: Number(path.basename(file)), spans };
  });
}
