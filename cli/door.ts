import type { ChildProcess } from "node:child_process";
import { attach, call, succeeded } from "../host/call";
import type { SettingsOf } from "../host/protocol";
import { words } from "../host/shell";
import type { Site } from "../host/site";

export type Entrance = Omit<SettingsOf<"open_door">, "command" | "terminal">;

/** Starts a command on a host, on the user's terminal unless its output is `piped`. With no command, a shell. */
export async function startAt(
  site: Site,
  entrance: Entrance,
  command: readonly string[],
  piped = false,
): Promise<ChildProcess> {
  const terminal = !piped && process.stdin.isTTY && process.stdout.isTTY;
  const door = succeeded(await call(site, "open_door", { ...entrance, command, terminal })).records.one("door") ?? "";
  return attach(site, `attach ${words([terminal ? "-t" : "-T", door])}`, piped);
}
