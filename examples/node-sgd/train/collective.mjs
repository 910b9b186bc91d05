// An all-reduce over TCP, set up from torchrun's variables. Rank 0 adds the vectors and sends the sum back.
import { on, once } from "node:events";
import { connect, createServer } from "node:net";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";

/** @typedef {{ send(vector: number[]): void, receive(): Promise<number[]>, close(): void }} Peer */
/** @typedef {{ sum(vector: number[]): Promise<number[]>, close(): void }} Group */

export const rank = Number(process.env.RANK ?? 0);
export const worldSize = Number(process.env.WORLD_SIZE ?? 1);
const address = { host: process.env.MASTER_ADDR ?? "127.0.0.1", port: Number(process.env.MASTER_PORT ?? 0) };

/** @type {(socket: import("node:net").Socket) => Peer} */
function peerOn(socket) {
  const lines = createInterface(socket.setNoDelay())[Symbol.asyncIterator]();
  return {
    send: (vector) => socket.write(`${JSON.stringify(vector)}\n`),
    receive: async () => {
      const line = await lines.next();
      if (line.done) throw new Error("another rank has gone");
      return JSON.parse(line.value);
    },
    close: () => socket.end(),
  };
}

/** @returns {Promise<Group>} */
async function lead() {
  /** @type {Peer[]} */
  const peers = [];
  const server = createServer().listen(address);
  const arrivals = on(server, "connection");
  while (peers.length < worldSize - 1) peers.push(peerOn((await arrivals.next()).value[0]));
  server.close();
  return {
    async sum(own) {
      const parts = await Promise.all(peers.map((peer) => peer.receive()));
      const total = own.map((value, i) => parts.reduce((sum, part) => sum + (part[i] ?? 0), value));
      for (const peer of peers) peer.send(total);
      return total;
    },
    close: () => peers.forEach((peer) => peer.close()),
  };
}

/** @returns {Promise<Group>} */
async function follow() {
  const deadline = Date.now() + 60_000;
  for (;;) {
    const socket = connect(address);
    try {
      await once(socket, "connect");
    } catch (error) {
      if (Date.now() > deadline) throw error;
      await sleep(100);
      continue;
    }
    const leader = peerOn(socket);
    return {
      sum(own) {
        leader.send(own);
        return leader.receive();
      },
      close: leader.close,
    };
  }
}

/** @type {() => Promise<Group>} */
export const joinGroup = rank === 0 ? lead : follow;
