import { once } from "node:events";
import type { IncomingMessage } from "node:http";
import * as https from "node:https";
import { Readable } from "node:stream";
import { pipeline } from "node:stream/promises";
import { z } from "zod";
import { LIMITS } from "../../config/limits";
import { UserError } from "../../config/user-error";
import type { CollectRules } from "../../plan/collect-rules";
import type { Terms } from "../../store/jobs";
import type { RunManifest } from "../../store/source/manifest-file";

// HTTP over TLS with a pre-shared key, between the listener and those who dial it.

/** With no other suite on offer, neither side can get by with a certificate in place of the key. */
export const PSK_ONLY = {
  ciphers: "ECDHE-PSK-CHACHA20-POLY1305",
  minVersion: "TLSv1.2",
  maxVersion: "TLSv1.2",
} as const;

const LONGEST_MESSAGE = 2 << 20;
export const IDLE_SECONDS = 30;

export const NAME = /^[A-Za-z0-9][\w.-]{0,62}$/;
export const NONCE = /^[\da-f]{1,64}$/;
/** The key of the one worker on a box that dials in. */
export const JOINED = "joined";

const reply = z.object({ status: z.int(), stdout: z.string(), stderr: z.string() });

export const helloSchema = z.object({
  session: z.uuid(),
  name: z.string().regex(NAME),
  nonce: z.string().max(200).optional(),
  vendor: z.enum(["nvidia", "amd", "cpu"]),
  devices: z.array(z.int().min(0).max(255)).min(1).max(LIMITS.ranksPerWorker),
  probe: z.string().max(200_000),
  path: z.string().max(4096),
  dataPath: z.string().max(4096).optional(),
  interfaceName: z.string().max(200).optional(),
  /** To the last request. */
  reply: reply.optional(),
});
export type Hello = z.output<typeof helloSchema>;

/** The functions of the worker scripts that a launch may ask a joiner to run. */
export type LaunchVerb = "hello" | "open_board" | "reach_board" | "start";

export interface VerbRequest {
  /** The verb. Boxes of every release read it under this name. */
  readonly errand: LaunchVerb;
  readonly run: string;
  /** Bash. The joiner adds who and where it is to the worker's. */
  readonly settings: string;
  readonly worker: string;
}

export interface Welcome {
  readonly seated: boolean;
  readonly refusal?: string;
  readonly request?: VerbRequest;
}

/** The records of a run that a joiner keeps the controller's copy of up to date. */
export const RECORD = /^(attempt|lost|unsent|pulled|over|rank-\d{1,8}\.exit)$/;
export const LOG = /^rank-\d{1,8}\.log$/;

export const reportSchema = z.object({
  name: z.string().regex(NAME),
  run: z.string().regex(NONCE),
  records: z.record(z.string().regex(RECORD), z.string().regex(/^[\w ]{0,100}\n?$/)),
  logs: z.record(z.string().regex(LOG), z.object({ offset: z.int().min(0), bytes: z.base64() })),
  /** With the last report: the patterns that have matched there, and what the box keeps. */
  matched: z.array(z.string()).optional(),
  kept: z.string().max(20_000).optional(),
});
export type Report = z.output<typeof reportSchema>;

/** A `muster pull`. The box answers with its id in the record `pulled`. */
export interface Pull {
  readonly id: string;
  readonly paths?: readonly string[];
}

/** It has `run.collect` as it is now. */
export interface Receipt extends CollectRules {
  readonly stop: boolean;
  readonly pull?: Pull;
  /** How much of each log the controller has. */
  readonly sizes: Readonly<Record<string, number>>;
}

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

  async open(path: string, body: unknown = null, seconds = IDLE_SECONDS): Promise<IncomingMessage> {
    const { host, port } = this.address;
    const request = https.request({ host, port, path, method: "POST", agent: this.agent, timeout: seconds * 1000 });
    request.on("timeout", () => request.destroy(new Error(`no answer within ${seconds} s`)));
    const sent = pipeline(body instanceof Readable ? body : [JSON.stringify(body)], request);
    const [[response]] = (await Promise.all([once(request, "response"), sent])) as [[IncomingMessage], unknown];
    if (response.statusCode !== 200) throw new Refused(response.statusCode ?? 0, String(await readJson(response)));
    return response;
  }

  async ask<Answer>(path: string, body?: unknown, seconds?: number): Promise<Answer> {
    return (await readJson(await this.open(path, body, seconds))) as Answer;
  }

  close(): void {
    this.agent.destroy();
  }
}

/** What a joiner is told of the published run. */
export interface Offer extends Terms {
  readonly manifest: RunManifest;
}
