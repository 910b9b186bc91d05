import type { ChildProcess } from "node:child_process";
import { call } from "./call";
import { terminalOf } from "./connections";
import { succeeded } from "./program";
import type { SettingsOf } from "./protocol";
import type { Site } from "./site";

export type ExecSettings = Omit<SettingsOf<"prepare_exec">, "command" | "terminal">;

/** Starts a command on a host, on the user's terminal unless its output is `piped`. With no command, a shell. */
export async function startAt(
  site: Site,
  settings: ExecSettings,
  command: readonly string[],
  piped = false,
): Promise<ChildProcess> {
  const terminal = !piped && process.stdin.isTTY && process.stdout.isTTY;
  const { records } = succeeded(await call(site, "prepare_exec", { ...settings, command, terminal }));
  return terminalOf(site).attach(records.one("script") ?? "", terminal, piped ? ["ignore", "pipe", "pipe"] : "inherit");
}
