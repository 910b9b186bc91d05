import { narrationIn } from "../../host/narration";
import type { Onlooker, Watcher, WatchOptions } from "../../operations/pulumi/operation";
import { capitalised } from "../../plan/host-list";
import type { EngineEvent } from "../../toolchain/internals/event-log";
import { elapsed, lastFrame, liveFrame, spinner } from "./frame";
import { openScreen, paint, type Screen } from "./screen";
import { Tasks } from "./tasks";

const FRAME_MS = 100;
// In a pipe, a long wait gets a line after this long, and then after four times as long as the last.
const FIRST_REMINDER_MS = 30_000;

/** Shows an operation on stderr: live on a terminal, and as one line for each phase in a pipe. */
class Display implements Watcher {
  private readonly tasks = new Tasks();
  private readonly phases = new Set<string>();
  private readonly began = Date.now();
  private readonly timer = setInterval(() => this.tick(), FRAME_MS);
  private nextReminder = FIRST_REMINDER_MS;

  private constructor(
    private readonly options: WatchOptions,
    private readonly screen: Screen | undefined,
    /** Where this is given, it takes all that is said, and the operation leaves nothing on the screen. */
    private readonly note?: (text: string) => void,
  ) {}

  static async open(options: WatchOptions, note?: (text: string) => void): Promise<Display> {
    return new Display(options, await openScreen(), note);
  }

  hear(event: EngineEvent): void {
    if (this.options.isPreview) return;
    const phase = this.tasks.take(event, Date.now())?.phase;
    if (phase !== undefined && !this.phases.has(phase)) {
      this.phases.add(phase);
      if (!this.screen && !this.note) console.error(capitalised(phase));
    }
    if (!("text" in event) || event.kind === "error" || this.options.isNews?.(event) === false) return;
    if (narrationIn(event.text) !== undefined) return;
    if (this.note) this.note(event.text);
    else this.say(event.kind === "warning" ? `${paint("yellow", "warning:")} ${event.text}` : event.text);
  }

  say(text: string): void {
    this.screen?.leave([]);
    console.error(text);
  }

  close(succeeded: boolean): void {
    clearInterval(this.timer);
    this.screen?.leave(this.note ? [] : lastFrame(this.tasks, Date.now(), this.screen.height, succeeded));
  }

  private tick(): void {
    const now = Date.now();
    const { screen } = this;
    if (screen) {
      const lines = liveFrame(this.tasks, now, screen.height);
      const between = this.phases.size > 0 ? "Working" : "Looking at the stack";
      screen.draw(lines.length > 0 ? lines : [`${spinner(now)} ${between}, ${elapsed(now - this.began)}`]);
      return;
    }
    const [oldest] = this.tasks.running.values();
    if (!oldest || this.note || now - oldest.since < this.nextReminder) return;
    this.nextReminder *= 4;
    const { phase, host, doing, since } = oldest;
    console.error(
      `Still ${phase}${host ? ` on ${host}` : ""} after ${elapsed(now - since)}${doing ? `: ${doing}` : ""}`,
    );
  }
}

/** The user at this terminal. */
export function onlookerAt(interrupt: AbortSignal, isVerbose = false): Onlooker & { interrupt: AbortSignal } {
  return { interrupt, watch: isVerbose ? "verbose" : (options) => Display.open(options) };
}

/** For `muster run`, whose user is there for the job's output. */
export function quietOnlookerAt(
  interrupt: AbortSignal,
  note: (text: string) => void,
): Onlooker & { interrupt: AbortSignal } {
  return { interrupt, watch: (options) => Display.open(options, note) };
}
