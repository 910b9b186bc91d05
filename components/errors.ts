import * as pulumi from "@pulumi/pulumi";
import { UserError } from "../config/problems";

/** Pulumi prints a RunError's message without a stack trace. */
export function forPulumi(error: unknown): unknown {
  return error instanceof UserError ? new pulumi.RunError(error.message) : error;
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
