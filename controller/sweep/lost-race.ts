import * as fs from "node:fs";
import * as path from "node:path";
import { workFolder, type StackIdentity } from "../../host/site";

// An `up` that fails because another stack has taken its GPUs leaves word of that, so that a sweep can queue the point again.

const wordFile = (stack: StackIdentity): string => path.join(workFolder(stack), "gpus-taken");

export function noteLostRace(stack: StackIdentity): void {
  fs.writeFileSync(wordFile(stack), "");
}

export function hasLostRace(stack: StackIdentity): boolean {
  return fs.existsSync(wordFile(stack));
}
