import { existsSync, readFileSync } from "node:fs";
import * as path from "node:path";
import { UserError } from "../../config/user-error";
import { workFolder, type StackIdentity } from "../../host/site";
import { Client } from "./protocol";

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
