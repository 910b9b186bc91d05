import * as fs from "node:fs";
import { homedir } from "node:os";
import * as path from "node:path";
import { BROUGHT } from "../../config/overlay";
import type { Values } from "../../config/variables";
import { STATUS } from "../../host/shell-session";
import type { Occupancy } from "./busy";

// This machine as the controller that another has named with --via.

export const VALUES_VARIABLE = "MUSTER_BROUGHT";
export const FROM_VARIABLE = "MUSTER_BROUGHT_FROM";
export const RECEIPT_VARIABLE = "MUSTER_BROUGHT_RECEIPT";

/** Nothing that is started here inherits it. */
function takeVariable(name: string): string | undefined {
  const value = process.env[name];
  Reflect.deleteProperty(process.env, name);
  return value;
}

/** The other machine's values for the file's variables. */
export const broughtValues = JSON.parse(takeVariable(VALUES_VARIABLE) ?? "{}") as Values;

/** The other machine, and the project's folder there. */
export const broughtFrom = takeVariable(FROM_VARIABLE);

const receipt = takeVariable(RECEIPT_VARIABLE);

/** ssh has this status for a lost connection too, so a file tells the other machine that it is the command's own. */
export function leaveReceipt(status: number): void {
  if (receipt !== undefined && status === STATUS.unreachable) fs.writeFileSync(path.join(homedir(), receipt), "");
}

/** Once the stack is down. The file stays, for the commands that look at its results. */
export function forgetBrought(file: string): void {
  if (!file.endsWith(BROUGHT)) return;
  for (const name of ["source", "mounts"])
    fs.rmSync(path.join(path.dirname(file), name), { recursive: true, force: true });
}

/** What the other machine needs to know of a stack here. */
export interface Standing extends Occupancy {
  readonly hasRun: boolean;
  readonly results: string;
}
