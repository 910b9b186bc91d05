import * as fs from "node:fs";
import * as path from "node:path";
import { fileAt, statsAt } from "../../host/paths";

// How a file that has arrived takes its place among the user's. Paths are strings of bytes.

const CHUNK = 1 << 20;
// Leaves room for a suffix within the 255 bytes that a name may have.
const LONGEST_STEM = 200;

/** Whole or not at all, also where the user has moved a folder to another disk and left a link. */
export async function moveTo(place: string, arrived: string): Promise<void> {
  try {
    fs.renameSync(fileAt(arrived), fileAt(place));
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code !== "EXDEV") throw error;
    const draft = fileAt(`${path.dirname(place)}/.incoming-${process.pid}-${fs.lstatSync(fileAt(arrived)).ino}`);
    try {
      await copy(fileAt(arrived), draft);
      fs.renameSync(draft, fileAt(place));
      fs.rmSync(fileAt(arrived));
    } finally {
      fs.rmSync(draft, { force: true });
    }
  }
}

async function copy(from: fs.PathLike, to: fs.PathLike): Promise<void> {
  const stats = fs.lstatSync(from);
  if (stats.isSymbolicLink()) fs.symlinkSync(fs.readlinkSync(from, "buffer"), to);
  else await fs.promises.copyFile(from, to);
  fs.lutimesSync(to, stats.atime, stats.mtime);
}

export function moveAside(file: string): void {
  const name = freeName(file, (count) => (count === 1 ? "earlier" : `earlier-${count}`));
  fs.renameSync(fileAt(file), fileAt(name));
}

/** The mark goes before the extension, so that the file still opens as what it is. */
export function freeName(
  file: string,
  markOf: (count: number) => string,
  isReserved: (name: string) => boolean = () => false,
): string {
  const { dir, name, ext } = path.parse(file);
  for (let count = 1; ; count++) {
    const candidate = `${dir}/${name.slice(0, LONGEST_STEM)}.${markOf(count)}${ext.slice(0, 30)}`;
    if (!statsAt(candidate) && !isReserved(candidate)) return candidate;
  }
}

/** All that `start` holds is at the start of `file` too. */
export async function beginsWith(file: string, start: string): Promise<boolean> {
  const whole = fs.lstatSync(fileAt(file));
  const part = fs.lstatSync(fileAt(start));
  if (whole.isSymbolicLink() && part.isSymbolicLink())
    return fs.readlinkSync(fileAt(file), "latin1") === fs.readlinkSync(fileAt(start), "latin1");
  if (!whole.isFile() || !part.isFile() || part.size > whole.size) return false;
  const handle = await fs.promises.open(fileAt(file));
  try {
    const chunks = fs.createReadStream(fileAt(start), { highWaterMark: Math.min(CHUNK, part.size + 1) });
    for await (const chunk of chunks as AsyncIterable<Buffer>) {
      const { buffer, bytesRead } = await handle.read(Buffer.alloc(chunk.length));
      if (!chunk.equals(buffer.subarray(0, bytesRead))) return false;
    }
    return true;
  } finally {
    await handle.close();
  }
}
