import { Transform, type TransformCallback } from "node:stream";
import { mask } from "../../config/variables";

// A line that is longer than this is passed on in pieces, so that it costs no memory.
const LONGEST_HELD = 1 << 16;

/**
 * Puts the prefix before each line, and before each state of a progress bar, which ends in a carriage return. It passes
 * on only whole ones, so that several can share one output.
 */
function prefixing(prefix: string, secrets: readonly string[]): Transform {
  // As latin1, every byte passes unchanged wherever a chunk is cut.
  const asBytes = (text: string): string => Buffer.from(text).toString("latin1");
  const lead = asBytes(prefix);
  const hidden = secrets.map(asBytes);
  let held = "";
  let atLineStart = true;
  const release = (length: number): Buffer | undefined => {
    if (length === 0) return undefined;
    const part = mask(held.slice(0, length), hidden).replace(/\n(?!$)|\r(?![\r\n]|$)/g, (end) => end + lead);
    const text = (atLineStart ? lead : "") + part;
    held = held.slice(length);
    atLineStart = text.endsWith("\n");
    return Buffer.from(text, "latin1");
  };
  // A carriage return stays behind, since a newline may be about to follow it.
  const whole = (): number =>
    prefix || hidden.length > 0 ? Math.max(held.lastIndexOf("\n") + 1, held.lastIndexOf("\r")) : held.length;
  return new Transform({
    transform(chunk: Buffer, _encoding: string, done: TransformCallback): void {
      held += chunk.toString("latin1");
      done(null, release(whole() || (held.length > LONGEST_HELD ? held.length : 0)));
    },
    flush(done: TransformCallback): void {
      if (held || !atLineStart) held += "\n";
      done(null, release(held.length));
    },
  });
}

/** A stream whose lines come out on `output` with the prefix. */
export function printer(
  prefix: string,
  output: NodeJS.WriteStream = process.stdout,
  secrets: readonly string[] = [],
): Transform {
  const stream = prefixing(prefix, secrets);
  // Unlike a pipe, this goes on once nobody reads the output, and so holds up no process that outlasts its reader.
  stream.on("data", (chunk: Buffer) => {
    stream.pause();
    output.write(chunk, () => stream.resume());
  });
  return stream;
}
