import { randomUUID } from "node:crypto";
import { existsSync } from "node:fs";
import { nodeAt } from "../../config/document";
import { assertDeployable, withMoreArgs } from "../../config/load";
import type { ClusterModel } from "../../config/model";
import { readMerged } from "../../config/overlay";
import type { Values } from "../../config/variables";
import { runToResume } from "../../controller/checkpoint/resume";
import { assertInstalled, needsOfFile } from "../../controller/checks/tools";
import { holdDaemon } from "../../controller/daemon/errand";
import { assertSourceExists } from "../../controller/publish/source";
import { queuedRun, withdrawTickets } from "../../controller/queue/line";
import { assertLaunchable } from "../../controller/cloud/launchable";
import { runTemplates } from "../../controller/reconcile/environment";
import { assertMountsExist } from "../../controller/reconcile/mounts";
import { assertResultsWritable, replaying } from "../../controller/run/results";
import { chooseSite } from "../../controller/reconcile/survey";
import { logInEarly } from "../../host/connections";
import { newIdentity } from "../../host/site";
import { assertDistinctContainers } from "../../plan/nodes";
import { everyTemplate, planCluster, type Plan, type PlannedHost } from "../../plan/plan";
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
  markLatest,
  originOf,
  stackFile,
  storedOrigin,
} from "../pulumi/stacks";
import { Workspace } from "../pulumi/workspace";
import { comment } from "../render/comment";
import { pictureOf } from "../render/picture";
import { reviveDaemon } from "../revive";
import { assertCanConfirm, modelOf, otherStacks, planIfSound, type StackOptions } from "../target";
import { valuesOf, type Variations } from "../variations";
import { assertNotAnothers, broughtValues } from "../via/brought";

export interface UpOptions extends StackOptions, Variations {
  readonly yes?: boolean;
  readonly dryRun?: boolean;
  readonly add?: boolean;
  readonly rerun?: boolean;
  readonly refresh?: boolean;
  readonly run?: string;
  readonly queue?: boolean;
  readonly resume?: string | true;
  readonly config?: Readonly<Record<string, unknown>>;
}

interface Checked {
  /** The hosts to log in to early. */
  readonly owned: readonly PlannedHost[];
  /** The values of `--set` that are no secrets, which the other commands need to read the file. */
  readonly plain?: Values;
}

/** Finds bad input before Pulumi starts, so that it has its own exit status. The program checks it all again. */
export async function check(file: string, stack: string, options: UpOptions): Promise<Checked> {
  const [values, preview] = [valuesOf(file, options), options.dryRun === true];
  if (!configuredVariables(stack)) return { owned: [] };
  const loaded = modelOf(file, stack, values);
  const model = withMoreArgs(options.run === undefined ? loaded : replaying(loaded, stack, options.run), options.args);
  assertDeployable(model, { preview });
  if (options.resume) runToResume(model, stack, String(options.resume), (await Workspace.open(stack)).recall().run?.id);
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
  if (model.machines.size > 0) assertLaunchable(model, (await Workspace.open(stack)).recall(), { preview });
  assertSourceExists(model);
  if (preview) return { owned: [] };
  assertResultsWritable(model);
  assertInstalled(needsOfFile(model, plan));
  return { owned: plan.hosts.filter(({ name }) => !model.machines.has(name)), plain: plainValues(model, plan, values) };
}

export function plainValues(model: ClusterModel, plan: Plan, values: Values): Values {
  const secret = model.variables.usedBy([...everyTemplate(model, plan), ...runTemplates({ model, plan })]);
  return Object.fromEntries(Object.entries(values).filter(([name]) => !secret.has(name)));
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
  assertNotAnothers(file, workspace);
  workspace.installPlugins(cloudsOf(file));
  if (!workspace.exists()) {
    const hint = occasion.stack === undefined && !occasion.isRun && otherStacks(file, workspace);
    if (hint) console.error(`Stack ${stack} is new. ${hint}`);
    workspace.create();
  }
  if (occasion.isPreview) await reviveDaemon(workspace, workspace.recall());
  const kept = occasion.isPreview && workspace.recall().ledger ? storedOrigin(stack) : {};
  const asDefault = occasion.stack === undefined ? { [DEFAULT_KEY]: "true" } : {};
  const wishes = {
    ...occasion.wishes,
    "muster:moreArgs": occasion.args?.length ? JSON.stringify(occasion.args) : undefined,
  };
  configure(stack, { ...NO_WISHES, ...occasion.config, ...wishes, ...originOf(file), ...asDefault });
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
  const stack = chosenBackend() ? undefined : workspace.recall().ledger?.stack;
  if (stack && !queuedRun(stack)) await withdrawTickets(stack);
}

/** A connection is named after the stack's id, so a new stack gets that here. The result tells the program. */
export function headStart(workspace: Workspace, owned: readonly PlannedHost[]): NodeJS.ProcessEnv {
  // Another backend takes longer to ask than this saves.
  if (chosenBackend() || workspace.isBusy()) return {};
  const [{ ledger }, fresh] = [workspace.recall(), newIdentity(workspace.stack)];
  logInEarly(ledger?.sites ?? owned.map((host) => chooseSite(fresh, host, undefined)));
  return { muster_new_id: fresh.id };
}

export async function up(file: string, options: UpOptions): Promise<number> {
  const stack = chooseStack(file, options.stack);
  const { owned, plain } = await check(file, stack, options);
  const verb = options.dryRun ? ["preview"] : ["up", ...confirmation(options.yes)];
  const wishes = {
    "muster:rerun": (options.rerun ?? options.run ?? options.resume) !== undefined ? randomUUID() : undefined,
    "muster:replay": options.run,
    "muster:queue": options.queue ? "true" : undefined,
    "muster:resume": options.resume?.toString(),
    "muster:addOnly": options.add ? "true" : undefined,
  };
  const args = [...verb, ...(options.refresh && options.dryRun ? ["--refresh"] : [])];
  const set = options.dryRun ? {} : { "muster:set": options.set && JSON.stringify(plain ?? {}) };
  const config = { ...options.config, ...set };
  return withStack(file, stack, { ...options, config, wishes, isPreview: options.dryRun }, async (workspace) => {
    if (!options.dryRun) markLatest(stack, true);
    const env = options.yes ? headStart(workspace, owned) : {};
    if (options.refresh && !options.dryRun) workspace.askClouds();
    const succeeded = await (cloudsOf(file).length > 0 ? workspace.rent(args, env) : workspace.operate(args, env));
    const memory = workspace.recall();
    // The stack stays for as long as this command has something to say of it.
    if (memory.step("daemon")) await holdDaemon(memory.ledger?.stack, "watch");
    if (!succeeded) await reviveDaemon(workspace, memory);
    return outcome(workspace, succeeded);
  });
}

interface PreviewOptions extends StackOptions, Variations {
  readonly exitCode?: boolean;
  readonly diff?: boolean;
  readonly refresh?: boolean;
  readonly markdown?: boolean;
}

export async function preview(file: string, options: PreviewOptions): Promise<number> {
  const stack = chooseStack(file, options.stack);
  await check(file, stack, { ...options, dryRun: true });
  return withStack(file, stack, { ...options, isPreview: true }, (workspace) => showChanges(file, workspace, options));
}

async function showChanges(file: string, workspace: Workspace, options: PreviewOptions): Promise<number> {
  const { stack } = workspace;
  const flags = (["diff", "refresh"] as const).filter((flag) => options[flag]).map((flag) => `--${flag}`);
  if (options.markdown) {
    const review = reviewOf(workspace.previewAsJson(flags));
    const planned = planIfSound({ file, stack, workspace, memory: workspace.recall() }, valuesOf(file, options));
    console.log(comment(stack, review, planned && pictureOf(planned)));
    return options.exitCode && review.changes.length > 0 ? EXIT.changes : EXIT.done;
  }
  const args = ["preview", ...flags];
  if (!options.exitCode) return (await workspace.operate(args)) ? EXIT.done : EXIT.failed;
  const [succeeded, { hasChanges }] = await withEventLog((logged, env) => workspace.operate([...args, ...logged], env));
  return !succeeded ? EXIT.failed : hasChanges ? EXIT.changes : EXIT.done;
}
