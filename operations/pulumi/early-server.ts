import { spawn, type ChildProcess } from "node:child_process";
import * as fs from "node:fs";
import { tmpdir } from "node:os";
import * as path from "node:path";
import { stepProgram } from "../../host/kit";
import type { Site } from "../../host/site";
import type { EarlyStart } from "../../run/steps/server";

/**
 * For an engine that is sure to run steps: their server starts beside it, and logs in to `sites` meanwhile. The server
 * has a session of its own, since Ctrl-C is for Pulumi to pass on.
 */
export function withEarlyServer(
  env: NodeJS.ProcessEnv,
  sites: readonly Site[],
  start: (env: NodeJS.ProcessEnv) => ChildProcess,
): ChildProcess {
  const file = path.join(fs.mkdtempSync(path.join(tmpdir(), "muster-steps-")), "address");
  const engine = start({ ...env, muster_steps: file });
  const [program, ...args] = stepProgram();
  const server = spawn(program, [...args, "serve-early", String(engine.pid)], {
    env,
    detached: true,
    stdio: ["pipe", "ignore", "ignore"],
  });
  fs.writeFileSync(file, `${String(server.pid)}\n`);
  server.on("error", () => undefined).unref();
  server.stdin.on("error", () => undefined).end(JSON.stringify({ file, sites } satisfies EarlyStart));
  return engine;
}
