import { randomBytes } from "node:crypto";
import { once } from "node:events";
import type { IncomingMessage, ServerResponse } from "node:http";
import * as https from "node:https";
import type { Socket } from "node:net";
import * as path from "node:path";
import writeFileAtomic from "write-file-atomic";
import { messageOf, UserError } from "../config/user-error";
import { IDLE_SECONDS, operatorFile, PSK_ONLY, readJson, Refused } from "../host/listener-client";
import { workFolder } from "../host/site";
import { helloSchema, type Answer } from "../sources/joiners/protocol";
import type { WindowRules, WindowSeat } from "../sources/joiners/window";
import type { ListenJob } from "../store/jobs";
import { Joiners } from "./joiners";

/** Each is given its request's body. */
type Handlers = Record<string, (body: never, socket: Socket) => unknown>;

const MOST_CONNECTIONS = 2000;

/** Keeps the join window, and puts this machine's calls through to the joiners, until the stack stops it. */
export async function serve(job: ListenJob): Promise<void> {
  const { stack, port, bind } = job;
  const keys = new Map([
    ["joiner", job.token],
    ["operator", randomBytes(16).toString("hex")],
  ]);
  const identities = new WeakMap<Socket, string>();
  const joiners = new Joiners(job);
  const forJoiners: Handlers = { "/dial": (body, socket) => joiners.hear(helloSchema.parse(body), socket) };
  const forOperator: Handlers = {
    "/ping": () => true,
    "/open": ({ rules, listed }: { rules: WindowRules; listed: WindowSeat[] }) => joiners.open(rules, listed),
    "/window": ({ isAwaitingBuild }: { isAwaitingBuild: boolean }) => {
      joiners.lobby.isAwaitingBuild = isAwaitingBuild;
      return { ...joiners.lobby.state, waiting: joiners.waiting };
    },
    "/seat": ({ session, seat }: { session: string; seat: WindowSeat }) => {
      if (joiners.waiting.some((hello) => hello.session === session)) joiners.lobby.expect(session, seat);
    },
    "/tell": ({ session, news }: { session: string; news: Partial<Answer> }) => joiners.inSession(session)?.tell(news),
    "/start": () => {
      const refusal = joiners.lobby.apply({ kind: "start" });
      if (refusal) throw new Refused(409, refusal);
    },
    "/names": () => joiners.names(),
  };

  const pskCallback = (socket: Socket, identity: string): Buffer | null => {
    // Only the first handshake counts, as its key has been proved by the time of any request.
    if (!identities.has(socket)) identities.set(socket, identity);
    const key = keys.get(identity);
    return key ? Buffer.from(key, "hex") : null;
  };
  // A resumed session would skip the callback.
  const options = {
    ...PSK_ONLY,
    pskCallback,
    sessionTimeout: 1,
    handshakeTimeout: 5000,
    requestTimeout: IDLE_SECONDS * 1000,
    headersTimeout: 10_000,
  };
  const server = https.createServer(options, (request, response) => {
    void answer(identities.get(request.socket) === "operator" ? forOperator : forJoiners, request, response);
  });
  server.on("upgrade", (request: IncomingMessage, socket: Socket) => {
    const query = new URLSearchParams(request.url?.split("?")[1]);
    socket
      .setTimeout(0)
      .setNoDelay()
      .on("error", () => undefined);
    if (identities.get(socket) === "operator") return void joiners.askForShell(query.get("name") ?? "", socket);
    const caller = joiners.inSession(query.get("session") ?? "");
    if (caller) caller.takeShell(query.get("id") ?? "", socket);
    else socket.destroy();
  });
  Object.assign(server, {
    maxConnections: MOST_CONNECTIONS,
    timeout: IDLE_SECONDS * 1000,
    keepAliveTimeout: IDLE_SECONDS * 1000,
  });
  await once(server.listen(port, bind), "listening").catch((error: unknown) => {
    if ((error as NodeJS.ErrnoException).code !== "EADDRINUSE") throw error;
    throw new UserError(`Port ${port} is in use on this machine. Give this stack its own controller.port.`);
  });
  const secret = { mode: 0o600, fsync: false };
  writeFileAtomic.sync(path.join(workFolder(stack), "token"), `${job.token}\n`, secret);
  writeFileAtomic.sync(operatorFile(workFolder(stack)), JSON.stringify({ port, key: keys.get("operator") }), secret);
}

async function answer(handlers: Handlers, request: IncomingMessage, response: ServerResponse): Promise<void> {
  try {
    const handler = handlers[request.url ?? ""];
    if (!handler) throw new Refused(404, "The controller has another release of muster. Install the same one here.");
    response.end(JSON.stringify((await handler((await readJson(request)) as never, request.socket)) ?? null));
  } catch (error) {
    response.writeHead(error instanceof Refused ? error.status : 400, { connection: "close" });
    response.end(JSON.stringify(messageOf(error).slice(0, 1000)));
  }
}
