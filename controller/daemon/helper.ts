import * as path from "node:path";
import { call, succeeded } from "../../host/call";
import { controllerSite, workFolder, type StackIdentity } from "../../host/site";

/** The steps that outlive the operation which starts them. */
export const HELPERS = ["listener", "watcher"] as const;

/** Starts one from a step, detached and in place of the last, and gives its log. Destroy stops it like any process of the stack's. */
export async function startHelper(
  stack: StackIdentity,
  helper: (typeof HELPERS)[number],
  job: unknown,
): Promise<string> {
  const program = [process.execPath, ...process.execArgv, ...process.argv.slice(1, 2), helper];
  succeeded(await call(controllerSite(stack), "start_helper", { helper, program, job: JSON.stringify(job) }));
  return path.join(workFolder(stack), `${helper}.log`);
}
