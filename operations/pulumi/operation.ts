import { once } from "node:events";
import { text } from "node:stream/consumers";
import { UserError } from "../../config/user-error";
import { narrationIn, say } from "../../host/narration";
import type { Site } from "../../host/site";
import type { Request } from "../../store/request";
import { withEventLog, type EngineEvent, type Events, type Said } from "../../toolchain/internals/event-log";
import { IS_LOCKED } from "../../toolchain/internals/locks";
import { checkpointOf, stateFolder } from "../../toolchain/internals/own-backend";
import { Search } from "./capacity";
import { describeFailures } from "./failures";
import { warningOfFullDisk } from "./full-disk";
import { recoverFor } from "./recovery";
import type { Workspace } from "./workspace";

// The one way in which the command has Pulumi change a stack, or preview a change.

/** Shows one operation as it goes. */
export interface Watcher {
  hear(event: EngineEvent): void;
  say(text: string): void;
  close(succeeded: boolean): void;
}

export interface WatchOptions {
  /** Nothing is being done, so there is only the wait to watch. */
  readonly isPreview?: boolean;
  /** False for a message that the user has read already, or will be given afterwards. */
  readonly isNews?: (said: Said) => boolean;
}

/** Whoever has asked for an operation, as far as it needs them. By default nothing is shown. */
export interface Onlooker {
  /** Its reason is a signal's name. */
  readonly interrupt?: AbortSignal;
  /** `verbose` gives Pulumi the terminal. */
  readonly watch?: "verbose" | ((options: WatchOptions) => Promise<Watcher>);
}

export interface OperateOptions extends Onlooker, WatchOptions {
  /** Set where steps are sure to run, and on these. */
  readonly earlySites?: readonly Site[];
}

export interface Outcome {
  /** Undefined after a success. Empty if the user has been told already. */
  readonly failure?: string;
  readonly events: Events;
}

/** Shows nothing, and passes on what the operation has to say. */
export function noting(note: (text: string) => void): (options: WatchOptions) => Promise<Watcher> {
  const hear = (event: EngineEvent): void => {
    if ("text" in event && event.kind !== "error" && narrationIn(event.text) === undefined) note(event.text);
  };
  return () => Promise.resolve({ hear, say: note, close: () => undefined });
}

export const UP = ["up", "--yes", "--skip-preview"] as const;
export const DESTROY = ["destroy", "--yes", "--skip-preview"] as const;

/** An `up` whose VMs are refused goes on to their next choices, with no further question. */
export async function operate(
  workspace: Workspace,
  args: readonly string[],
  request: Request,
  { interrupt, watch, earlySites, ...options }: OperateOptions = {},
): Promise<Outcome> {
  const isRecovered = recoverFor(workspace, args[0]);
  const display = typeof watch === "function" ? await watch(options) : undefined;
  const search = new Search((line) => (display ? display.say(line) : say(line)));
  let outcome: Outcome | undefined;
  try {
    do {
      const up = request.up && { ...request.up, refusals: search.refusals };
      const env = workspace.environmentFor({ ...request, up });
      outcome = await attempt(workspace, outcome ? UP : args, env, { interrupt, watch, earlySites }, display);
    } while (args[0] === "up" && !interrupt?.aborted && mayTryOn(workspace, search, outcome));
    return isRecovered ? outcome : { failure: "", ...outcome };
  } finally {
    display?.close(outcome !== undefined && outcome.failure === undefined);
  }
}

export function assertDone({ failure }: Pick<Outcome, "failure">): void {
  if (failure !== undefined) throw new UserError(failure || "The operation did not finish.");
}

function mayTryOn(workspace: Workspace, search: Search, { failure, events }: Outcome): boolean {
  const memory = failure === undefined ? undefined : workspace.recall();
  if (!memory || !search.goesOn(events, memory)) return false;
  // A VM may have been stored before the cloud gave up on it.
  if ([...memory.machines.values()].some(({ urn }) => events.errors.some((error) => error.urn === urn)))
    workspace.askClouds();
  return true;
}

async function attempt(
  workspace: Workspace,
  args: readonly string[],
  env: NodeJS.ProcessEnv,
  { interrupt, watch, earlySites }: OperateOptions,
  display: Watcher | undefined,
): Promise<Outcome> {
  if (interrupt?.aborted) return { failure: "", events: { steps: [], errors: [], warnings: [] } };
  const isVerbose = watch === "verbose";
  const run = (flags: string[], logging: NodeJS.ProcessEnv): Promise<[[number | null], string]> => {
    const words = [...args, ...flags, ...(isVerbose ? [] : ["--non-interactive"])];
    const engine = workspace.start(
      words,
      { ...env, ...logging },
      isVerbose ? "inherit" : ["ignore", "ignore", "pipe"],
      earlySites,
    );
    const passOn = (): void => {
      display?.say("Interrupted. Waiting for the steps that are under way; a second Ctrl-C does not.");
      // The terminal sends Ctrl-C to Pulumi as well, and a second one would end it before it had saved its state.
      if (interrupt?.reason !== "SIGINT") engine.kill("SIGINT");
    };
    interrupt?.addEventListener("abort", passOn);
    const ending = Promise.all([
      once(engine, "close") as Promise<[number | null]>,
      engine.stderr ? text(engine.stderr) : "",
    ]);
    return ending.finally(() => interrupt?.removeEventListener("abort", passOn));
  };
  const logged = (): Promise<[[[number | null], string], Events]> => withEventLog(run, display?.hear.bind(display));
  const [[[status], said], events] = await (workspace.hasOwnBackend
    ? warningOfFullDisk(stateFolder(), () => checkpointOf(workspace.stack).guard(logged), display?.say.bind(display))
    : logged());
  if (status === 0) return { events };
  if (isVerbose || interrupt?.aborted) return { failure: "", events };
  return { failure: describeFailures(events, watch !== undefined) || enginesOwn(workspace, said), events };
}

function enginesOwn({ stack, hasOwnBackend }: Workspace, said: string): string {
  if (!IS_LOCKED.test(said)) return said.trim() || "Pulumi was ended before it had finished.";
  // The daemon knows this refusal by Pulumi's words. On muster's own backend, a dead lock has been cleared.
  return hasOwnBackend
    ? `Another operation is changing stack ${stack}, so the stack is currently locked. Wait for it to end, or interrupt it.`
    : said.trim();
}
