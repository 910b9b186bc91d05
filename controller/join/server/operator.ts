import { existsSync, readFileSync, rmSync } from "node:fs";
import * as path from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { UserError } from "../../../config/user-error";
import { workFolder, type StackIdentity } from "../../../host/site";
import { startHelper } from "../../daemon/helper";
import type { ListenJob } from "../../jobs";
import { Client } from "../protocol";

// The listener as this machine's own steps and commands see it.

/** The listener writes its port and the operator's key here once it listens. */
export function operatorFile(stack: StackIdentity): string {
  return path.join(workFolder(stack), "listener.json");
}

export async function withListener<T>(stack: StackIdentity, work: (client: Client) => Promise<T>): Promise<T> {
  if (!existsSync(operatorFile(stack))) throw new UserError("This stack has no listener on this machine.");
  const { port, key } = JSON.parse(readFileSync(operatorFile(stack), "utf8")) as { port: number; key: string };
  const client = new Client({ host: "127.0.0.1", port, identity: "operator", key });
  try {
    return await work(client);
  } finally {
    client.close();
  }
}

export function isListening(stack: StackIdentity): Promise<boolean> {
  return withListener(stack, (client) => client.ask<boolean>("/ping", null, 5)).catch(() => false);
}

export async function startListener(job: ListenJob): Promise<string> {
  const { stack, port } = job;
  rmSync(operatorFile(stack), { force: true });
  const log = await startHelper(stack, "listener", job);
  for (let tries = 0; tries < 300; tries++) {
    if (await isListening(stack)) return `Listening on port ${port}.`;
    const said = existsSync(log) ? readFileSync(log, "utf8") : "";
    if (said) throw new UserError(`The listener did not start:\n${said}`);
    await sleep(100);
  }
  throw new UserError(`The listener did not start. See ${log}.`);
}
