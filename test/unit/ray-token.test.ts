import assert from "node:assert/strict";
import { rayAuthOf } from "../../run/reconcile/ray-token";
import type { Situation } from "../../run/reconcile/run-changes";
import { planOf } from "../support/files";

/** `stdout` is what the head's step has stored. The result is whether there is a token, and whether Ray asks for one. */
function authOf({ stdout = undefined, restarts = false, start = "[ray start --head]" }) {
  const plan = planOf(`provider: {head_ip: h}\nhead_start_ray_commands: ${start}`);
  const memory = { node: () => (stdout === undefined ? undefined : { stdout }) };
  const nodeIntents = new Map(plan.nodes.map((node) => [node, { restarts }]));
  const { ray_token, asks_token = false } = rayAuthOf({ plan, memory, nodeIntents, salt: "s" } as unknown as Situation);
  return [ray_token !== undefined, asks_token];
}

describe("Ray's token", () => {
  it("is asked for by a head that starts or restarts", () => {
    assert.deepEqual(authOf({}), [true, true]);
    assert.deepEqual(authOf({ stdout: "gcs h:6379\n", restarts: true }), [true, true]);
  });

  it("is for a new worker as it is for the head that runs", () => {
    assert.deepEqual(authOf({ stdout: "gcs h:6379\n" }), [false, false]);
    assert.deepEqual(authOf({ stdout: "gcs h:6379\nhas-token\n" }), [true, false]);
    assert.deepEqual(authOf({ stdout: "gcs h:6379\nhas-token\nasks-token\n" }), [true, true]);
  });

  it("is asked for too where the hooks bring their own", () => {
    assert.deepEqual(authOf({ start: "[ray get-auth-token --generate, ray start --head]" }), [false, true]);
  });

  it("is not forced on workers whose head is not the stack's to start", () => {
    assert.deepEqual(authOf({ start: "[]" }), [false, false]);
  });
});
