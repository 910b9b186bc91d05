import { spawn } from "node:child_process";
import { once } from "node:events";
import * as fs from "node:fs";
import * as path from "node:path";
import { text } from "node:stream/consumers";
import { digest } from "../plan/names";
import { OPENING } from "./kit";
import { textOf } from "./paths";
import { killAtExit, runProgram, type Ending } from "./program";
import { assignments, SCRIPTS } from "./shell";
import { CANNOT_STORE, type Download, type DownloadResult, type Upload } from "./transport";

const SOME_WERE_NOT_SENT = [23, 24];

/** Copies to and from a host through a command that becomes a sealed bash there. */
export class Rsync {
  constructor(
    private readonly shell: readonly string[],
    private readonly env: NodeJS.ProcessEnv,
  ) {}

  async upload({ from, to, options, isMirror, onPercent }: Upload): Promise<Ending> {
    const progress = onPercent && (await tellsPercent()) ? ["--info=progress2", "--no-inc-recursive"] : [];
    const args = [...options, ...progress, ...(isMirror ? ["--delete"] : []), "--", isMirror ? `${from}/` : from];
    return this.run(isMirror ? `${to}/` : to, [...args, "host:."], onPercent);
  }

  /** What a broken copy has left in `into` is built upon. */
  async download({ from, files, into }: Download): Promise<DownloadResult> {
    const list = `${into}.${digest(files[0]?.path)}.list`;
    fs.writeFileSync(list, files.map((file) => `./${file.path}\0`).join(""), "latin1");
    const options = ["--from0", "--inplace", "--ignore-times", "-pt", "--chmod=u+rwX", "--force"];
    const args = [`--files-from=${list}`, ...options, "--", "host:.", `${into}/`];
    // A newer rsync would check each name against all the others.
    const { status, stderr } = await this.run(`${textOf(from)}/`, args, undefined, { RSYNC_OLD_ARGS: "1" });
    if (status === 0) return { isBroken: false };
    const lines = stderr.split("\n").filter((line) => !line.startsWith("rsync error: "));
    const isBroken = !SOME_WERE_NOT_SENT.includes(status) || CANNOT_STORE.test(stderr);
    return { isBroken, error: lines.slice(0, 3).join(" / ") || `rsync ended with status ${status}` };
  }

  /** Among the arguments, `host:.` stands for `farPath`. */
  private async run(
    farPath: string,
    args: readonly string[],
    onPercent?: Upload["onPercent"],
    more: NodeJS.ProcessEnv = {},
  ): Promise<Ending> {
    const route = assignments({
      muster_ssh: this.shell,
      muster_opening: OPENING,
      muster_far_path: farPath,
      muster_node: process.execPath,
    });
    const rsync = spawn("rsync", ["--blocking-io", "--rsh", "bash --norc -p rsync-shell.sh", ...args], {
      cwd: path.join(SCRIPTS, "controller"),
      env: { ...this.env, ...more, muster_route: route },
      stdio: ["ignore", "pipe", "pipe"],
    });
    killAtExit(rsync).stdout.on("data", (chunk: Buffer) => {
      const percent = [...chunk.toString().matchAll(/ (\d+)% /g)].at(-1)?.[1];
      if (percent) onPercent?.(percent);
    });
    const [[status], stderr] = await Promise.all([
      once(rsync, "close") as Promise<[number | null]>,
      text(rsync.stderr),
    ]);
    return { status: status ?? 1, stdout: "", stderr: stderr.trim() };
  }
}

let rsyncTellsPercent: Promise<boolean> | undefined;

/** That takes rsync 3.1. */
function tellsPercent(): Promise<boolean> {
  return (rsyncTellsPercent ??= runProgram("rsync", ["--info=progress2", "--version"]).then(
    ({ status }) => status === 0,
  ));
}
