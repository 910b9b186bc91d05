import { randomBytes } from "node:crypto";
import { once } from "node:events";
import type { IncomingMessage, ServerResponse } from "node:http";
import * as https from "node:https";
import type { Socket } from "node:net";
import * as path from "node:path";
import { Readable } from "node:stream";
import { pipeline } from "node:stream/promises";
import writeFileAtomic from "write-file-atomic";
import { messageOf, UserError } from "../config/user-error";
import { workFolder } from "../host/site";
import { recordMatched } from "../run/outputs/copy-plan";
import { takeUpload } from "../run/outputs/upload";
import { pack } from "../sources/joiners/archive";
import { differenceFor } from "../sources/joiners/difference";
import { Lobby } from "../sources/joiners/lobby";
import { runFolderOf, takeReport } from "../sources/joiners/mirror";
import { operatorFile } from "../sources/joiners/operator";
import {
  helloSchema,
  IDLE_SECONDS,
  PSK_ONLY,
  readJson,
  Refused,
  reportSchema,
  type Offer,
  type Receipt,
  type VerbRequest,
} from "../sources/joiners/protocol";
import type { WindowRules, WindowSeat } from "../sources/joiners/window";
import type { ListenJob } from "../store/jobs";
import { note } from "../store/results/notes";
import { runFolder } from "../store/results/results";
import { readManifest } from "../store/source/manifest-file";
import { publishedTree } from "../store/source/published";

type Handler = (request: IncomingMessage, query: URLSearchParams) => unknown;

const MOST_CONNECTIONS = 2000;

/** Serves the published tree, the window and the joiners' reports, until the stack stops it. */
export async function serve(job: ListenJob): Promise<void> {
  const { stack, port, bind } = job;
  const keys = new Map([
    ["joiner", job.token],
    ["operator", randomBytes(16).toString("hex")],
  ]);
  const operators = new WeakSet<Socket>();
  const sessions = new WeakMap<Socket, string>();
  let lobby: Lobby | undefined;
  const openLobby = (): Lobby => {
    if (!lobby) throw new Refused(409, "no window is open");
    return lobby;
  };

  const forJoiners: Record<string, Handler> = {
    "/run": (): Offer | null => {
      const manifest = readManifest(publishedTree(stack));
      return manifest ? { manifest, ...job.offer } : null;
    },
    "/gone": async (request) => differenceFor(job, await readJson(request))?.gone,
    "/tree": async (request) => {
      const asked = await readJson(request);
      const difference = differenceFor(job, asked);
      if (asked && !difference) throw new Refused(409, "another publish has begun");
      return pack(publishedTree(stack), difference?.sent);
    },
    "/hello": async (request) => {
      const hello = helloSchema.parse(await readJson(request));
      sessions.set(request.socket, hello.session);
      return lobby?.greet(hello) ?? { seated: false };
    },
    "/report": async (request): Promise<Receipt> => {
      const report = reportSchema.parse(await readJson(request));
      const { collect, logsOnly, collectLimit } = job.offer;
      runFolderOf(stack, report);
      recordMatched(workFolder(stack), report.run, report.matched ?? []);
      if (report.kept) note(runFolder(job.results, report.run), `KEPT-ON-joiner-${report.name}`, report.kept);
      return { ...takeReport(stack, report), collect, logsOnly, collectLimit };
    },
    "/results": async (request, query) => {
      const from = reportSchema.pick({ name: true, run: true }).parse(Object.fromEntries(query));
      runFolderOf(stack, from);
      await takeUpload(request, { work: workFolder(stack), results: runFolder(job.results, "") }, from);
    },
  };
  const forOperator: Record<string, Handler> = {
    "/ping": () => true,
    "/open": async (request) => {
      const { rules, listed } = (await readJson(request)) as { rules: WindowRules; listed: WindowSeat[] };
      lobby = new Lobby(rules, listed);
    },
    "/window": () => openLobby().state,
    "/start": () => {
      const refusal = openLobby().apply({ kind: "start" });
      if (refusal) throw new Refused(409, refusal);
    },
    "/send": async (request) => {
      const sent = (await readJson(request)) as {
        session: string;
        request: VerbRequest;
        seconds: number;
      };
      request.socket.setTimeout((sent.seconds + IDLE_SECONDS) * 1000);
      return openLobby().send(sent.session, sent.request, sent.seconds);
    },
  };

  const pskCallback = (socket: Socket, identity: string): Buffer | null => {
    if (identity === "operator") operators.add(socket);
    const key = keys.get(identity);
    return key ? Buffer.from(key, "hex") : null;
  };
  // A resumed session would skip the callback. Results may take any time, as long as they keep coming.
  const options = {
    ...PSK_ONLY,
    pskCallback,
    sessionTimeout: 1,
    handshakeTimeout: 5000,
    requestTimeout: 0,
    headersTimeout: 10_000,
  };
  const server = https.createServer(options, (request, response) => {
    void answer(operators.has(request.socket) ? forOperator : forJoiners, request, response);
  });
  server.on("secureConnection", (socket) =>
    socket.on("close", () => {
      const session = sessions.get(socket);
      if (session) lobby?.apply({ kind: "leave", session });
    }),
  );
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
  writeFileAtomic.sync(operatorFile(stack), JSON.stringify({ port, key: keys.get("operator") }), secret);
}

async function answer(
  handlers: Record<string, Handler>,
  request: IncomingMessage,
  response: ServerResponse,
): Promise<void> {
  try {
    const { pathname, searchParams } = new URL(request.url ?? "", "https://controller");
    const handler = handlers[pathname];
    if (!handler) throw new Refused(404, "this release of muster has no such request");
    const result = await handler(request, searchParams);
    if (result instanceof Readable) await pipeline(result, response);
    else response.end(JSON.stringify(result ?? null));
  } catch (error) {
    if (response.headersSent || response.destroyed) return void response.destroy();
    response.writeHead(error instanceof Refused ? error.status : 400, { connection: "close" });
    response.end(JSON.stringify(messageOf(error).slice(0, 1000)));
  }
}
