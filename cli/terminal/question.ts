import { createInterface } from "node:readline/promises";
import { InputError } from "../../config/problems";

export function canConfirm(): boolean {
  return process.stdin.isTTY && process.stderr.isTTY;
}

export function assertCanConfirm(): void {
  if (!canConfirm()) throw new InputError("There is no terminal to confirm on. Pass -y to go ahead.");
}

/** Empty after Ctrl-C or Ctrl-D. */
export async function answerTo(question: string, signal?: AbortSignal): Promise<string> {
  const terminal = createInterface({ input: process.stdin, output: process.stderr });
  const closed = new Promise<string>((resolve) => terminal.once("close", () => resolve("")));
  const answer = await Promise.race([terminal.question(question, { signal }), closed]).catch(() => "");
  terminal.close();
  return answer.trim();
}

/** Anything but a yes is a no. */
export async function isConfirmed(question: string, signal?: AbortSignal): Promise<boolean> {
  const isYes = /^y(es)?$/i.test(await answerTo(`${question} [y/N] `, signal));
  if (!isYes) console.error("Nothing was changed.");
  return isYes;
}
