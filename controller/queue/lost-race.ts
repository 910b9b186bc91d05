import * as fs from "node:fs";
import * as path from "node:path";
import { workFolder, type StackIdentity } from "../../host/site";

// An `up` that fails because another stack has taken its GPUs leaves word of that, so that a queued run goes on waiting.

const wordFile = (stack: StackIdentity): string => path.join(workFolder(stack), "gpus-taken");

export function noteLostRace(stack: StackIdentity): void {
  fs.writeFileSync(wordFile(stack), "");
}

/** Whether there was such word, which is then gone. */
export function takeLostRace(stack: StackIdentity | undefined): boolean {
  if (!stack || !fs.existsSync(wordFile(stack))) return false;
  fs.rmSync(wordFile(stack));
  return true;
}
