import * as fs from "node:fs";
import * as path from "node:path";
import { setImmediate as yieldTurn } from "node:timers/promises";
import { messageOf } from "../../config/user-error";
import { runStep } from "../../host/call";
import { isHere, type Site } from "../../host/site";
import { digest } from "../../plan/names";
import { bytesOf, fileAt, textOf } from "./tree";

// Brings files into a folder of their own, so that the results never hold a part of one.

export interface Transfer {
  readonly site: Site;
  /** The store's folder, and the paths in it, as strings of bytes. */
  readonly from: string;
  readonly files: readonly { readonly path: string; readonly size: number }[];
  readonly into: string;
}

export interface Outcome {
  /** It was cut short, so any file in `into` may be a part. Otherwise a file is whole or absent. */
  readonly isBroken: boolean;
  readonly error?: string;
}

/** For a fault of this machine's disk, which no host is to blame for. */
export const CANNOT_STORE = /ENOSPC|EDQUOT|EROFS|No space left on device|Disk quota exceeded|Read-only file system/;

const SOME_WERE_NOT_SENT = [23, 24];
const COPIED_IN_ONE_GO = 1 << 20;

export function transfer(job: Transfer): Promise<Outcome> {
  fs.mkdirSync(job.into, { recursive: true, mode: 0o700 });
  return isHere(job.site) ? copyHere(job) : fetch(job);
}

async function fetch({ site, from, files, into }: Transfer): Promise<Outcome> {
  const list = `${into}.${digest(files[0]?.path)}.list`;
  fs.writeFileSync(list, files.map((file) => `./${file.path}\0`).join(""), "latin1");
  const { status, stderr } = await runStep(site, 'fetch_files "$from" "$list" "$into"', {
    from: textOf(from),
    list,
    into,
  });
  if (status === 0) return { isBroken: false };
  const lines = stderr.split("\n").filter((line) => !line.startsWith("rsync error: "));
  const isBroken = !SOME_WERE_NOT_SENT.includes(status) || CANNOT_STORE.test(stderr);
  return { isBroken, error: lines.slice(0, 3).join(" / ") || `rsync ended with status ${status}` };
}

async function copyHere({ from, files, into }: Transfer): Promise<Outcome> {
  const made = new Set<string>();
  let error: string | undefined;
  for (const [index, file] of files.entries()) {
    const staged = `${bytesOf(into)}/${file.path}`;
    const [source, copy, folder] = [fileAt(`${from}/${file.path}`), fileAt(staged), path.dirname(staged)];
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
