import type { ChildProcessWithoutNullStreams } from "node:child_process";
import { Duplex } from "node:stream";
import pLimit from "p-limit";
import { once, setMaxListeners } from "node:events";
import { connect, createServer, type AddressInfo, type Socket } from "node:net";
import { pipeline } from "node:stream/promises";
import { setTimeout as sleep } from "node:timers/promises";
import { InputError } from "../config/problems";
import { UserError } from "../config/user-error";
import { startAt, type ExecSettings } from "../host/exec";
import { isHere, type Site } from "../host/site";
import { Ssh } from "../host/ssh";
import type { StackOptions } from "./stack/target";

// A host's ports on this machine's loopback.

/** The port, or with 0 the one that was chosen. Undefined if it cannot be had. */
async function ifFree(port: number): Promise<number | undefined> {
  const server = createServer();
  try {
    await once(server.listen(port, "127.0.0.1"), "listening");
    return (server.address() as AddressInfo).port;
  } catch {
    return undefined;
  } finally {
    server.close();
  }
}

/** The one that is `wanted`, or else the `usual` one or any. */
export async function freePort(wanted: number | undefined, usual: number): Promise<number> {
  const port = wanted === undefined ? ((await ifFree(usual)) ?? (await ifFree(0))) : await ifFree(wanted);
  if (!port) throw new InputError(`Port ${String(wanted)} cannot be used here. Choose another, or leave --port out.`);
  return port;
}

function accepts(port: number): Promise<boolean> {
  const socket = connect(port, "127.0.0.1");
  return once(socket, "connect")
    .then(Boolean, () => false)
    .finally(() => socket.destroy());
}

export interface Forward {
  readonly site: Site;
  readonly local: number;
  /** HOST:PORT, as the site would dial it. */
  readonly address: string;
  /** For a port of a Slurm job's node, which takes no ssh. Each connection goes through a step with these settings. */
  readonly inJob?: ExecSettings;
  /** Finishes with " is at". */
  readonly what: string;
}

/** Until it is interrupted. @throws UserError once a connection has ended, and ends the others. */
export async function holdForwards(forwards: readonly Forward[]): Promise<void> {
  const isRelayed = ({ site, inJob }: Forward): boolean => isHere(site) || inJob !== undefined;
  const relays = forwards.filter(isRelayed).map(relay);
  const held = forwards
    .filter((each) => !isRelayed(each))
    .map((each) => ({ ...each, child: new Ssh(each.site).forward(each.local, each.address, "inherit") }));
  const endAll = (): void => {
    for (const { child } of held) child.kill();
    for (const end of relays) end();
  };
  for (const signal of ["SIGINT", "SIGTERM"]) process.on(signal, endAll);
  await Promise.all(
    held.map(async ({ child, local, site, what }) => {
      const closed = once(child, "close");
      const isOpen = (): boolean => child.exitCode === null && child.signalCode === null && !child.killed;
      while (isOpen() && !(await accepts(local))) await sleep(100);
      if (isOpen()) console.log(`${what} is at http://127.0.0.1:${local} until you press Ctrl-C.`);
      await closed;
      if (!child.killed) throw new UserError(`The connection to ${site.name} has ended.`);
    }),
  ).catch((error: unknown) => {
    endAll();
    throw error;
  });
}

/** For a port of this machine itself, to which ssh may not log in, or of a job's node. The result ends it. */
function relay({ site, local, address, inJob, what }: Forward): () => void {
  const { hostname, port } = new URL(`tcp://${address}`);
  const ended = new AbortController();
  const { signal } = ended;
  setMaxListeners(0, signal);
  createServer((socket) => {
    const carrying = inJob
      ? inTurn(
          throughStep,
          site,
          inJob,
          socket.on("error", () => undefined),
          signal,
        )
      : pipeline(socket, connect({ host: hostname, port: Number(port) }), socket, { signal });
    carrying.catch(() => socket.destroy());
  }).listen({ port: local, host: "127.0.0.1", signal }, () =>
    console.log(`${what} is at http://127.0.0.1:${local} until you press Ctrl-C.`),
  );
  return () => ended.abort();
}

// sshd allows ten sessions on one connection.
const inTurn = pLimit(7);

async function throughStep(site: Site, settings: ExecSettings, socket: Socket, signal: AbortSignal): Promise<void> {
  const step = await startAt(site, settings, [], ["pipe", "pipe", "inherit"]);
  // A browser keeps idle connections, and opens them again when it needs them.
  socket.setTimeout(3000).on("timeout", () => (inTurn.pendingCount > 0 ? socket.destroy() : socket.setTimeout(3000)));
  const { stdin, stdout } = step as ChildProcessWithoutNullStreams;
  await pipeline(socket, Duplex.from({ writable: stdin, readable: stdout }), socket, { signal }).finally(() =>
    stdin.destroy(),
  );
}

export interface ForwardOptions extends StackOptions {
  /** The ports here, in the order of those that are forwarded. */
  readonly port?: readonly number[];
}

/** Reads each `[WHERE:]PORT`, and finds it a port of this machine: the same one, if that is free. */
export async function portsFor(
  typed: readonly string[],
  { port: wanted = [] }: ForwardOptions,
): Promise<{ on?: string; port: number; local: number }[]> {
  if (typed.length === 0) throw new InputError("Give a port, as in: muster forward 6006");
  if (wanted.length > typed.length || new Set(wanted).size < wanted.length)
    throw new InputError("Give --port at most once for each forwarded port, with a different number each time.");
  const ports: Awaited<ReturnType<typeof portsFor>> = [];
  for (const [index, word] of typed.entries()) {
    const [, on, digits] = /^(?:(.+):)?(\d+)$/.exec(word) ?? [];
    const port = Number(digits);
    if (!(port >= 1 && port <= 65_535))
      throw new InputError(
        `${JSON.stringify(word)} is not [WHERE:]PORT. Write it as 6006, gpu2:6006 or trainer:1:6006.`,
      );
    const isTaken = [...wanted, ...ports.map(({ local }) => local)].includes(port);
    ports.push({ on, port, local: await freePort(wanted[index], isTaken ? 0 : port) });
  }
  return ports;
}
