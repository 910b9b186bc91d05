import { isIPv4 } from "node:net";
import { z } from "zod";
import { LIMITS } from "./limits";
import {
  duration,
  flag,
  hinted,
  hints,
  hooks,
  integer,
  oneOf,
  seconds,
  singleLine,
  sshUser,
  toSeconds,
  unread,
  WITH_UNITS,
} from "./values";

// The keys that aws_nodes and gcp_nodes have in common.

export const SHORTEST_LIFETIME = 300;

const lifetime = hinted(
  z
    .string()
    .regex(WITH_UNITS)
    .transform(toSeconds)
    // The longest is GCP's limit.
    .pipe(
      z
        .int()
        .min(SHORTEST_LIFETIME)
        .max(120 * 86400),
    ),
  { expects: "a time from 5m to 120d with its unit, such as 90m, 12h or 1d12h", needsValue: true },
);

function isRange(range: string): boolean {
  const [, address = "", bits] = /^(.*)\/(\d|[12]\d|3[0-2])$/.exec(range) ?? [];
  return isIPv4(address) && Buffer.from(address.split(".").map(Number)).readUInt32BE() % 2 ** (32 - Number(bits)) === 0;
}

const range = hinted(
  z
    .string()
    .transform((typed) => (typed.includes("/") ? typed : `${typed}/32`))
    .refine(isRange),
  { expects: "an IPv4 address, or a range by its first address, such as 198.51.100.0/24" },
);

export const sshAllow = z.array(range).optional();

export const rentedShape = {
  count: integer(0, LIMITS.machines),
  ssh_user: sshUser.optional(),
  ssh_private_key: singleLine.optional(),
  skip_default_setup: flag.default(false),
  setup_commands: hooks,
  setup_timeout: seconds.default(1800),
  ssh_timeout: seconds.optional(),
  max_lifetime: lifetime.optional(),
  after: duration(0).optional(),
  // It has a meaning only beside a tailnet block.
  join_tailnet: unread,
};

/** The choices are tried in their order. */
export function oneOrMore(choice: z.ZodString): z.ZodType<string | string[]> {
  return hinted(z.union([choice, z.array(choice).min(1).max(LIMITS.choices)]), {
    expects: `${String(hints.get(choice)?.expects)}, or a list of up to ${LIMITS.choices}, as [a, b]`,
  });
}

export function listOf(choices: string | readonly string[]): string[] {
  return [...new Set([choices].flat())];
}

export const spotWish = hinted(z.union([flag, oneOf(["preferred"])]), { expects: "true, false or preferred" });

/** A size or a count that the cloud will judge. */
export const quantity = integer(0, 2 ** 31 - 1, { expects: "a whole number" }).optional();
export const word = singleLine.optional();
export const toggle = flag.optional();

/** A script for the VM. As in a hook, what a variable brings in is secret, and an unset one is left for the shell. */
export const bootText = hinted(z.string(), { expects: "text", deferred: "hook" });
