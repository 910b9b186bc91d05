import * as fs from "node:fs";
import * as path from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { lock } from "proper-lockfile";

// A holder renews its lock well within this, so one that is older has lost its holder.
const STALE_MS = 20_000;

/** One process at a time does the work that `file` stands for. A holder that was suspended goes on beside the next. */
export async function exclusively<T>(file: string, work: () => Promise<T>): Promise<T> {
  fs.mkdirSync(path.dirname(file), { recursive: true, mode: 0o700 });
  let release: (() => Promise<void>) | undefined;
  while (!(release = await tryLock(file))) await sleep(100);
  try {
    return await work();
  } finally {
    await release().catch(() => undefined);
  }
}

function tryLock(file: string): Promise<(() => Promise<void>) | undefined> {
  return lock(file, { realpath: false, stale: STALE_MS, update: 2000, onCompromised: () => undefined }).catch(
    (error: unknown) => {
      if ((error as NodeJS.ErrnoException).code === "ELOCKED") return undefined;
      throw error;
    },
  );
}
