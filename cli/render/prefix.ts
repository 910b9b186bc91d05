import { Transform, type TransformCallback } from "node:stream";

// A line that is longer than this is passed on in pieces, so that it costs no memory.
const LONGEST_HELD = 1 << 16;

/**
 * Puts the prefix before each line, and before each state of a progress bar, which ends in a carriage return. It passes
 * on only whole ones, so that several can share one output.
 */
function prefixing(prefix: string): Transform {
  // As latin1, every byte passes unchanged wherever a chunk is cut.
  const lead = Buffer.from(prefix).toString("latin1");
  let [held, atLineStart] = ["", true];
  const release = (length: number): Buffer | undefined => {
    if (length === 0) return undefined;
    const part = held.slice(0, length).replace(/\n(?!$)|\r(?![\r\n]|$)/g, (end) => end + lead);
    const text = (atLineStart ? lead : "") + part;
    [held, atLineStart] = [held.slice(length), text.endsWith("\n")];
    return Buffer.from(text, "latin1");
  };
  // A carriage return stays behind, since a newline may be about to follow it.
  const whole = (): number => (prefix ? Math.max(held.lastIndexOf("\n") + 1, held.lastIndexOf("\r")) : held.length);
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
export function printer(prefix: string, output: NodeJS.WriteStream = process.stdout): Transform {
  const stream = prefixing(prefix);
  output.setMaxListeners(0);
  stream.pipe(output);
  return stream;
}
