import type { Readable, Writable } from "node:stream";

// A shell's streams on one connection. A frame is a channel, a length and that many bytes. An empty one ends its channel.

export const CHANNEL = { stdin: 0, stdout: 1, stderr: 2, exit: 3 } as const;

const HEADER = 5;
const LONGEST = 1 << 20;

export function frameOf(channel: number, bytes: Buffer): Buffer {
  const header = Buffer.of(channel, 0, 0, 0, 0);
  header.writeUInt32BE(bytes.length, 1);
  return Buffer.concat([header, bytes]);
}

/** Settles once the bytes have been passed on, or cannot be. */
function written(to: Writable, bytes: Buffer): Promise<unknown> {
  return new Promise((done) => to.write(bytes, done));
}

export async function sendFrames(from: Readable, channel: number, connection: Writable): Promise<void> {
  for await (const chunk of from as AsyncIterable<Buffer>)
    for (let at = 0; at < chunk.length; at += LONGEST)
      await written(connection, frameOf(channel, chunk.subarray(at, at + LONGEST)));
  await written(connection, frameOf(channel, Buffer.alloc(0)));
}

/** Until the connection ends. The result is the exit status, if one has come. */
export async function receiveFrames(
  connection: Readable,
  streams: Partial<Record<number, Writable>>,
): Promise<number | undefined> {
  let rest: Buffer = Buffer.alloc(0);
  for await (const chunk of connection as AsyncIterable<Buffer>) {
    rest = Buffer.concat([rest, chunk]);
    while (rest.length >= HEADER) {
      const channel = rest.readUInt8(0);
      const end = HEADER + rest.readUInt32BE(1);
      if (end > HEADER + LONGEST) return undefined;
      if (end > rest.length) break;
      const bytes = rest.subarray(HEADER, end);
      const stream = streams[channel];
      rest = rest.subarray(end);
      if (channel === CHANNEL.exit) return bytes[0];
      if (stream && bytes.length > 0) await written(stream, bytes);
      else if (channel === CHANNEL.stdin) stream?.end();
    }
  }
  return undefined;
}
