import { z } from "zod";
import { PLACEHOLDER, SSH_TARGET } from "./host-names";

/** How the reader treats a schema, beyond what zod knows of it. */
export interface Hint {
  /** Finishes the sentence "write ...". */
  readonly expects?: string;
  /** What the text stands for, where that is not text. The JSON Schema and the library's types follow it. */
  readonly reads?: "integer" | "number" | "boolean" | "false";
  /** Kept as typed and expanded on use, so that what is expanded stays secret. Only `env` needs its variables set. */
  readonly deferred?: "hook" | "env";
  /** A variable that is the host's to fill in. `${NAME}` of it reads as `$NAME`. */
  readonly keeps?: string;
  /** `${host:NAME}` reads as `${NAME}`, which the host is asked for. */
  readonly keepsHosts?: boolean;
  /** It goes to a rank, whose host fills in `${host:NAME}`. */
  readonly forRank?: boolean;
  /** Never quoted in a message. */
  readonly secret?: boolean;
  /** An empty value is a mistake, not a request for the default. */
  readonly needsValue?: boolean;
  /** As in CHIA, these are warnings: a mapping's unknown and repeated keys, and a word that is not known. */
  readonly lenient?: boolean;
  /** For a mapping: variables are expanded in its keys too. */
  readonly expandKeys?: boolean;
  /** For a mapping: turns each key into the spelling that the schema has. */
  readonly respell?: (key: string) => string;
  /** For a mapping: what to do about keys that it does not take. */
  readonly advice?: Readonly<Record<string, string>>;
  /** For a mapping: keys that it does not take, and that ask for nothing while they are empty or false. */
  readonly harmless?: readonly string[];
}

export const hints = z.registry<Hint>();

export function hinted<S extends z.ZodType>(schema: S, hint: Hint): S {
  hints.add(schema, hint);
  return schema;
}

/** Reads YAML 1.1's integers, which these files are written in: `0x10`, `010` and `1_000` too. */
function toInteger(typed: string): number {
  const [, sign, digits] =
    /^([-+]?)(0x[\da-fA-F]+|0b[01]+|0[0-7]*|[1-9]\d*)$/.exec(typed.replace(/(?<=\d)_/g, "")) ?? [];
  return (sign === "-" ? -1 : 1) * Number(digits?.replace(/^0(?=\d)/, "0o"));
}

function toNumber(typed: string): number {
  const decimal = /^[-+]?(\d[\d_]*\.[\d_]*|\.\d+|\d+(?=e))(e[-+]?\d+)?$/i.test(typed);
  return decimal ? Number(typed.replaceAll("_", "")) : toInteger(typed);
}

export function integer(least: number, most: number, hint: Hint = {}): z.ZodType<number, string> {
  const schema = z.string().transform(toInteger).pipe(z.int().min(least).max(most));
  return hinted(schema, { reads: "integer", expects: `a whole number from ${least} to ${most}`, ...hint });
}

export function oneOf<const T extends readonly [string, ...string[]]>(
  words: T,
  hint: Hint = {},
): z.ZodType<T[number], string> {
  return hinted(z.enum(words), { expects: `one of ${words.join(", ")}`, ...hint });
}

export function matching(pattern: RegExp, expects: string, hint: Hint = {}): z.ZodString {
  return hinted(z.string().regex(pattern), { expects, ...hint });
}

const YEAR_IN_SECONDS = 366 * 24 * 3600;

export const text = hinted(z.string(), {
  expects: "one piece of text, in quotes if it contains ': ' or starts with [ or {",
});
export const singleLine = matching(/^(?=.*\S)[^\p{Cc}]*$/u, "one line of text that is not blank");
export const port = integer(1, 65535, { expects: "a port from 1 to 65535" });
export const seconds = integer(1, YEAR_IN_SECONDS, { expects: "a whole number of seconds, 1 or more" });
const UNITS: Readonly<Record<string, number>> = { d: 86400, h: 3600, m: 60, s: 1 };
export const WITH_UNITS = /^(\d+(\.\d+)? *(d(ays?)?|h(ours?|rs?)?|m(in(ute)?s?)?|s(ec(ond)?s?)?) *)+$/;

export function toSeconds(typed: string): number {
  const parts = [...typed.matchAll(/([\d.]+) *([dhms])/g)];
  return Math.round(parts.reduce((sum, [, count, unit = ""]) => sum + Number(count) * (UNITS[unit] ?? NaN), 0));
}

export function duration(
  least: number,
  most = YEAR_IN_SECONDS,
  range = `${least} s or more`,
): z.ZodType<number, string> {
  const withUnits = z.string().regex(WITH_UNITS).transform(toSeconds).pipe(z.int().min(least).max(most));
  return hinted(z.union([integer(least, most), withUnits]), {
    expects: `a whole number of seconds, or a time such as 90s, 15m or 2h: ${range}`,
  });
}

export const amount = hinted(z.string().transform(toNumber).pipe(z.number().min(0)), {
  reads: "number",
  expects: "a number, 0 or more",
});
export const wholeAmount = hinted(z.string().transform(toNumber).pipe(z.int().min(0)), {
  reads: "integer",
  expects: "a whole number, 0 or more; Ray takes no fractions here",
});
/** `10GiB`, `500 MB` or a number of bytes. A bare `G` is binary, as `du -h` has it. */
function toBytes(typed: string): number {
  const [, digits = "", prefix = "", unit = ""] = /^([\d._]+) *(?:([KMGTP])(i?B?)|B)?$/i.exec(typed.trim()) ?? [];
  const base = unit.toUpperCase() === "B" ? 1000 : 1024;
  return Math.round(toNumber(digits) * base ** (prefix ? "KMGTP".indexOf(prefix.toUpperCase()) + 1 : 0));
}

export const size = hinted(
  z.union([
    hinted(z.string().transform(toInteger).pipe(z.int().min(0)), { reads: "integer" }),
    z.string().transform(toBytes).pipe(z.int().min(0)),
  ]),
  { expects: "a size such as 10GiB or 500MB" },
);
export const flag = hinted(z.stringbool({ truthy: ["true", "yes", "on"], falsy: ["false", "no", "off"] }), {
  reads: "boolean",
  expects: "true or false",
});

export const hostName = hinted(z.union([z.string().regex(SSH_TARGET), z.string().regex(PLACEHOLDER)]), {
  expects:
    'a host name, an address, an alias from your ssh config, or a cloud node such as "@type:0". A port goes in auth.ssh_port',
});
export const sshUser = matching(/^(\w[\w.@\\+-]*\$?)?$/, "a user name");

/** A folder on a host: absolute, or under the home folder there. */
export const remotePath = matching(/^(?!~[^/])(?=.*\S)[^\p{Cc}]*$/u, "a folder: absolute, or starting with ~/");

/** Where muster keeps its files on a host. */
export const rootPath = hinted(remotePath.clone(), { ...hints.get(remotePath), keepsHosts: true });

export const HOST_VARIABLE = /\$(?:\{([A-Za-z_]\w*)\}|([A-Za-z_]\w*))/g;

export function hasHostVariable(root: string): boolean {
  return root.search(HOST_VARIABLE) >= 0;
}

export const hook = hinted(z.string(), {
  expects: "a shell command, in quotes if it contains ': ' or starts with [ or {",
  deferred: "hook",
});

const envValue = hinted(z.string(), {
  expects: 'text; "" for an empty value',
  deferred: "env",
  needsValue: true,
  forRank: true,
});
export const environment = z.record(z.string(), envValue);

/** A list of hooks, in which an empty item is dropped later. */
export const hooks = z.array(hook.default("")).default([]);

/** A key that is accepted whatever it holds. It reads as true. */
export const unread = z.unknown().optional();
