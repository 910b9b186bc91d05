import { spawn } from "node:child_process";
import { once } from "node:events";
import * as fs from "node:fs";
import { tmpdir } from "node:os";
import * as path from "node:path";
import { runProgramSync, succeeded } from "../../host/program";

// The engine opens its log for reading too, so it would wait for ever on a full pipe whose reader has been killed.
// The relay outlives us and empties the pipe. It first removes the way there, for an engine that has not yet opened it.
const RELAY = 'cat; rm -f "$0"; exec cat >/dev/null';

/** Gives `write` a path that keeps nothing on a disk, and `take` each whole line that is written there meanwhile. */
export async function throughPipe<T>(write: (file: string) => Promise<T>, take: (line: string) => void): Promise<T> {
  const folder = fs.mkdtempSync(path.join(tmpdir(), "muster-events-"));
  const pipe = path.join(folder, "log");
  const way = path.join(folder, "way");
  try {
    succeeded(runProgramSync("mkfifo", [pipe]));
    fs.symlinkSync(".", way);
    // While this is open the pipe has no end, however late the engine comes.
    const writer = fs.openSync(pipe, "r+");
    const reader = fs.openSync(pipe, "r");
    const relay = spawn("sh", ["-c", RELAY, way], { detached: true, stdio: [reader, "pipe", "ignore"] });
    fs.closeSync(reader);
    const ended = once(relay, "close");
    let rest = "";
    relay.stdout?.setEncoding("utf8").on("data", (chunk: string) => {
      const lines = chunk.split("\n");
      lines[0] = rest + (lines[0] ?? "");
      rest = lines.pop() ?? "";
      lines.forEach((line) => take(line));
    });
    try {
      return await write(path.join(way, "log"));
    } finally {
      fs.closeSync(writer);
      await ended;
    }
  } finally {
    fs.rmSync(folder, { recursive: true, force: true });
  }
}
