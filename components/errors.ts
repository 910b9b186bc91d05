import * as pulumi from "@pulumi/pulumi";
import { UserError } from "../config/problems";

/** Pulumi prints a RunError's message without a stack trace. */
export function forPulumi(error: unknown): unknown {
  return error instanceof UserError ? new pulumi.RunError(error.message) : error;
}
