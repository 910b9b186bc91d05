import { createInterface } from "node:readline/promises";
import { InputError } from "../../config/problems";

export function assertCanConfirm(): void {
  if (!process.stdin.isTTY || !process.stderr.isTTY)
    throw new InputError("There is no terminal to confirm on. Pass -y to go ahead.");
}

/** Anything but a yes is a no, Ctrl-C and Ctrl-D too. */
export async function isConfirmed(question: string, signal?: AbortSignal): Promise<boolean> {
  const terminal = createInterface({ input: process.stdin, output: process.stderr });
  const closed = new Promise<string>((resolve) => terminal.once("close", () => resolve("")));
  const answer = await Promise.race([terminal.question(`${question} [y/N] `, { signal }), closed]).catch(() => "");
  terminal.close();
  const isYes = /^y(es)?$/i.test(answer.trim());
  if (!isYes) console.error("Nothing was changed.");
  return isYes;
}
