import { createHmac } from "node:crypto";
import { templatesOf } from "../../plan/nodes";
import { Records } from "../../plan/records";
import type { Situation } from "./run-changes";

/** The token with which the stack's Ray admits nodes and clients. It is in no step's inputs, so it makes none a secret. */
export function rayTokenOf({ plan, memory, nodeIntents, salt }: Situation): string | undefined {
  const head = plan.nodes.find(({ worker }) => !worker);
  if (!head || head.setup.start.length === 0) return undefined;
  const own = [...templatesOf(head.setup), ...head.setup.mounts.map(({ to }) => to)];
  const bringsOwn = own.some((text) => /\.ray(\/auth_token|\/?$)|get-auth-token/.test(text));
  // A new worker must fit a head that an earlier release has started.
  const running = nodeIntents.get(head)?.restarts ? undefined : memory.node(head)?.stdout;
  const goesWithout = running !== undefined && new Records(running).one("has-token") === undefined;
  return bringsOwn || goesWithout ? undefined : createHmac("sha256", salt).update("ray token").digest("hex");
}
