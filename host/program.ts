import type { ChildProcess } from "node:child_process";
import { execa, execaSync } from "execa";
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

const DEFAULTS = {
  input: "",
  reject: false,
  extendEnv: false,
  stripFinalNewline: false,
  maxBuffer: Infinity,
} as const;

function endingOf(result: { exitCode?: number; stdout?: string; stderr?: string; shortMessage?: string }): Ending {
  const { exitCode, stdout = "", stderr = "", shortMessage = "" } = result;
  return { status: exitCode ?? 1, stdout, stderr: exitCode === undefined ? shortMessage : stderr.trim() };
}

export async function runProgram(program: string, args: readonly string[], options?: ProgramOptions): Promise<Ending> {
  // Its clean-up would take over the signals by which an operation is interrupted.
  return endingOf(await execa(program, args, { ...DEFAULTS, cleanup: false, env: process.env, ...options }));
}

export function runProgramSync(program: string, args: readonly string[], options?: ProgramOptions): Ending {
  return endingOf(execaSync(program, args, { ...DEFAULTS, env: process.env, ...options }));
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
