import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync } from "node:fs";
import { PassThrough, type Readable } from "node:stream";
import { text } from "node:stream/consumers";
import { finished } from "node:stream/promises";

/** A folder's contents, or `only` those, as a tar stream. It ends in an error unless all of them were read. */
export function pack(folder: string, only?: readonly string[]): Readable {
  // A Mac would add a file of attributes beside each.
  const tar = spawn("tar", ["-cf", "-", ...(only ? ["--no-recursion", "--null", "-T", "-"] : ["."])], {
    cwd: folder,
    env: { ...process.env, COPYFILE_DISABLE: "1" },
    stdio: ["pipe", "pipe", "ignore"],
  });
  tar.stdin.on("error", () => undefined).end(only?.map((name) => `./${name}\0`).join(""));
  const stream = tar.stdout.pipe(new PassThrough(), { end: false }).on("close", () => tar.kill());
  // Its reader may come after the error, and finds it then.
  stream.on("error", () => undefined);
  tar.on("error", (error) => stream.destroy(error));
  tar.on("close", (status) =>
    status === 0 ? stream.end() : stream.destroy(new Error(`${folder} changed while it was read`)),
  );
  return stream;
}

/** tar itself refuses a member that would land outside the folder. */
export async function unpack(stream: Readable, folder: string): Promise<void> {
  mkdirSync(folder, { recursive: true });
  const tar = spawn("tar", ["-xf", "-", "--no-same-owner"], { cwd: folder, stdio: ["pipe", "ignore", "pipe"] });
  // tar leaves at the archive's end mark, which may come before the stream ends and says whether all went well.
  stream.pipe(tar.stdin);
  tar.stdin.on("error", () => undefined).on("close", () => stream.unpipe(tar.stdin).resume());
  const [[status], said, sent] = await Promise.all([
    once(tar, "close") as Promise<[number | null]>,
    text(tar.stderr),
    finished(stream).catch((error: unknown) => {
      tar.stdin.destroy();
      return error;
    }),
  ]);
  if (status !== 0 || sent) throw new Error(said.trim() || String(sent));
}
