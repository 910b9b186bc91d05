import * as fs from "node:fs";
import { hostname } from "node:os";
import * as path from "node:path";
import { programNameOf } from "../../host/process-identity";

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
      return [{ file, isStale: lock.hostname === hostname() && !programNameOf(lock.pid)?.startsWith("pulumi") }];
    } catch (error) {
      // A kill or a power cut has emptied it, or else its operation has just ended.
      return error instanceof SyntaxError ? [{ file, isStale: true }] : [];
    }
  });
}

/** What the engine says when another operation has the stack: on a backend of files, and on Pulumi's own. */
export const IS_LOCKED = /the stack is currently locked|Another update is currently in progress/;
