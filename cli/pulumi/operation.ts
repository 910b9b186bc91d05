import { once } from "node:events";
import { text } from "node:stream/consumers";
import { UserError } from "../../config/user-error";
import { withEventLog, type Events } from "../../toolchain/internals/event-log";
import { IS_LOCKED } from "../../toolchain/internals/locks";
import { checkpointOf, stateFolder } from "../../toolchain/internals/own-backend";
import { Display, type DisplayOptions } from "../terminal/display";
import { describeFailures } from "../terminal/failures";
import { Search } from "./capacity";
import { warningOfFullDisk } from "./full-disk";
import { recoverFor } from "./recovery";
import type { Workspace } from "./workspace";

// The one way in which the command has Pulumi change a stack, or preview a change.

export interface Wishes {
  readonly env?: NodeJS.ProcessEnv;
  /** Its reason is a signal's name. */
  readonly interrupt?: AbortSignal;
  /** `verbose` gives Pulumi the terminal. By default nothing is shown. */
  readonly show?: DisplayOptions | "verbose";
  /** Told of each VM that a cloud has refused. */
  readonly noteRefusal?: (line: string) => void;
}

export interface Outcome {
  /** Undefined after a success. Empty if the user has been told already. */
  readonly failure?: string;
  readonly events: Events;
}

export function showing({ verbose }: { verbose?: boolean }, otherwise: DisplayOptions): Wishes["show"] {
  return verbose ? "verbose" : otherwise;
}

export const UP = ["up", "--yes", "--skip-preview"] as const;
export const DESTROY = ["destroy", "--yes", "--skip-preview"] as const;

/** An `up` whose VMs are refused goes on to their next choices, with no further question. */
export async function operate(workspace: Workspace, args: readonly string[], wishes: Wishes = {}): Promise<Outcome> {
  const isRecovered = recoverFor(workspace, args[0]);
  const display = typeof wishes.show === "object" ? await Display.open(wishes.show) : undefined;
  const search = new Search(wishes.noteRefusal ?? ((line) => (display ? display.say(line) : console.error(line))));
  let outcome: Outcome | undefined;
  try {
    do {
      const env = { ...wishes.env, ...search.variables };
      outcome = await attempt(workspace, outcome ? UP : args, { ...wishes, env }, display);
    } while (args[0] === "up" && !wishes.interrupt?.aborted && mayTryOn(workspace, search, outcome));
    return isRecovered ? outcome : { failure: "", ...outcome };
  } finally {
    display?.close(outcome !== undefined && outcome.failure === undefined);
  }
}

export function assertDone({ failure }: Outcome): void {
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
  { env, interrupt, show }: Wishes,
  display: Display | undefined,
): Promise<Outcome> {
  if (interrupt?.aborted) return { failure: "", events: { steps: [], errors: [], warnings: [] } };
  const isVerbose = show === "verbose";
  const run = (flags: string[], logging: NodeJS.ProcessEnv): Promise<[[number | null], string]> => {
    const words = [...args, ...flags, ...(isVerbose ? [] : ["--non-interactive"])];
    const engine = workspace.start(words, { ...env, ...logging }, isVerbose ? "inherit" : ["ignore", "ignore", "pipe"]);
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
  return { failure: describeFailures(events, show !== undefined) || enginesOwn(workspace, said), events };
}

function enginesOwn({ stack, hasOwnBackend }: Workspace, said: string): string {
  if (!IS_LOCKED.test(said)) return said.trim() || "Pulumi was ended before it had finished.";
  // The daemon knows this refusal by Pulumi's words. On muster's own backend, a dead lock has been cleared.
  return hasOwnBackend
    ? `Another operation is changing stack ${stack}, so the stack is currently locked. Wait for it to end, or interrupt it.`
    : said.trim();
}
