import * as fs from "node:fs";
import { tmpdir } from "node:os";
import * as path from "node:path";
import { UserError } from "../../config/user-error";
import { runProgram } from "../../host/program";
import type { StackIdentity } from "../../host/site";
import { notedProject } from "../../store/projects";
import { clustersIn, StackRecord } from "../../store/record";
import { currentRequest, isFromCommand } from "../../store/request";
import { findEngine } from "../../toolchain/engine";
import { reveal, type StoredResource } from "../../toolchain/internals/deployment";
import { PROJECT } from "../../toolchain/internals/own-backend";
import { NO_DOWNLOADS } from "../../toolchain/settings";

// How a step reads the state of the stack whose operation it is part of.

export interface CloudResource extends StoredResource {
  readonly inputs?: Readonly<Record<string, unknown>>;
  readonly custom?: boolean;
  /** Its URN and its id. */
  readonly provider?: string;
  readonly protect?: boolean;
  readonly retainOnDelete?: boolean;
}

export interface State {
  readonly manifest: unknown;
  readonly resources: readonly CloudResource[];
}

export interface LiveStack {
  /** As `--stack` takes it. */
  readonly name: string;
  readonly state: State;
  readonly memory: StackRecord;
}

/** What the engine prints. A failure has only the engine's errors, on one line. */
export async function engineSays(
  args: readonly string[],
  { cwd, env }: { cwd: string; env: NodeJS.ProcessEnv },
  input = "",
): Promise<string> {
  const engine = currentRequest().command?.engine ?? (await findEngine());
  const options = { cwd, env: { ...env, ...NO_DOWNLOADS }, input };
  const { status, stdout, stderr } = await runProgram(engine, [...args, "--non-interactive", "--color=never"], options);
  if (status !== 0) throw new UserError(errorsIn(`${stdout}\n${stderr}`) || stderr);
  return stdout;
}

function errorsIn(output: string): string {
  const errors = [...output.replace(/^[^]*^Diagnostics:$/m, "").matchAll(/^\s*error: ([^]*?)(?=\n\s*\n|$(?![^]))/gm)];
  const texts = errors.map(([, text = ""]) => text.replace(/\s+/g, " ").trim());
  return texts.filter((text) => !/^\w+ failed$/.test(text)).join(" ");
}

async function readIn(cwd: string, name: string, { id }: StackIdentity): Promise<LiveStack> {
  const exported = (...flags: string[]): Promise<string> =>
    engineSays(["stack", "export", ...flags, "--stack", name], { cwd, env: process.env });
  // A passphrase that was typed has not reached this step, which can mostly do without.
  const text = await exported("--show-secrets").catch(() => exported());
  const state = (JSON.parse(text) as { deployment: State }).deployment;
  const resources = (reveal(state.resources) ?? []) as StoredResource[];
  const memory = clustersIn(resources)
    .map((cluster) => new StackRecord(cluster, resources))
    .find(({ ledger }) => ledger?.stack.id === id);
  if (!memory) throw new UserError(`Pulumi finds another stack under the name ${name}`);
  return { name, state, memory };
}

/** An export needs nothing of a project but its name, unless the project chooses the backend. */
async function readAs(project: string, name: string, stack: StackIdentity): Promise<LiveStack> {
  const scratch = fs.mkdtempSync(path.join(tmpdir(), "muster-project-"));
  try {
    fs.writeFileSync(path.join(scratch, "Pulumi.yaml"), JSON.stringify({ name: project, runtime: "nodejs" }));
    return await readIn(scratch, name, stack);
  } finally {
    fs.rmSync(scratch, { recursive: true, force: true });
  }
}

export async function liveStack(stack: StackIdentity): Promise<LiveStack> {
  if (isFromCommand()) return readAs(PROJECT, currentRequest().command?.stack ?? stack.name, stack);
  const noted = notedProject(stack);
  const name = noted?.stack ?? stack.name;
  return readIn(process.cwd(), name, stack).catch((error: unknown) => {
    if (noted?.name === undefined) throw error;
    return readAs(noted.name, name, stack);
  });
}
