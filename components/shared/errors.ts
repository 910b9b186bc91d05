import * as pulumi from "@pulumi/pulumi";
import { UserError } from "../../config/user-error";

/** Pulumi prints a RunError's message without a stack trace. */
export function forPulumi(error: unknown): unknown {
  if (!(error instanceof UserError)) return error;
  // The SDK still formats the stack, and Node 20 can spend half a minute on one that passes through the SDK.
  return Object.assign(new pulumi.RunError(error.message), { stack: error.message });
}

/**
 * Fails the operation from inside an `apply`, and holds back whatever depends on it. A plain throw there would
 * be reported as a fault in serializing the first resource that uses the value.
 */
export function halt(error: unknown): Promise<never> {
  setImmediate(() => {
    throw forPulumi(error);
  });
  return new Promise(() => undefined);
}
