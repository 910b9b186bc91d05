import * as fs from "node:fs";
import * as path from "node:path";
import { UserError } from "../../config/user-error";
import { say } from "../../host/narration";
import type { Ending } from "../../host/program";
import { doubtfulOf, settlePending, type Unrecorded } from "../../sources/cloud/interrupted";
import { StackRecord } from "../../store/record";
import { removeAbandonedWork } from "../../store/work-folder";
import type { Deployment } from "../../toolchain/internals/deployment";
import { checkpointOf, chosenBackend, locksOf, ownBackend, stateFolder } from "../../toolchain/internals/own-backend";
import { stopLeftovers } from "./leftovers";

/** As much of a Workspace as a recovery needs. */
interface Workspace {
  readonly stack: string;
  readonly flags: readonly string[];
  capture(args: readonly string[], input?: string): string;
  clouds(): string[];
  cloudResources(): string[][];
  installPlugins(clouds: readonly string[]): void;
  previewProgram(program: string, env: NodeJS.ProcessEnv): Ending;
}

/**
 * A Pulumi that was killed, or whose disk was full, leaves its lock or its pending steps. Clearing them takes
 * commands in a project that the user never sees. Only muster's own backend tells whether their owner has gone.
 */
export function recover(workspace: Workspace): void {
  const { stack } = workspace;
  const locks = locksOf(stack);
  if (chosenBackend() || locks.some(({ isStale }) => !isStale)) return;
  if (locks.length > 0) stopLeftovers(stack);
  for (const { file } of locks) fs.rmSync(file, { force: true });
  const checkpoint = checkpointOf(stack);
  checkpoint.mend();
  checkpoint.keep();
  const stored = checkpoint.read();
  if (!new StackRecord("cluster", stored.resources ?? []).ledger) removeAbandonedWork(stack, ownBackend());
  const doubtful = doubtfulOf(stored);
  if (doubtful.length > 0) {
    say("The last operation was cut short. Asking the cloud what became of its part.");
    workspace.installPlugins(workspace.clouds());
  }
  if (stored.pending_operations?.length) {
    const state = JSON.parse(workspace.capture(["stack", "export", "--stack", stack])) as { deployment: Deployment };
    const deployment = settlePending(state.deployment, (wanted) => findInAws(workspace, wanted));
    workspace.capture(["stack", "import", "--stack", stack], JSON.stringify({ ...state, deployment }));
  }
  if (doubtful.length === 0) return;
  const present = workspace.cloudResources().flatMap((urns) => urns.filter((urn) => doubtful.includes(urn)));
  if (present.length > 0) workspace.capture([...refreshOf(present), ...workspace.flags]);
}

/** False if a cloud could not be asked. A destroy goes on all the same, so that it spares no other cloud's VMs. */
export function recoverFor(workspace: Workspace, operation: string | undefined): boolean {
  try {
    recover(workspace);
    return true;
  } catch (error) {
    if (operation !== "destroy" || !(error instanceof UserError)) throw error;
    say(error.message);
    return false;
  }
}

/** Only a program can ask a provider, so this previews one that declares nothing. */
function findInAws(workspace: Workspace, wanted: readonly Unrecorded[]): string[][] {
  const file = path.join(stateFolder(), `unrecorded.${process.pid}`);
  const { status, stdout, stderr } = workspace.previewProgram("components/cloud/aws/find-unrecorded.js", {
    MUSTER_UNRECORDED: JSON.stringify({ wanted, file }),
  });
  const found = status === 0 && fs.readFileSync(file, "utf8");
  fs.rmSync(file, { force: true });
  if (found) return JSON.parse(found) as string[][];
  throw new UserError(
    `${stdout}${stderr}AWS could not be asked what it created, which may be billed. Check your credentials, and try again.`,
  );
}

export function refreshOf(urns: readonly string[]): string[] {
  return ["refresh", "--yes", "--skip-preview", ...urns.flatMap((urn) => ["--target", urn])];
}
