import { randomUUID } from "node:crypto";
import { statSync } from "node:fs";
import * as path from "node:path";
import { assertDeployable, loadFile } from "../config/load";
import { resolveLocalPath } from "../config/overlay";
import { InputError, problemAt } from "../config/problems";
import { planCluster } from "../plan/plan";
import { EXIT } from "./exit";
import { chooseStack, configure, configuredVariables, stacksOf } from "./stacks";
import { Workspace } from "./workspace";

export interface StackOptions {
  readonly stack?: string;
}

// Steps mostly wait on hosts, and Pulumi's default is 4 for each core.
const PARALLEL = ["--parallel", "32"];

/** Finds bad input before Pulumi starts, so that it has its own exit status. The program checks it all again. */
function check(file: string, stack: string, preview: boolean): void {
  const variables = configuredVariables(stack);
  if (!variables) return;
  const model = loadFile(file, { variables: { ...process.env, ...variables } });
  assertDeployable(model, { preview });
  planCluster(model);
  const { publish } = model;
  const folder = publish?.source.kind === "local" ? resolveLocalPath(model.folder, publish.source.path) : undefined;
  if (publish && folder && !statSync(folder, { throwIfNoEntry: false })?.isDirectory()) {
    const fix = "correct it; a relative path starts at this file's folder";
    throw new InputError([problemAt(publish.place, `publish.source names ${folder}, which is not a folder`, fix)]);
  }
}

function confirmation(yes: boolean | undefined): string[] {
  if (yes) return ["--yes", "--skip-preview"];
  if (!process.stdin.isTTY || !process.stdout.isTTY)
    throw new InputError("There is no terminal to confirm on. Pass -y to go ahead.");
  return [];
}

async function openForFile(
  file: string,
  stack: string,
  config: Readonly<Record<string, unknown>> = {},
): Promise<Workspace> {
  const workspace = await Workspace.open(stack);
  workspace.create();
  configure(stack, { ...config, "muster:file": path.resolve(file) });
  return workspace;
}

export async function up(
  file: string,
  options: StackOptions & { yes?: boolean; rerun?: boolean; config?: Readonly<Record<string, unknown>> },
): Promise<number> {
  const stack = chooseStack(file, options.stack);
  check(file, stack, false);
  const flags = confirmation(options.yes);
  const workspace = await openForFile(file, stack, {
    ...options.config,
    ...(options.rerun ? { "muster:rerun": randomUUID() } : {}),
  });
  try {
    return (await workspace.operate(["up", ...flags, ...PARALLEL, "--suppress-outputs"])) ? EXIT.done : EXIT.failed;
  } finally {
    // The stack remembers the last value. Left here, one that the user declined would strike at the next up.
    if (options.rerun) configure(stack, { "muster:rerun": undefined });
  }
}

export async function preview(
  file: string,
  options: StackOptions & { exitCode?: boolean; diff?: boolean },
): Promise<number> {
  const stack = chooseStack(file, options.stack);
  check(file, stack, true);
  const workspace = await openForFile(file, stack);
  const args = ["preview", ...PARALLEL, "--suppress-outputs", ...(options.diff ? ["--diff"] : [])];
  let printed = "";
  const watch = options.exitCode ? (text: string): void => void (printed = (printed + text).slice(-4000)) : undefined;
  if (!(await workspace.operate(args, {}, watch))) return EXIT.failed;
  return /^\s*[-+~]+ \d+ to (create|update|replace|delete)/m.test(printed) ? EXIT.changes : EXIT.done;
}

/** Works from the state alone, so the file may be broken or gone. */
export async function down(file: string, options: StackOptions & { yes?: boolean; forget?: string }): Promise<number> {
  const workspace = await Workspace.open(chooseStack(file, options.stack));
  if (!workspace.exists()) {
    const others = stacksOf(file);
    if (others.length > 0)
      throw new InputError(
        `There is no stack ${workspace.stack}. This file has: ${others.join(", ")}. Name one with --stack.`,
      );
    console.log(`There is no stack ${workspace.stack}, so there is nothing to take down.`);
    return EXIT.done;
  }
  const env = options.forget ? { MUSTER_FORGET: options.forget } : {};
  configure(workspace.stack, {});
  return (await workspace.operate(["destroy", ...confirmation(options.yes), ...PARALLEL, "--suppress-outputs"], env))
    ? EXIT.done
    : EXIT.failed;
}
