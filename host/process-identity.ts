import * as fs from "node:fs";
import * as path from "node:path";
import { digest } from "../plan/names";
import { runProgramSync } from "./program";

// A pid passes to another process, as after a reboot. So a process is known by its pid together with its start time.

function procFile(name: string): string {
  try {
    return fs.readFileSync(`/proc/${name}`, "latin1");
  } catch {
    return "";
  }
}

/** A Mac has no /proc, and a small Linux has no ps. */
function askPs(pid: number, columns: string): string {
  const env = { ...process.env, LC_ALL: "C", TZ: "UTC" };
  return runProgramSync("ps", ["-o", columns, "-p", String(pid)], { env }).stdout.trim();
}

function stateAndStart(pid: number): { state?: string; start?: string } {
  if (process.platform !== "linux") {
    const [state, ...start] = askPs(pid, "stat=,lstart=").split(/ +/);
    return { state, start: start.join(" ") };
  }
  const stat = procFile(`${pid}/stat`);
  const fields = stat.slice(stat.lastIndexOf(")") + 2).split(" ");
  return { state: fields[0], start: `${procFile("sys/kernel/random/boot_id")} ${String(fields[19])}` };
}

/** One word that begins with the pid. Undefined once the process has ended. */
export function identityOf(pid: number): string | undefined {
  const { state, start } = stateAndStart(pid);
  return state && !state.startsWith("Z") ? `${pid}-${digest(start, 8)}` : undefined;
}

let own: string | undefined;

export function ownIdentity(): string {
  return (own ??= identityOf(process.pid) ?? String(process.pid));
}

export function pidIn(identity: string): number {
  return parseInt(identity);
}

export function isAlive(identity: string): boolean {
  return identity === ownIdentity() || identityOf(pidIn(identity)) === identity;
}

/** For a record of another program's, which has only a pid. */
export function programNameOf(pid: number): string | undefined {
  if (identityOf(pid) === undefined) return undefined;
  return path.basename(process.platform === "linux" ? procFile(`${pid}/comm`).trim() : askPs(pid, "comm="));
}
