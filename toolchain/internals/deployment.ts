// A stack's state as the engine stores and exports it, and how it writes a URN and a secret.

export interface StoredResource {
  readonly urn: string;
  readonly type: string;
  readonly id?: string;
  readonly parent?: string;
  readonly dependencies?: readonly string[];
  readonly inputs?: unknown;
  readonly outputs?: Readonly<Record<string, unknown>>;
  readonly created?: string;
  /** It has been replaced, and waits to be deleted. */
  readonly delete?: boolean;
}

export interface Deployment {
  readonly manifest?: { readonly time: string };
  readonly resources?: readonly StoredResource[];
  readonly pending_operations?: readonly { readonly type: string; readonly resource: StoredResource }[];
}

export function nameIn(urn: string): string {
  return urn.slice(urn.lastIndexOf("::") + 2);
}

export function typeIn(urn: string): string | undefined {
  return urn.split("::")[2]?.split("$").at(-1);
}

const SIGNATURE = "4dabf18193072939515e22adb298388d";
const SECRET = "1b47061264138c4ac30d75fd1eb44270";

/** Opens the secrets in what a provider is sent, or in what `stack export --show-secrets` prints. */
export function reveal(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(reveal);
  if (typeof value !== "object" || value === null) return value;
  const object = value as Record<string, unknown>;
  if (object[SIGNATURE] === SECRET)
    return reveal(typeof object.plaintext === "string" ? JSON.parse(object.plaintext) : object.value);
  return Object.fromEntries(Object.entries(object).map(([key, inner]) => [key, reveal(inner)]));
}
