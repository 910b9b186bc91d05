import { homedir } from "node:os";
import * as path from "node:path";

/** What can be fetched or made again. */
export function cacheFolder(): string {
  return path.join(process.env.XDG_CACHE_HOME || path.join(homedir(), ".cache"), "muster");
}

/** Stacks' state, and its passphrase. */
export function dataFolder(): string {
  return path.join(process.env.XDG_DATA_HOME || path.join(homedir(), ".local", "share"), "muster");
}
