import type { ChildProcess } from "node:child_process";
// Its later releases cannot be loaded by a program that runs under tsx.
import execa from "execa";
import { UserError } from "../config/user-error";

/** How a program has ended. One that could not be started, or was killed, has status 1 and says why on `stderr`. */
export interface Ending {
  readonly status: number;
  readonly stdout: string;
  readonly stderr: string;
}

export interface ProgramOptions {
  readonly cwd?: string;
  /** All of it. By default, this process's. */
  readonly env?: NodeJS.ProcessEnv;
  readonly input?: string;
  /** In milliseconds. */
  readonly timeout?: number;
}

function withDefaults({ input, ...options }: ProgramOptions = {}): execa.SyncOptions {
  return {
    env: process.env,

    reject: false,
    extendEnv: false,
    stripFinalNewline: false,
    maxBuffer: Infinity,
    ...options,
    ...(input ? { input } : { stdin: "ignore" }),
  };
}

function endingOf(result: {
  exitCode?: number | null;
  stdout?: string;
  stderr?: string;
  shortMessage?: string;
}): Ending {
  const { exitCode, stdout = "", stderr = "", shortMessage = "" } = result;
  return { status: exitCode ?? 1, stdout, stderr: typeof exitCode === "number" ? stderr.trim() : shortMessage };
}

export async function runProgram(program: string, args: readonly string[], options?: ProgramOptions): Promise<Ending> {
  // Its clean-up would take over the signals by which an operation is interrupted.
  return endingOf(await execa(program, args, { ...withDefaults(options), cleanup: false }));
}

export function runProgramSync(program: string, args: readonly string[], options?: ProgramOptions): Ending {
  return endingOf(execa.sync(program, args, withDefaults(options)));
}

/** @throws UserError with what the program said, unless it is a success. */
export function succeeded<E extends Ending>(ending: E): E {
  if (ending.status === 0) return ending;
  throw new UserError(ending.stderr || `a step failed with exit status ${ending.status}`);
}

const children = new Set<ChildProcess>();

/** For a child that is of no use once this process has gone. */
export function killAtExit<Child extends ChildProcess>(child: Child): Child {
  if (children.size === 0) process.off("exit", killChildren).on("exit", killChildren);
  children.add(child);
  return child.once("exit", () => children.delete(child));
}

function killChildren(): void {
  for (const child of children) child.kill("SIGKILL");
}
