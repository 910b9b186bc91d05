import * as fs from "node:fs";
import * as path from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { lock, lockSync } from "proper-lockfile";

// A holder renews its lock well within this, so one that is older has lost its holder.
const STALE_MS = 20_000;
const OPTIONS = { realpath: false, stale: STALE_MS, update: 2000, onCompromised: () => undefined };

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

/** As `exclusively`, for work so brief that a process may block while it waits. */
export function exclusivelySync(file: string, work: () => void): void {
  fs.mkdirSync(path.dirname(file), { recursive: true, mode: 0o700 });
  let release: (() => void) | undefined;
  while (!(release = tryLockSync(file))) Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 10);
  try {
    work();
  } finally {
    release();
  }
}

function tryLock(file: string): Promise<(() => Promise<void>) | undefined> {
  return lock(file, OPTIONS).catch((error: unknown) => {
    if (isHeld(error)) return undefined;
    throw error;
  });
}

function tryLockSync(file: string): (() => void) | undefined {
  try {
    return lockSync(file, OPTIONS);
  } catch (error) {
    if (isHeld(error)) return undefined;
    throw error;
  }
}

function isHeld(error: unknown): boolean {
  return (error as NodeJS.ErrnoException).code === "ELOCKED";
}
