import { spawn, spawnSync } from "node:child_process";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import * as fs from "node:fs";
import * as path from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { assignments, script } from "../../host/shell";
import { workFolder, type StackIdentity } from "../../host/site";
import { isRunning } from "../../toolchain/internals/locks";
import { isOnErrand, MARKER, readNote, tell, writeNote } from "./notes";
import { daemonPid } from "./start";

// An errand is an operation that the daemon runs. A user's command holds the daemon, which ends its errand and keeps it
// from starting another. Each side writes its own file before it looks for the other's, so they never both go ahead.

/** A `change` is an operation. A `watch` is a command that follows the run, and only keeps the stack from going down. */
type Hold = "change" | "watch";

const holdsFolder = (stack: StackIdentity): string => path.join(workFolder(stack), "holds");

function onErrand(stack: StackIdentity, line: string): boolean {
  const text = `${script("worker/process")}\n${assignments({ marker: MARKER, folder: `errand/${stack.id}` })}\n${line}`;
  return spawnSync("bash", ["--norc", "-pc", text], { stdio: "ignore" }).status === 0;
}

/** Until `release`, or this process's end. `hasCutPulumi` if it has ended an operation of the daemon's. */
export async function holdDaemon(
  stack: StackIdentity | undefined,
  kind: Hold,
): Promise<{ release: () => void; hasCutPulumi: boolean }> {
  if (!stack || isOnErrand() || !fs.existsSync(workFolder(stack)))
    return { release: () => undefined, hasCutPulumi: false };
  const file = path.join(holdsFolder(stack), `${process.pid}.${kind}.${randomBytes(4).toString("hex")}`);
  try {
    fs.mkdirSync(holdsFolder(stack), { recursive: true });
    fs.writeFileSync(file, "");
  } catch {
    // On a full disk, the daemon cannot begin an errand either.
  }
  const errand = kind === "change" ? readNote(stack, "errand") : undefined;
  if (errand) tell(stack, "A command of the user's has taken over.");
  while (errand && readNote(stack, "errand")) {
    onErrand(stack, "stop_owned '' 2");
    if (daemonPid(stack)) await sleep(100);
    else writeNote(stack, "errand");
  }
  return { release: () => fs.rmSync(file, { force: true }), hasCutPulumi: errand?.what === "pulumi" };
}

export function isHeld(stack: StackIdentity, kinds: readonly Hold[] = ["change"]): boolean {
  const names = fs.existsSync(holdsFolder(stack)) ? fs.readdirSync(holdsFolder(stack)) : [];
  return names.some((name) => {
    const [pid, kind] = name.split(".");
    if (isRunning(Number(pid), "node")) return kinds.some((each) => each === kind);
    fs.rmSync(path.join(holdsFolder(stack), name), { force: true });
    return false;
  });
}

/** An errand outlives a daemon that is killed. True if there was one with Pulumi, whose lock may be left. */
export async function outwaitErrand(stack: StackIdentity): Promise<boolean> {
  const errand = readNote(stack, "errand");
  while (errand && onErrand(stack, "has_marked ''")) await sleep(500);
  writeNote(stack, "errand");
  return errand?.what === "pulumi";
}

export interface Errand {
  readonly what: "pulumi" | "cleaning";
  readonly command: readonly [string, ...string[]];
  readonly cwd?: string;
  readonly env?: NodeJS.ProcessEnv;
  readonly input?: string;
  readonly yieldsTo?: readonly Hold[];
  /** Called once it is sure to begin. */
  readonly before?: () => void;
}

/** `held` if a user's command has kept it from starting, or has ended it. */
export type Result = { readonly kind: "done" | "held" } | { readonly kind: "failed"; readonly said: string };

/** The user's variables, without the mark by which whatever it starts on this machine would be stopped with the daemon. */
export function usersVariables(): NodeJS.ProcessEnv {
  const pairs = Object.entries(process.env).filter(
    ([name]) => !/^(MUSTER_(OWNER|PATH|WINDOW|ENGINE)|WINDOWID)$/.test(name),
  );
  return Object.fromEntries(pairs.map(([name, value]) => [name.replace(/^MUSTER_HIDDEN_/, ""), value]));
}

export async function runErrand(
  stack: StackIdentity,
  { what, command, cwd, env, input, yieldsTo, before }: Errand,
): Promise<Result> {
  if (readNote(stack, "errand")) return { kind: "held" };
  writeNote(stack, "errand", { what });
  try {
    if (isHeld(stack, yieldsTo)) return { kind: "held" };
    before?.();
    // It has a session and a file of its own, since a destroy stops the daemon before it is done.
    const output = fs.openSync(path.join(workFolder(stack), "errand.out"), "w+");
    const child = spawn(command[0], command.slice(1), {
      cwd,
      env: { ...usersVariables(), ...env, [MARKER]: `errand/${stack.id}/` },
      detached: true,
      stdio: ["pipe", output, output],
    });
    child.stdin?.on("error", () => undefined).end(input);
    const [status] = (await once(child, "exit").catch((error: unknown) => [error])) as unknown[];
    const said = Buffer.alloc(Math.min(4000, fs.fstatSync(output).size));
    fs.readSync(output, said, { position: fs.fstatSync(output).size - said.length });
    fs.closeSync(output);
    if (status === 0) return { kind: "done" };
    if (isHeld(stack)) return { kind: "held" };
    return { kind: "failed", said: said.toString().trim() || `it ended with ${String(status)}` };
  } finally {
    writeNote(stack, "errand");
  }
}
