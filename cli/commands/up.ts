import { randomUUID } from "node:crypto";
import { existsSync } from "node:fs";
import { nodeAt } from "../../config/document";
import { assertDeployable } from "../../config/load";
import { readMerged } from "../../config/overlay";
import { assertInstalled, needsOfFile } from "../../controller/checks/tools";
import { assertSourceExists } from "../../controller/publish/source";
import { assertKeysExist } from "../../controller/reconcile/cloud-access";
import { assertMountsExist } from "../../controller/reconcile/mounts";
import { assertResultsWritable, replaying } from "../../controller/run/results";
import { chooseSite } from "../../controller/reconcile/survey";
import { logInEarly } from "../../host/connections";
import { newIdentity } from "../../host/site";
import { assertDistinctContainers } from "../../plan/nodes";
import { planCluster, type PlannedHost } from "../../plan/plan";
import { withEventLog } from "../../toolchain/internals/event-log";
import { chosenBackend } from "../../toolchain/internals/own-backend";
import { EXIT } from "../exit";
import { outcome } from "../pulumi/billing";
import { reviewOf } from "../pulumi/review";
import {
  chooseStack,
  configure,
  configuredVariables,
  DEFAULT_KEY,
  originOf,
  stackFile,
  storedOrigin,
} from "../pulumi/stacks";
import { Workspace } from "../pulumi/workspace";
import { comment } from "../render/comment";
import { pictureOf } from "../render/picture";
import { assertCanConfirm, modelOf, otherStacks, planIfSound, type StackOptions } from "../target";

export interface UpOptions extends StackOptions {
  readonly yes?: boolean;
  readonly dryRun?: boolean;
  readonly add?: boolean;
  readonly rerun?: boolean;
  readonly refresh?: boolean;
  readonly run?: string;
  readonly config?: Readonly<Record<string, unknown>>;
}

/** Finds bad input before Pulumi starts, so that it has its own exit status. The program checks it all again. */
async function check(file: string, stack: string, preview: boolean, replay?: string): Promise<PlannedHost[]> {
  if (!configuredVariables(stack)) return [];
  const loaded = modelOf(file, stack);
  const model = replay === undefined ? loaded : replaying(loaded, stack, replay);
  assertDeployable(model, { preview });
  const plan = planCluster(model);
  const { nodes } = plan;
  assertMountsExist(nodes[0]?.setup.mounts ?? []);
  try {
    assertDistinctContainers(nodes);
  } catch (error) {
    if (!existsSync(stackFile(stack))) throw error;
    // A stack that is up may have placed its workers otherwise.
    assertDistinctContainers(planCluster(model, (await Workspace.open(stack)).recall().ledger?.seats).nodes);
  }
  assertKeysExist(model, { preview });
  assertSourceExists(model);
  if (preview) return [];
  assertResultsWritable(model);
  assertInstalled(needsOfFile(model, plan));
  return plan.hosts.filter(({ name }) => !model.machines.has(name));
}

/** From the bare document, since the file's variables may be ones that only Pulumi can read. */
function cloudsOf(file: string): string[] {
  const { root } = readMerged(file, process.env.FDL_ENV);
  return ["aws", "gcp"].filter((cloud) => nodeAt(root, [`${cloud}_nodes`])?.kind === "map");
}

function confirmation(yes: boolean | undefined): string[] {
  if (yes) return ["--yes", "--skip-preview"];
  assertCanConfirm();
  return [];
}

/** Wishes for one operation. Left in the config, one that the user declined or interrupted would strike at the next. */
const NO_WISHES = { "muster:rerun": undefined, "muster:replay": undefined, "muster:addOnly": undefined };

interface Occasion extends StackOptions {
  readonly config?: Readonly<Record<string, unknown>>;
  readonly wishes?: Partial<Record<keyof typeof NO_WISHES, string>>;
  /** A stack that is up then stays with the file that it has. */
  readonly isPreview?: boolean;
}

async function withStack(
  file: string,
  stack: string,
  occasion: Occasion,
  work: (workspace: Workspace) => Promise<number>,
): Promise<number> {
  const workspace = await Workspace.open(stack);
  workspace.installPlugins(cloudsOf(file));
  if (!workspace.exists()) {
    const hint = occasion.stack === undefined && otherStacks(file, workspace);
    if (hint) console.error(`Stack ${stack} is new. ${hint}`);
    workspace.create();
  }
  const kept = occasion.isPreview && workspace.recall().ledger ? storedOrigin(stack) : {};
  const asDefault = occasion.stack === undefined ? { [DEFAULT_KEY]: "true" } : {};
  configure(stack, { ...NO_WISHES, ...occasion.config, ...occasion.wishes, ...originOf(file), ...asDefault });
  return work(workspace).finally(() => configure(stack, { ...NO_WISHES, ...kept }));
}

/** A connection is named after the stack's id, so a new stack gets that here. The result tells the program. */
function headStart(workspace: Workspace, owned: readonly PlannedHost[]): NodeJS.ProcessEnv {
  // Another backend takes longer to ask than this saves.
  if (chosenBackend() || workspace.isBusy()) return {};
  const [{ ledger }, fresh] = [workspace.recall(), newIdentity(workspace.stack)];
  logInEarly(ledger?.sites ?? owned.map((host) => chooseSite(fresh, host, undefined)));
  return { muster_new_id: fresh.id };
}

export async function up(file: string, options: UpOptions): Promise<number> {
  const stack = chooseStack(file, options.stack);
  const owned = await check(file, stack, options.dryRun === true, options.run);
  const verb = options.dryRun ? ["preview"] : ["up", ...confirmation(options.yes)];
  const wishes = {
    "muster:rerun": options.rerun === true || options.run !== undefined ? randomUUID() : undefined,
    "muster:replay": options.run,
    "muster:addOnly": options.add ? "true" : undefined,
  };
  const args = [...verb, ...(options.refresh ? ["--refresh"] : [])];
  return withStack(file, stack, { ...options, wishes, isPreview: options.dryRun }, async (workspace) => {
    const env = options.yes ? headStart(workspace, owned) : {};
    return outcome(workspace, await workspace.operate(args, env));
  });
}

interface PreviewOptions extends StackOptions {
  readonly exitCode?: boolean;
  readonly diff?: boolean;
  readonly refresh?: boolean;
  readonly markdown?: boolean;
}

export async function preview(file: string, options: PreviewOptions): Promise<number> {
  const stack = chooseStack(file, options.stack);
  await check(file, stack, true);
  return withStack(file, stack, { ...options, isPreview: true }, (workspace) => showChanges(file, workspace, options));
}

async function showChanges(file: string, workspace: Workspace, options: PreviewOptions): Promise<number> {
  const { stack } = workspace;
  const flags = (["diff", "refresh"] as const).filter((flag) => options[flag]).map((flag) => `--${flag}`);
  if (options.markdown) {
    const review = reviewOf(workspace.previewAsJson(flags));
    const planned = planIfSound({ file, stack, workspace, memory: workspace.recall() });
    console.log(comment(stack, review, planned && pictureOf(planned)));
    return options.exitCode && review.changes.length > 0 ? EXIT.changes : EXIT.done;
  }
  const args = ["preview", ...flags];
  if (!options.exitCode) return (await workspace.operate(args)) ? EXIT.done : EXIT.failed;
  const [succeeded, { hasChanges }] = await withEventLog((logged, env) => workspace.operate([...args, ...logged], env));
  return !succeeded ? EXIT.failed : hasChanges ? EXIT.changes : EXIT.done;
}
