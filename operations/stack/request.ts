// Sets a stack up for one `up` or preview of a file, and makes the request for it.
import * as path from "node:path";
import { nodeAt } from "../../config/document";
import { readMerged } from "../../config/overlay";
import { logInAtTerminal, logInEarly } from "../../host/connections";
import { wantsPerson } from "../../host/logins";
import { say } from "../../host/narration";
import { identityAt, newIdentity, type Site } from "../../host/site";
import type { PlannedHost } from "../../plan/plan";
import { advance } from "../../run/hosts/advance";
import { chooseSite } from "../../sources/owned/survey";
import type { UpRequest } from "../../store/request";
import { configure, configuredVariables, DEFAULT_KEY, storedOwner, type StackOwner } from "../../store/stack-config";
import { readRunState } from "../../store/state-file";
import { chosenBackend } from "../../toolchain/internals/own-backend";
import { operate, UP, type Onlooker, type Outcome, type WatchOptions } from "../pulumi/operation";
import { Workspace } from "../pulumi/workspace";
import { broughtValues } from "./brought";
import type { StackOptions } from "./file-choice";
import { assertMayUse, claimantOf, claimStack, rivalOf } from "./ownership";
import { reviveDaemon } from "./revive";
import { otherStacks } from "./target";
import { valuesOf, type Variations } from "./variations";

/** From the bare document, since the file's variables may be ones that only Pulumi can read. */
function cloudsOf(file: string): string[] {
  const { root } = readMerged(file, process.env.FDL_ENV);
  return ["aws", "gcp"].filter((cloud) => nodeAt(root, [`${cloud}_nodes`])?.kind === "map");
}

export interface StackSetup extends StackOptions, Variations {
  /** Stays in the stack's config. */
  readonly config?: Readonly<Record<string, unknown>>;
  /** A stack that is up then stays with the file that it has. */
  readonly isPreview?: boolean;
  /** Its file is made for this one stack. */
  readonly isRun?: boolean;
  readonly claimant?: StackOwner;
}

export async function openStack(
  file: string,
  stack: string,
  setup: StackSetup,
): Promise<{ workspace: Workspace; request: UpRequest }> {
  // Pulumi runs in a folder of its own, which is not what the user means by ${PWD}.
  const pwd = configuredVariables(stack)?.PWD ?? process.env.PWD ?? process.cwd();
  const values = { PWD: pwd, ...broughtValues, ...valuesOf(file, setup) };
  const workspace = await Workspace.open(stack);
  workspace.installPlugins(cloudsOf(file));
  if (!workspace.exists()) {
    const hint = setup.stack === undefined && !setup.isRun && otherStacks(file, workspace);
    if (hint) say(`Stack ${stack} is new. ${hint}`);
    workspace.create();
  }
  const { isPreview, claimant = claimantOf(stack, file) } = setup;
  const memory = isPreview ? workspace.recall() : undefined;
  if (memory) await logInAtTerminal(memory.sites.filter(wantsPerson));
  if (memory) await reviveDaemon(workspace, memory);
  // A shared backend is previewed from any checkout, as in CI.
  const isGuest = isPreview && chosenBackend() !== undefined && rivalOf(stack, claimant) !== undefined;
  const config = { ...setup.config, ...(setup.stack === undefined && { [DEFAULT_KEY]: "true" }) };
  if (!isGuest && !memory?.ledger) await claimStack(stack, file, { config, claimant, isPreview });
  else {
    if (!isGuest) assertMayUse(stack, claimant);
    configure(stack, config);
  }
  const moreArgs = setup.args?.length ? setup.args : undefined;
  const owner = storedOwner(stack) ?? claimant;
  return { workspace, request: { file: path.resolve(file), owner, values, moreArgs } };
}

/** The one way in which the command runs an `up`. The caller has locked the daemon out. `owned` are logged in to early. */
export async function carryOut(
  workspace: Workspace,
  request: UpRequest,
  owned: readonly PlannedHost[],
  onlooker: Onlooker & WatchOptions,
): Promise<Outcome> {
  try {
    const { newId, earlySites } = await headStart(workspace, request, owned);
    return await operate(workspace, UP, { up: { ...request, newId } }, { ...onlooker, earlySites });
  } finally {
    // Pulumi may have written to the config, whose spare copy is then out of date.
    configure(workspace.stack, {});
    // One that has failed at its turn would keep its GPUs until its tickets had lapsed.
    const stack = workspace.hasOwnBackend ? workspace.recall().ledger?.stack : undefined;
    const { ticket } = readRunState(stack);
    if (stack && ticket && ticket.run === undefined) await advance(stack, { kind: "ticket withdrawn" });
  }
}

/** A connection is named after the stack's id, so a new stack gets that here. */
async function headStart(
  workspace: Workspace,
  { rerun }: UpRequest,
  owned: readonly PlannedHost[],
): Promise<{ newId?: string; earlySites?: readonly Site[] }> {
  // Another backend takes longer to ask than this saves.
  const isKnown = workspace.hasOwnBackend && !workspace.isBusy();
  const ledger = isKnown ? workspace.recall().ledger : undefined;
  const fresh = newIdentity(workspace.stack);
  const siteFor = (host: PlannedHost): Site => {
    const old = ledger?.sites.find(({ name }) => name === host.name);
    return chooseSite(old ? identityAt(fresh, old) : (ledger?.stack ?? fresh), host, old);
  };
  const sites = owned.map(siteFor);
  await logInAtTerminal([...sites, ...(ledger?.sites.filter(wantsPerson) ?? [])]);
  if (!isKnown) return {};
  if (!ledger) return { newId: fresh.id, earlySites: sites };
  if (rerun !== undefined) return { earlySites: ledger.sites };
  // It may well have nothing to do but look.
  logInEarly(ledger.sites);
  return {};
}
