import type { ChildProcess, StdioOptions } from "node:child_process";
import { call } from "./call";
import { terminalOf } from "./connections";
import { succeeded } from "./program";
import type { SettingsOf } from "./protocol";
import type { Site } from "./site";

export type ExecSettings = Omit<SettingsOf<"prepare_exec">, "command" | "terminal">;

/** Starts a command on a host, on the user's terminal unless `stdio` says otherwise. With no command, a shell. */
export async function startAt(
  site: Site,
  settings: ExecSettings,
  command: readonly string[],
  stdio: StdioOptions = "inherit",
): Promise<ChildProcess> {
  const terminal = stdio === "inherit" && process.stdin.isTTY && process.stdout.isTTY;
  const { records } = succeeded(await call(site, "prepare_exec", { ...settings, command, terminal }));
  return terminalOf(site).attach(records.one("script") ?? "", terminal, stdio);
}
