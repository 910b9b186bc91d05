import * as fs from "node:fs";
import * as path from "node:path";
import { BROUGHT } from "../../config/overlay";
import { InputError } from "../../config/problems";
import type { Values } from "../../config/variables";
import { setting } from "../pulumi/stacks";
import type { Workspace } from "../pulumi/workspace";

// This machine as the controller that another has named with --via.

export const VALUES_VARIABLE = "MUSTER_BROUGHT";

/** The other machine's values for the file's variables. Nothing that is started here inherits them. */
export const broughtValues = JSON.parse(process.env[VALUES_VARIABLE] ?? "{}") as Values;
Reflect.deleteProperty(process.env, VALUES_VARIABLE);

/** The other machine has chosen the stack's name without knowing the stacks here. */
export function assertNotAnothers(file: string, workspace: Workspace): void {
  const own = file.endsWith(BROUGHT) ? setting(workspace.stack, "file") : undefined;
  if (own !== undefined && own !== path.resolve(file) && workspace.recall().ledger)
    throw new InputError(
      `The controller has a stack ${workspace.stack} of its own, from ${own}. Choose another name with --stack.`,
    );
}

/** Once the stack is down. The file stays, for the commands that look at its results. */
export function forgetBrought(file: string): void {
  if (!file.endsWith(BROUGHT)) return;
  for (const name of ["source", "mounts"])
    fs.rmSync(path.join(path.dirname(file), name), { recursive: true, force: true });
}

/** What the other machine needs to know of a stack here. */
export interface Standing {
  readonly isUp: boolean;
  readonly hasRun: boolean;
  readonly results: string;
}
