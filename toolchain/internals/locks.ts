import * as fs from "node:fs";
import { hostname } from "node:os";
import * as path from "node:path";
import { unlessGone } from "../../host/paths";
import { programNameOf } from "../../host/process-identity";
import { runProgramSync } from "../../host/program";

/** One of the file backend's locks. */
export interface Lock {
  readonly file: string;
  /** Its Pulumi has gone. */
  readonly isStale: boolean;
}

// ext4, XFS, btrfs, ZFS, tmpfs and a container's own, as Linux numbers them.
const LOCAL_DISKS = [0xef53, 0x58465342, 0x9123683e, 0x2fc12fc1, 0x01021994, 0x794c7630];

/** No other machine can have written there, so a lock is this one's under whatever name it had then, as on another network. */
function isOwnDisk(folder: string): boolean {
  if (/^\s*["/]/m.test(unlessGone(() => fs.readFileSync("/etc/exports", "utf8")) ?? "")) return false;
  if (process.platform !== "linux") return runProgramSync("df", ["-Pl", folder]).stdout.trim().includes("\n");
  // A container that has been given the folder, and its host, do not see each other's processes by their numbers.
  const isGiven =
    ["/.dockerenv", "/run/.containerenv"].some(fs.existsSync) && fs.statSync(folder).dev !== fs.statSync("/").dev;
  return LOCAL_DISKS.includes(fs.statfsSync(folder).type) && !isGiven && !fs.existsSync("/proc/fs/nfsd/exports");
}

/** In a container of this machine, where it has another number. */
function runsUnderNumber(pid: number): boolean {
  const isThat = (each: string): boolean => {
    const status = unlessGone(() => fs.readFileSync(`/proc/${each}/status`, "utf8")) ?? "";
    return status.startsWith("Name:\tpulumi") && status.includes(`\t${pid}\nNSpgid`);
  };
  return (unlessGone(() => fs.readdirSync("/proc")) ?? []).filter((each) => /^\d+$/.test(each)).some(isThat);
}

export function locksIn(folder: string): Lock[] {
  // The engine also takes the draft of a lock for one.
  const names = fs.existsSync(folder) ? fs.readdirSync(folder).filter((name) => !name.endsWith(".attrs")) : [];
  return names.flatMap((name) => {
    const file = path.join(folder, name);
    try {
      const lock = JSON.parse(fs.readFileSync(file, "utf8")) as { pid: number; hostname: string };
      return [
        {
          file,
          isStale:
            (lock.hostname === hostname() || (isOwnDisk(folder) && !runsUnderNumber(lock.pid))) &&
            !programNameOf(lock.pid)?.startsWith("pulumi"),
        },
      ];
    } catch (error) {
      // A kill or a power cut has emptied it, or else its operation has just ended.
      return error instanceof SyntaxError ? [{ file, isStale: true }] : [];
    }
  });
}

/** What the engine says when another operation has the stack: on a backend of files, and on Pulumi's own. */
export const IS_LOCKED = /the stack is currently locked|Another update is currently in progress/;
