// A file's name need not be text, so paths that come from hosts are held as strings of bytes.
import type { Hash } from "node:crypto";
import * as fs from "node:fs";

const NOT_ASCII = /[^\0-\x7f]/;

export function bytesOf(text: string): string {
  return NOT_ASCII.test(text) ? Buffer.from(text).toString("latin1") : text;
}

export function textOf(bytes: string): string {
  return NOT_ASCII.test(bytes) ? Buffer.from(bytes, "latin1").toString() : bytes;
}

/** A path of bytes, for Node's file functions. */
export function fileAt(bytes: string): string | Buffer {
  return NOT_ASCII.test(bytes) ? Buffer.from(bytes, "latin1") : bytes;
}

export function statsAt(file: string): fs.Stats | undefined {
  try {
    return fs.lstatSync(fileAt(file), { throwIfNoEntry: false });
  } catch {
    // A file stands where its folder was.
    return undefined;
  }
}

/** Undefined if a file that `read` needs is gone, or is now of another kind. Editors make and remove files at any time. */
export function unlessGone<T>(read: () => T): T | undefined {
  try {
    return read();
  } catch (error) {
    if (/^(ENOENT|ENOTDIR|EISDIR|ESTALE)$/.test((error as NodeJS.ErrnoException).code ?? "")) return undefined;
    throw error;
  }
}

const chunk = Buffer.allocUnsafe(1 << 20);

/** Reads the whole file into the hash. */
export function feed(hash: Hash, file: string): Hash {
  const descriptor = fs.openSync(file, "r");
  for (let length; (length = fs.readSync(descriptor, chunk)) > 0;) hash.update(chunk.subarray(0, length));
  fs.closeSync(descriptor);
  return hash;
}
