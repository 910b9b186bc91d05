import { once } from "node:events";
import { existsSync, readFileSync } from "node:fs";
import type { ClientRequest, IncomingMessage } from "node:http";
import * as https from "node:https";
import type { Socket } from "node:net";
import * as path from "node:path";
import { UserError } from "../config/user-error";

// HTTP over TLS with a pre-shared key, between the stack's listener and those who dial it.

/** With no other suite on offer, neither side can get by with a certificate in place of the key. */
export const PSK_ONLY = {
  ciphers: "ECDHE-PSK-CHACHA20-POLY1305",
  minVersion: "TLSv1.2",
  maxVersion: "TLSv1.2",
} as const;

const LONGEST_MESSAGE = 2 << 20;
export const IDLE_SECONDS = 30;

/** The other side has answered, and the answer is no. */
export class Refused extends UserError {
  constructor(
    readonly status: number,
    message: string,
  ) {
    super(message);
  }
}

export async function readJson(message: IncomingMessage): Promise<unknown> {
  const chunks: Buffer[] = [];
  let size = 0;
  for await (const chunk of message.iterator({ destroyOnReturn: false }) as AsyncIterable<Buffer>) {
    size += chunk.length;
    if (size > LONGEST_MESSAGE) throw new Refused(413, `a message may have ${LONGEST_MESSAGE} bytes`);
    chunks.push(chunk);
  }
  return size === 0 ? null : JSON.parse(Buffer.concat(chunks).toString());
}

export interface Address {
  readonly host: string;
  readonly port: number;
  /** `operator` is this machine's own user, who has a key that no joiner has. */
  readonly identity: "joiner" | "operator";
  /** In hex. */
  readonly key: string;
}

/** Keeps its connection, so that the listener sees at once when this process has gone. */
export class Client {
  private readonly agent: https.Agent;

  constructor(private readonly address: Address) {
    const { identity, key } = address;
    const pskCallback = (): { identity: string; psk: Buffer } => ({ identity, psk: Buffer.from(key, "hex") });
    const options = {
      ...PSK_ONLY,
      keepAlive: true,
      maxCachedSessions: 0,
      pskCallback,
      checkServerIdentity: () => undefined,
    };
    this.agent = new https.Agent(options);
  }

  async ask<Answer>(path: string, body: unknown = null, seconds = IDLE_SECONDS): Promise<Answer> {
    const request = this.request(path, seconds).end(JSON.stringify(body));
    const [response] = (await once(request, "response")) as [IncomingMessage];
    const answer = await readJson(response);
    if (response.statusCode !== 200) throw new Refused(response.statusCode ?? 0, String(answer));
    return answer as Answer;
  }

  /** One end of a shell, which the listener joins to the other. The client is of no further use. */
  async openShell(query: Record<string, string>): Promise<Socket> {
    const headers = { connection: "upgrade", upgrade: "shell" };
    const request = this.request(`/shell?${new URLSearchParams(query).toString()}`, IDLE_SECONDS, headers).end();
    const [, socket, head] = (await once(request, "upgrade")) as [unknown, Socket, Buffer];
    socket.setTimeout(0).setNoDelay().unshift(head);
    return socket.on("error", () => undefined);
  }

  private request(path: string, seconds: number, headers?: Record<string, string>): ClientRequest {
    const { host, port } = this.address;
    const { agent } = this;
    const request = https.request({ host, port, path, method: "POST", headers, agent, timeout: seconds * 1000 });
    return request.on("timeout", () => request.destroy(new Error(`no answer within ${seconds} s`)));
  }

  close(): void {
    this.agent.destroy();
  }
}

/** The listener writes its port and the operator's key here once it listens. */
export function operatorFile(work: string): string {
  return path.join(work, "listener.json");
}

export function operatorClient(work: string): Client {
  if (!existsSync(operatorFile(work))) throw new UserError("This stack has no listener on this machine.");
  const { port, key } = JSON.parse(readFileSync(operatorFile(work), "utf8")) as { port: number; key: string };
  return new Client({ host: "127.0.0.1", port, identity: "operator", key });
}

export async function withListener<T>(work: string, act: (client: Client) => Promise<T>): Promise<T> {
  const client = operatorClient(work);
  try {
    return await act(client);
  } finally {
    client.close();
  }
}

export function isListening(work: string): Promise<boolean> {
  return withListener(work, (client) => client.ask<boolean>("/ping", null, 5)).catch(() => false);
}
