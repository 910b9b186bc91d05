import { setTimeout as sleep } from "node:timers/promises";
import { printJson } from "../render/table";

const PAUSE = 2000;

export interface Sight {
  readonly json: unknown;
  readonly text: string;
  /** What has to differ for it to be printed again. */
  readonly essence: string;
}

/** Prints one look. A watch redraws a terminal, and elsewhere prints each change. */
export async function show(options: { json?: boolean; watch?: boolean }, look: () => Promise<Sight>): Promise<void> {
  if (!options.watch) {
    const { json, text } = await look();
    if (options.json) printJson(json);
    else console.log(text);
    return;
  }
  const redraws = !options.json && process.stdout.isTTY;
  for (let last = ""; ;) {
    const { json, text, essence } = await look();
    if (redraws) console.clear();
    if (redraws || essence !== last) console.log(options.json ? JSON.stringify(json) : `${text}\n`);
    last = essence;
    await sleep(PAUSE);
  }
}
