import { nodeAt } from "../../config/document";
import { readMerged } from "../../config/overlay";
import { queuedRun, withdrawTickets } from "../../controller/queue/line";
import { chooseSite } from "../../controller/reconcile/survey";
import { logInEarly } from "../../host/connections";
import { newIdentity } from "../../host/site";
import type { PlannedHost } from "../../plan/plan";
import { chosenBackend } from "../../toolchain/internals/own-backend";
import { reviveDaemon } from "../revive";
import { otherStacks, type StackOptions } from "../target";
import { valuesOf, type Variations } from "../variations";
import { broughtValues } from "../via/brought";
import { claimantOf, claimStack, rivalOf } from "./ownership";
import { configure, DEFAULT_KEY, originOf, storedOrigin, storedOwner, type StackOwner } from "./stacks";
import { Workspace } from "./workspace";

// Sets a stack up for one `up` or preview of a file.

/** From the bare document, since the file's variables may be ones that only Pulumi can read. */
function cloudsOf(file: string): string[] {
  const { root } = readMerged(file, process.env.FDL_ENV);
  return ["aws", "gcp"].filter((cloud) => nodeAt(root, [`${cloud}_nodes`])?.kind === "map");
}

/** Wishes for one operation. Left in the config, one that the user declined or interrupted would strike at the next. */
const NO_WISHES = {
  "muster:rerun": undefined,
  "muster:replay": undefined,
  "muster:resume": undefined,
  "muster:queue": undefined,
  "muster:addOnly": undefined,
  "muster:moreArgs": undefined,
};

interface Occasion extends StackOptions, Variations {
  readonly config?: Readonly<Record<string, unknown>>;
  readonly wishes?: Partial<Record<keyof typeof NO_WISHES, string>>;
  /** A stack that is up then stays with the file that it has. */
  readonly isPreview?: boolean;
  /** Its file is made for this one stack. */
  readonly isRun?: boolean;
  readonly claimant?: StackOwner;
}

export async function withStack<Result>(
  file: string,
  stack: string,
  occasion: Occasion,
  work: (workspace: Workspace) => Promise<Result>,
): Promise<Result> {
  const workspace = await Workspace.open(stack, {
    muster_set: JSON.stringify({ ...broughtValues, ...valuesOf(file, occasion) }),
  });
  workspace.installPlugins(cloudsOf(file));
  if (!workspace.exists()) {
    const hint = occasion.stack === undefined && !occasion.isRun && otherStacks(file, workspace);
    if (hint) console.error(`Stack ${stack} is new. ${hint}`);
    workspace.create();
  }
  if (occasion.isPreview) await reviveDaemon(workspace, workspace.recall());
  const { isPreview, claimant = claimantOf(stack, file) } = occasion;
  // A shared backend is previewed from any checkout, as in CI.
  const isGuest = isPreview && chosenBackend() !== undefined && rivalOf(stack, claimant) !== undefined;
  const kept = isGuest || (isPreview && workspace.recall().ledger) ? storedOrigin(stack) : {};
  const asDefault = occasion.stack === undefined ? { [DEFAULT_KEY]: "true" } : {};
  const wishes = {
    ...occasion.wishes,
    "muster:moreArgs": occasion.args?.length ? JSON.stringify(occasion.args) : undefined,
  };
  const config = { ...NO_WISHES, ...occasion.config, ...wishes, ...asDefault };
  if (isGuest) configure(stack, { ...config, ...originOf(file), "muster:owner": JSON.stringify(storedOwner(stack)) });
  else await claimStack(stack, file, { config, claimant, isPreview });
  try {
    return await (occasion.isPreview
      ? work(workspace)
      : workspace.aheadOfDaemon(() => work(workspace).finally(() => giveBack(workspace))));
  } finally {
    configure(stack, { ...NO_WISHES, ...kept });
  }
}

/** An `up` that has failed at its turn would keep its GPUs until its tickets had lapsed. */
export async function giveBack(workspace: Workspace): Promise<void> {
  const stack = workspace.hasOwnBackend ? workspace.recall().ledger?.stack : undefined;
  if (stack && !queuedRun(stack)) await withdrawTickets(stack);
}

/** A connection is named after the stack's id, so a new stack gets that here. The result tells the program. */
export function headStart(workspace: Workspace, owned: readonly PlannedHost[]): NodeJS.ProcessEnv {
  // Another backend takes longer to ask than this saves.
  if (!workspace.hasOwnBackend || workspace.isBusy()) return {};
  const [{ ledger }, fresh] = [workspace.recall(), newIdentity(workspace.stack)];
  logInEarly(ledger?.sites ?? owned.map((host) => chooseSite(fresh, host, undefined)));
  return { muster_new_id: fresh.id };
}
