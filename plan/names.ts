import { createHash, randomBytes } from "node:crypto";
import { PLACEHOLDER } from "../config/host-names";

/** A short, stable digest of plain data. */
export function digest(value: unknown, length = 16): string {
  return createHash("sha256").update(JSON.stringify(value)).digest("hex").slice(0, length);
}

/** A form of `name` that is safe in a path and a resource name. Different names stay different, and a slug stays as it is. */
export function slug(name: string): string {
  if (/^([A-Za-z0-9][\w.-]{0,62}|_\w{0,39}-[\da-f]{6})$/.test(name)) return name;
  if (PLACEHOLDER.test(name)) return name.slice(1).replace(":", "+");
  return `${name.replace(/[^A-Za-z0-9]+/g, "_").slice(0, 40)}-${digest(name, 6)}`;
}

export function newRunId(): string {
  return randomBytes(16).toString("hex");
}
