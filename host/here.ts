import { spawn, type ChildProcessWithoutNullStreams } from "node:child_process";
import * as fs from "node:fs";
import { homedir } from "node:os";
import * as path from "node:path";
import { setImmediate as yieldTurn } from "node:timers/promises";
import which from "which";
import { messageOf } from "../config/user-error";
import { SEALED_BASH } from "./kit";
import { bytesOf, fileAt } from "./paths";
import { runProgram, type Ending } from "./program";
import { ShellSession } from "./shell-session";
import {
  CANNOT_STORE,
  environmentWithout,
  type Download,
  type DownloadResult,
  type Terminal,
  type Transport,
  type Upload,
} from "./transport";

const COPIED_IN_ONE_GO = 1 << 20;

function environment(): NodeJS.ProcessEnv {
  return { ...environmentWithout(/^(PULUMI_|muster_|SSH_CONNECTION$)/), MUSTER_PATH: process.env.PATH };
}

/** One that is `detached` gets no signal from the terminal. */
export function startBash(detached = false): ChildProcessWithoutNullStreams {
  return spawn(SEALED_BASH[0], SEALED_BASH.slice(1), { env: environment(), detached });
}

/** This machine as its own host, which needs neither ssh nor rsync. */
export const here: Transport & Terminal = {
  openShell: () => Promise.resolve(new ShellSession(startBash())),
  upload,
  download: copyHere,
  attach: (script, _hasTerminal, stdio) => spawn("bash", ["--norc", "-p", script], { env: environment(), stdio }),
  disconnect: () => Promise.resolve(),
};

async function upload({ from, to: typed, options, isMirror }: Upload): Promise<Ending> {
  const to = path.resolve(homedir(), typed.replace(/^~(\/|$)/, "./"));
  const done = { status: 0, stdout: "", stderr: "" };
  try {
    fs.mkdirSync(typed.endsWith("/") && !isMirror ? to : path.dirname(to), { recursive: true });
    if (isMirror) {
      fs.rmSync(to, { recursive: true, force: true });
      fs.symlinkSync(path.resolve(from), to);
      return done;
    }
    // An up has made sure of rsync wherever cp would not do.
    if (which.sync("rsync", { nothrow: true })) return await runProgram("rsync", [...options, "--", from, to]);
    if (fs.statSync(from).isDirectory()) fs.mkdirSync(to, { recursive: true });
    if (fs.existsSync(to) && fs.realpathSync(from) === fs.realpathSync(to)) return done;
    return await runProgram("cp", ["-fpPR", from.replace(/\/$/, "/."), to]);
  } catch (error) {
    return { ...done, status: 1, stderr: messageOf(error) };
  }
}

async function copyHere({ from, files, into }: Download): Promise<DownloadResult> {
  const made = new Set<string>();
  let error: string | undefined;
  for (const [index, file] of files.entries()) {
    const staged = `${bytesOf(into)}/${file.path}`;
    const source = fileAt(`${from}/${file.path}`);
    const copy = fileAt(staged);
    const folder = path.dirname(staged);
    try {
      if (!made.has(folder)) fs.mkdirSync(fileAt(folder), { recursive: true });
      made.add(folder);
      const { mode, atime, mtime } = fs.lstatSync(source);
      if (file.size > COPIED_IN_ONE_GO) await fs.promises.copyFile(source, copy, fs.constants.COPYFILE_FICLONE);
      else fs.copyFileSync(source, copy);
      if ((mode & 0o600) !== 0o600) fs.chmodSync(copy, mode | 0o600);
      fs.utimesSync(copy, atime, mtime);
    } catch (failure) {
      if (CANNOT_STORE.test(messageOf(failure))) throw failure;
      error ??= messageOf(failure);
      fs.rmSync(copy, { force: true, recursive: true });
    }
    // Progress is told, and the lock kept, between turns.
    if (index % 500 === 499) await yieldTurn();
  }
  return { isBroken: false, error };
}
