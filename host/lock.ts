import { randomBytes } from "node:crypto";
import * as fs from "node:fs";
import { hostname } from "node:os";
import * as path from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import pLimit from "p-limit";
import { digest } from "../plan/names";
import { monotonic } from "./clock";
import { bytesOf, statsAt, unlessGone } from "./paths";
import { isAlive, ownIdentity, pidIn } from "./process-identity";

// The one kind of lock. It is a folder with an entry for each holder, and an entry ends with its process. To be the only
// holder, a process makes its entry first and looks for others afterwards, so two never both go ahead.

export type Release = () => void;

export interface Holder {
  readonly pid: number;
  /** What it holds the lock for. */
  readonly purpose: string;
  readonly entry: string;
}

// Whether a process lives on another machine that shares this disk cannot be asked.
const TRUSTED_FROM_AFAR = 20_000;

const folderOf = (file: string): string => `${file}.lock`;
const thisMachine = (): string => digest(hostname(), 6);

export function holdersOf(file: string): Holder[] {
  const folder = folderOf(file);
  return (unlessGone(() => fs.readdirSync(folder)) ?? []).flatMap((name) => {
    const entry = path.join(folder, name);
    const [identity = "", machine, purpose = ""] = name.split(".");
    const age = (): number => Date.now() - (statsAt(bytesOf(entry))?.mtimeMs ?? 0);
    if (isAlive(identity) || (machine !== thisMachine() && age() < TRUSTED_FROM_AFAR))
      return { pid: pidIn(identity), purpose, entry };
    fs.rmSync(entry, { force: true });
    return [];
  });
}

/** Holds it beside any others, until the release or the end of this process. */
export function hold(file: string, purpose: string): Release {
  const folder = folderOf(file);
  const entry = path.join(folder, [ownIdentity(), thisMachine(), purpose, randomBytes(4).toString("hex")].join("."));
  const enter = (): true => {
    fs.mkdirSync(folder, { recursive: true, mode: 0o700 });
    fs.writeFileSync(entry, "");
    return true;
  };
  // The last holder removes the folder, perhaps between those two steps.
  while (!unlessGone(enter));
  const release = (): void => {
    held.delete(release);
    fs.rmSync(entry, { force: true });
    try {
      fs.rmdirSync(folder);
    } catch {
      // It has other holders, or has gone with what it guarded.
    }
  };
  held.add(release);
  return release;
}

const held = new Set<Release>();
process.on("exit", () => held.forEach((release) => release()));

/** Undefined if it has another holder, or another asks at this very moment. */
export function tryLock(file: string): Release | undefined {
  const release = hold(file, "alone");
  if (holdersOf(file).length === 1) return release;
  release();
  return undefined;
}

/** Undefined if it could not be had within `patience` milliseconds. */
export async function lockWithin(file: string, patience: number): Promise<Release | undefined> {
  for (const began = monotonic(); ;) {
    const release = tryLock(file);
    if (release ?? monotonic() - began >= patience) return release;
    await sleep(10 + Math.random() * Math.min(200, 20 + monotonic() - began));
  }
}

const turns = new Map<string, ReturnType<typeof pLimit>>();

/** One at a time does the work that `file` stands for. */
export function exclusively<T>(file: string, work: () => Promise<T>): Promise<T> {
  const inTurn = turns.get(file) ?? pLimit(1);
  turns.set(file, inTurn);
  return inTurn(async () => {
    const release = await lockWithin(file, Infinity);
    try {
      return await work();
    } finally {
      release?.();
    }
  });
}

/** As `exclusively`, for work so brief that a process may block while it waits. */
export function exclusivelySync<T>(file: string, work: () => T): T {
  let release: Release | undefined;
  while (!(release = tryLock(file)))
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 1 + Math.random() * 10);
  try {
    return work();
  } finally {
    release();
  }
}
