import { spawnSync } from "node:child_process";
import * as fs from "node:fs";
import { hostname } from "node:os";
import * as path from "node:path";

/** One of the file backend's locks. */
export interface Lock {
  readonly file: string;
  /** Its Pulumi has gone. */
  readonly isStale: boolean;
}

export function locksIn(folder: string): Lock[] {
  // The engine also takes the draft of a lock for one.
  const names = fs.existsSync(folder) ? fs.readdirSync(folder).filter((name) => !name.endsWith(".attrs")) : [];
  return names.flatMap((name) => {
    const file = path.join(folder, name);
    try {
      const lock = JSON.parse(fs.readFileSync(file, "utf8")) as { pid: number; hostname: string };
      return [{ file, isStale: lock.hostname === hostname() && !isRunning(lock.pid, "pulumi") }];
    } catch (error) {
      // A kill or a power cut has emptied it, or else its operation has just ended.
      return error instanceof SyntaxError ? [{ file, isStale: true }] : [];
    }
  });
}

/** After a reboot, the pid may be another program's. */
export function isRunning(pid: number, program: string): boolean {
  // A small Linux has no ps, and a Mac has no /proc.
  const [reader, ...args] =
    process.platform === "linux" ? ["cat", `/proc/${pid}/cmdline`] : ["ps", "-o", "args=", "-p", String(pid)];
  return spawnSync(reader, args, { encoding: "utf8" }).stdout.includes(program);
}

/** What the engine says when another operation has the stack: on a backend of files, and on Pulumi's own. */
export const IS_LOCKED = /the stack is currently locked|Another update is currently in progress/;
