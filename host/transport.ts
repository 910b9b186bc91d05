import type { ChildProcess, StdioOptions } from "node:child_process";
import type { Ending } from "./program";
import { ShellSession } from "./shell-session";

/** Something on this machine that a host is to have. */
export interface Upload {
  readonly from: string;
  /** On the host. One that is not absolute starts at the home folder. */
  readonly to: string;
  /** As rsync takes them. */
  readonly options: readonly string[];
  /** A folder that the host only reads, and that is to be just like this one. */
  readonly isMirror?: boolean;
  readonly onPercent?: (percent: string) => void;
}

/** Files that are brought into a folder of their own, so that the results never hold a part of one. */
export interface Download {
  /** The host's folder, and the paths in it, as strings of bytes. */
  readonly from: string;
  readonly files: readonly { readonly path: string; readonly size: number }[];
  readonly into: string;
}

export interface DownloadResult {
  /** It was cut short, so any file in `into` may be a part. Otherwise a file is whole or absent. */
  readonly isBroken: boolean;
  readonly error?: string;
}

/** The way to one host. */
export interface Transport {
  /** A sealed bash there, or why there is none. One that `isEarly` is tried once, and keeps nobody waiting. */
  openShell(isEarly?: boolean): Promise<ShellSession | Ending>;
  upload(job: Upload): Promise<Ending>;
  download(job: Download): Promise<DownloadResult>;
  /** The next shell gets a new login. With `force`, those that are open end too. */
  disconnect(force: boolean): Promise<void>;
}

export interface Terminal {
  /** Runs a script that lies on the host, with the user's terminal if `stdio` gives it that. */
  attach(script: string, hasTerminal: boolean, stdio: StdioOptions): ChildProcess;
}

/** For a fault of this machine's disk, which no host is to blame for. */
export const CANNOT_STORE = /ENOSPC|EDQUOT|EROFS|No space left on device|Disk quota exceeded|Read-only file system/;

/** This process's variables, less those that the pattern names. */
export function environmentWithout(names: RegExp): NodeJS.ProcessEnv {
  return Object.fromEntries(Object.entries(process.env).filter(([name]) => !names.test(name)));
}
