import { createHmac } from "node:crypto";
import { templatesOf } from "../../plan/nodes";
import { Records } from "../../plan/records";
import type { Situation } from "./run-changes";

/** How the stack's Ray admits nodes and clients. It is in no step's inputs, so it makes none a secret and restarts none. */
export interface RayAuth {
  readonly ray_token?: string;
  /** Ray is told to ask for a token, unless `auth_mode` says otherwise. */
  readonly asks_token?: boolean;
}

export function rayAuthOf({ plan, memory, nodeIntents, salt }: Situation): RayAuth {
  const head = plan.nodes.find(({ worker }) => !worker);
  if (!head || head.setup.start.length === 0) return {};
  const own = [...templatesOf(head.setup), ...head.setup.mounts.map(({ to }) => to)];
  const bringsOwn = own.some((text) => /\.ray(\/auth_token|\/?$)|get-auth-token/.test(text));
  // A new worker must fit the head that is running.
  const running = nodeIntents.get(head)?.restarts ? undefined : memory.node(head)?.stdout;
  const fits = (tag: string): boolean => running === undefined || new Records(running).one(tag) !== undefined;
  return {
    ray_token:
      fits("has-token") && !bringsOwn ? createHmac("sha256", salt).update("ray token").digest("hex") : undefined,
    asks_token: fits("asks-token"),
  };
}
