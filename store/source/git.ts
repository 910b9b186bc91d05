import { runProgramSync, type Ending } from "../../host/program";

export interface GitOptions {
  readonly input?: string;
  readonly env?: NodeJS.ProcessEnv;
}

/** It changes nothing in a work tree's repository. A folder of another user's is read too, and runs no monitor of its own. */
export function runGit(cwd: string, args: readonly string[], { input, env: own }: GitOptions = {}): Ending {
  const elsewhere = { GIT_DIR: undefined, GIT_WORK_TREE: undefined, GIT_INDEX_FILE: undefined };
  const env = { ...process.env, ...elsewhere, GIT_OPTIONAL_LOCKS: "0", ...own };
  return runProgramSync("git", ["-c", "safe.directory=*", "-c", "core.fsmonitor=", ...args], { cwd, env, input });
}
