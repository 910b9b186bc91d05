import { once } from "node:events";
import * as fs from "node:fs";
import { createInterface } from "node:readline/promises";
import { PassThrough } from "node:stream";
import { callStored } from "../../host/call";
import { monotonic } from "../../host/clock";
import { narrate } from "../../host/narration";
import type { Ending } from "../../host/program";
import type { Verb } from "../../host/protocol";
import type { Site } from "../../host/site";

/** Says what a step is doing: once it has taken a while, and in the timeline of `muster report`. */
export class StepProgress {
  private static count = 0;
  private readonly number = `${process.pid}${String(++StepProgress.count).padStart(6, "0")}`;
  private readonly began = monotonic();
  private readonly timer = setInterval(() => this.tell(), 1000);
  private lastPhase = "";
  private doing = "";
  private said = "";
  private nextAt = 2000;

  constructor(
    private readonly timeline: string | undefined,
    private readonly siteId = "",
  ) {}

  /** It lasts until the step's next one. */
  phase(name: string): void {
    this.mark(name);
    this.lastPhase = this.doing = name;
  }

  detail(text: string): void {
    this.doing = `${this.lastPhase} ${text}`;
  }

  /** Takes the host's word of its progress out of its output. */
  take(line: string): boolean {
    const [, kind, rest = ""] = /^muster-(phase|says) (.*)$/s.exec(line) ?? [];
    if (kind === "phase") this.phase(rest.slice(rest.lastIndexOf(".") + 1));
    // A character that was cut in two would not pass through Pulumi.
    if (kind === "says") this.detail(`| ${rest.replace(/[^ -~]/g, "")}`);
    return kind !== undefined;
  }

  mark(name: string): void {
    try {
      if (this.timeline)
        fs.appendFileSync(this.timeline, `${Date.now() / 1000}\t${this.number}\t${this.siteId}\t${name}\n`);
    } catch {
      // A full disk is no reason to fail the step.
    }
  }

  end(hasFailed: boolean): void {
    clearInterval(this.timer);
    this.mark(hasFailed ? "(failed)" : "(end)");
  }

  /** Pulumi stores these lines in the state, so they thin out as the step goes on. */
  private tell(): void {
    const elapsed = monotonic() - this.began;
    if (elapsed < this.nextAt - 100 || this.doing === this.said) return;
    this.nextAt = elapsed + 1000 + elapsed / 8;
    narrate((this.said = this.doing));
  }
}

interface LongCall {
  /** In bash. */
  readonly settings: string;
  /** With `hooks`, each is a phase of its own. */
  readonly tells: "hooks" | "lines";
  readonly progress?: StepProgress;
  readonly seconds?: number;
}

/** As `callStored`, for a verb that may take long. */
export async function callWithProgress(
  site: Site,
  verb: Verb,
  { settings, tells, progress, seconds }: LongCall,
): Promise<Ending> {
  if (!progress) return callStored(site, verb, settings, { seconds });
  const sink = new PassThrough();
  const lines: string[] = [];
  const reader = createInterface(sink).on("line", (line) => progress.take(line) || lines.push(line));
  const [ending] = await Promise.all([
    callStored(site, verb, `${settings}\nprogress=${tells}`, { sink, seconds }),
    once(reader, "close"),
  ]);
  return { ...ending, stdout: lines.join("\n") };
}
