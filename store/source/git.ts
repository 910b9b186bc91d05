import { runProgramSync, type Ending } from "../../host/program";

interface GitOptions {
  readonly input?: string;
  /** In place of the repository that `cwd` is in. */
  readonly repository?: string;
}

/** It changes nothing in a work tree's repository. A folder of another user's is read too, and runs no monitor of its own. */
export function runGit(cwd: string, args: readonly string[], { input, repository }: GitOptions = {}): Ending {
  const places = { GIT_DIR: repository, GIT_WORK_TREE: repository && cwd, GIT_INDEX_FILE: undefined };
  const env = { ...process.env, ...places, GIT_OPTIONAL_LOCKS: "0" };
  return runProgramSync("git", ["-c", "safe.directory=*", "-c", "core.fsmonitor=", ...args], { cwd, env, input });
}
