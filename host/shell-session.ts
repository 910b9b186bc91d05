import type { ChildProcessWithoutNullStreams } from "node:child_process";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { Socket } from "node:net";
import type { Readable } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";
import { monotonic } from "./clock";
import { OPENING } from "./kit";
import { killAtExit, type Ending } from "./program";

/** As in reach.sh. */
export const STATUS = { lacksKit: 96, neverBegan: 97, outOfTime: 124, unreachable: 255 } as const;

/** Takes output as it comes. No more is read until its promise has settled. */
export type Reader = (bytes: Buffer) => unknown;

const STATUS_WIDTH = 3;
/** Of what is held in memory, in bytes. Whatever may be longer is read as it comes. */
const LONGEST_REPLY = 64 << 20;

/** Cuts a stream at each mark, which a status follows. */
class MarkedStream {
  private rest: Buffer = Buffer.alloc(0);
  private readonly chunks: AsyncIterator<Buffer, undefined>;

  constructor(
    stream: Readable,
    private readonly mark: string,
  ) {
    this.chunks = (stream as AsyncIterable<Buffer, undefined>)[Symbol.asyncIterator]();
  }

  /** The result is the status, or undefined if the stream has ended first. */
  async untilMark(read: Reader): Promise<number | undefined> {
    for (;;) {
      const { rest, mark } = this;
      const at = rest.indexOf(mark);
      const end = at + mark.length + STATUS_WIDTH;
      const doubtful = at >= 0 ? at : rest.indexOf(0, -mark.length);
      const sure = doubtful < 0 ? rest.length : doubtful;
      const isWhole = at >= 0 && end <= rest.length;
      this.rest = rest.subarray(isWhole ? end : sure);
      if (sure > 0) await read(rest.subarray(0, sure));
      if (isWhole) return Number(rest.toString("latin1", end - STATUS_WIDTH, end));
      const { value } = await this.chunks.next().catch(() => ({ value: undefined }));
      if (!value) return undefined;
      this.rest = Buffer.concat([this.rest, value]);
    }
  }
}

export interface Command {
  /** Bash, which runs in the session's own shell. */
  readonly line: string;
  /** For the line to read from its input. */
  readonly data?: string;
  readonly seconds: number;
  /** In place of the result's `stdout`. */
  readonly read?: Reader;
}

/** One bash on a host, which runs a command at a time and stays for the next. */
export class ShellSession {
  hasKit = false;
  isOpen = true;
  /** Whether the shell came to the last command. If not, that can safely be sent again. */
  hasBegun = false;
  /** When it last ended a command, on `monotonic`. */
  answeredAt = 0;
  readonly openedAt = monotonic();
  private isLate = false;
  /** False once the login is found to have sent it elsewhere. */
  private hasStderr = true;
  private readonly word = randomBytes(8).toString("hex");
  private readonly stdout: MarkedStream;
  private readonly stderr: MarkedStream;
  private readonly exitStatus: Promise<number>;

  constructor(private readonly child: ChildProcessWithoutNullStreams) {
    this.stdout = new MarkedStream(child.stdout, `\0${this.word}`);
    this.stderr = new MarkedStream(child.stderr, `\0!${this.word}`);
    this.exitStatus = (once(killAtExit(child), "exit") as Promise<[number | null]>)
      .then(([status]) => status ?? STATUS.unreachable)
      .catch(() => STATUS.unreachable)
      .finally(() => {
        this.isOpen = false;
        // A shared connection, or something that the shell has started, may hold its output open.
        setTimeout(() => this.close(), 500).unref();
      });
    child.stdin.on("error", () => undefined).write(`${OPENING}\n`);
  }

  async run({ line, data = "", seconds, read }: Command): Promise<Ending> {
    const stdout: Buffer[] = [];
    const stderr: Buffer[] = [];
    let length = 0;
    const keepIn =
      (chunks: Buffer[]) =>
      (bytes: Buffer): unknown =>
        (length += bytes.length) > LONGEST_REPLY ? this.close() : chunks.push(bytes);
    const giveUp = (): void => {
      this.isLate = true;
      this.close();
    };
    // If this process has been busy, the answer may be waiting to be read.
    let deadline = setTimeout(() => (deadline = setTimeout(giveUp, 500).unref()), seconds * 1000).unref();
    const onStderr = this.hasStderr ? `${this.printMark("!")} >&2; ` : "";
    const marks = `muster_status=$?; ${onStderr}${this.printMark("")}`;
    this.hasBegun = false;
    this.child.stdin.write(`${marks}; ${line.replaceAll("\0", "")}; ${marks}\n${data}`);

    const readOutput = async (): Promise<number | undefined> => {
      // What comes first is the login's, or is left over.
      this.hasBegun = (await this.stdout.untilMark(() => undefined)) !== undefined;
      return this.stdout.untilMark(read ?? keepIn(stdout));
    };
    const readErrors = async (): Promise<void> => {
      const keep = keepIn(stderr);
      if ((await this.stderr.untilMark(keep)) === undefined) return;
      stderr.length = 0;
      await this.stderr.untilMark(keep);
    };
    const errors = this.hasStderr ? readErrors() : undefined;
    const marked = await readOutput();
    await (this.answeredAt === 0 ? this.expectStderr(errors) : errors);
    clearTimeout(deadline);
    this.answeredAt = monotonic();
    return {
      status: marked ?? (await this.whyEnded()),
      stdout: Buffer.concat(stdout).toString(),
      stderr: Buffer.concat(stderr).toString().trim(),
    };
  }

  private async expectStderr(errors: Promise<void> | undefined): Promise<void> {
    const timer = new AbortController();
    const silence = sleep(3000, undefined, timer).then(() => sleep(100, "silent", timer));
    this.hasStderr = (await Promise.race([errors, silence.catch(() => undefined)])) !== "silent";
    timer.abort();
    if (!this.hasStderr) void errors?.then(() => this.stderr.untilMark(() => undefined));
  }

  private printMark(prefix: string): string {
    return `printf '\\000%s%0${STATUS_WIDTH}d' '${prefix}${this.word}' $muster_status`;
  }

  private async whyEnded(): Promise<number> {
    const status = await this.exitStatus;
    if (this.isLate) return STATUS.outOfTime;
    if (status === STATUS.unreachable) return status;
    return this.hasBegun ? status || 1 : STATUS.neverBegan;
  }

  /** An idle session does not keep this process from ending. */
  setIdle(isIdle: boolean): void {
    const { stdin, stdout, stderr } = this.child;
    const pipes = [stdin, stdout, stderr].filter((pipe) => pipe instanceof Socket);
    for (const handle of [this.child, ...pipes])
      if (isIdle) handle.unref();
      else handle.ref();
  }

  close(): void {
    this.isOpen = false;
    this.child.kill("SIGKILL");
    for (const stream of [this.child.stdin, this.child.stdout, this.child.stderr]) stream.destroy();
  }
}

export function isSilence({ status }: Ending): boolean {
  return status === STATUS.unreachable || status === STATUS.outOfTime;
}
