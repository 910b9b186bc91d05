// `joined-shell WORK NAME` is to a joiner what `ssh NAME bash` is to a listed host.
import { CHANNEL, receiveFrames, sendFrames } from "./frames";
import { operatorClient } from "./listener-client";

const UNREACHABLE = 255;

async function main([work = "", name = ""]: string[]): Promise<number | undefined> {
  const connection = await operatorClient(work).openShell({ name });
  sendFrames(process.stdin, CHANNEL.stdin, connection).catch(() => connection.destroy());
  return receiveFrames(connection, { [CHANNEL.stdout]: process.stdout, [CHANNEL.stderr]: process.stderr });
}

process.stdout.on("error", () => process.exit(UNREACHABLE));
void main(process.argv.slice(2))
  .catch(() => undefined)
  .then((status) => process.exit(status ?? UNREACHABLE));
