import * as path from "node:path";
import { braceExpand } from "minimatch";
import type { SyntaxNode } from "unbash";
import { z } from "zod";
import { LIMITS } from "./limits";
import type { Place } from "./problems";
import { nodesIn } from "./shell-syntax";
import { parseSource, SOURCE_FORMS } from "./source";
import { duration, flag, hinted, hints, hook, integer, matching, oneOf, singleLine, size, text } from "./values";

const source = hinted(
  z.string().transform((typed, context) => {
    const parsed = parseSource(typed);
    if (!parsed) context.addIssue("not a source");
    return parsed ?? z.NEVER;
  }),
  { expects: SOURCE_FORMS, secret: true },
);

const RELATIVE_PATH = /^(?![/~])(?!(.*\/)?\.\.(\/|$))(?=.*\S)[^\p{Cc}]*$/u;

export const insideTree = matching(RELATIVE_PATH, "a relative path that stays inside the source");

const MOST_FORMS = LIMITS.patternForms;

export const outputPattern = hinted(
  z
    .string()
    .regex(RELATIVE_PATH)
    .refine(
      (typed) => typed.length <= 4096 && braceExpand(typed, { braceExpandMax: MOST_FORMS + 1 }).length <= MOST_FORMS,
    ),
  {
    expects: `a relative path or a pattern such as "**/*.pt", whose braces make at most ${MOST_FORMS} of them`,
    keeps: "MUSTER_OUTPUT_DIR",
  },
);

const recipe = hinted(
  z.union([
    hinted(
      z.stringbool({ truthy: [], falsy: ["false", "no", "off"] }).transform(() => false as const),
      { reads: "false" },
    ),
    hook.regex(/\S/),
  ]),
  {
    expects: "one shell command, or false to skip the build gate",
    deferred: "hook",
  },
);

const packageWord = matching(/^\w[\w.-]*$/, "the name of an extra or a group, such as train");

const python = hinted(
  z.union([
    flag,
    z.object({
      version: matching(/^\w[\w.@+-]*$/, 'a version of Python such as "3.11"').optional(),
      requirements: insideTree.optional(),
      extras: z.array(packageWord).optional(),
      groups: z.array(packageWord).optional(),
    }),
  ]),
  { expects: 'true, or a mapping such as {version: "3.11", extras: [cu128]}' },
);

const command = hinted(z.string().regex(/\S/), hints.get(hook) ?? {});
const argument = hinted(z.string(), { ...hints.get(text), forRank: true });

export const publishSchema = z.object({
  source,
  cwd: insideTree.optional(),
  build: recipe.optional(),
  build_on: oneOf(["controller", "worker"]).optional(),
  bin: insideTree.optional(),
  command: command.optional(),
  args: z.array(argument).default([]),
  python: python.optional(),
  to: singleLine.optional(),
  identity: singleLine.optional(),
});

const interpreter = hinted(z.union([singleLine.transform((word) => [word]), z.array(singleLine).min(1)]), {
  expects: "a program such as python, or a list such as [uv, run, python]",
  forRank: true,
});

const checkpointPath = hinted(
  z
    .string()
    .regex(RELATIVE_PATH)
    .refine((typed) => !/^(\$|(\.\/*)+$|(true|false|yes|no|on|off)$)|[*?]/i.test(typed))
    .transform((typed) => path.posix.normalize(typed).replace(/\/$/, "")),
  { expects: "a folder inside the ranks' working folder, such as checkpoints", keeps: "MUSTER_OUTPUT_DIR" },
);

const CHECKPOINT_EVERY = 300;

const shared = hinted(z.union([z.literal("auto"), flag]), { expects: "auto, true or false" });

const checkpoint = hinted(
  z.union([
    checkpointPath,
    z.object({ path: checkpointPath, every: duration(1).default(CHECKPOINT_EVERY), shared: shared.optional() }),
  ]),
  { expects: "a folder inside the ranks' working folder, such as checkpoints, or {path: checkpoints, every: 5m}" },
);

export const runSchema = z.object({
  interpreter: interpreter.default([]),
  launcher: oneOf(["ranks", "flodl", "ray"]).default("ranks"),
  per: oneOf(["rank", "worker", "run"]).optional(),
  from: z.array(matching(/^\w[\w.-]*$/, "a run's number or name, such as prep")).optional(),
  notify: command.optional(),
  wait: flag.default(false),
  on_change: oneOf(["restart", "keep"]).default("restart"),
  max_restarts: integer(0, 1_000_000).default(0),
  unreachable_timeout: duration(1).default(600),
  checkpoint: checkpoint.optional(),
  on_lost_host: oneOf(["fail", "recover"]).default("fail"),
  min_ranks: integer(1, 10_000_000).optional(),
  stall_timeout: duration(1).optional(),
  stop_timeout: duration(0, 3600, "at most 1h").optional(),
  queue: flag.default(false),
  on_end: oneOf(["keep", "down"]).default("keep"),
  share_devices: flag.default(false),
  collect: z.array(outputPattern).optional(),
  collect_limit: size.optional(),
  results: singleLine.optional(),
});

type PublishKeys = z.output<typeof publishSchema>;

export type PythonSettings = Exclude<PublishKeys["python"], boolean | undefined>;

/** The `publish:` block. `build` and `command` are as typed, with their variables unexpanded. */
export interface Publish extends Omit<PublishKeys, "bin" | "build_on" | "python"> {
  readonly bin: string;
  readonly build_on: NonNullable<PublishKeys["build_on"]>;
  readonly python?: PythonSettings;
  /** Of the keys that may leave a variable to the host. */
  readonly places?: Readonly<Record<"build" | "command" | "args" | "interpreter", Place>>;
}

/** floDl's manifest has no key for a command. So that goes in a script, which is the manifest's `bin`. */
export const COMMAND_FILE = ".muster-command";

/** Arguments follow the command, unless it says where they go. */
export function withArguments(command: string, args: readonly string[]): string {
  const line = command.replace(/(\n\s*#.*|\s)+$/, "");
  return args.length === 0 || usesArguments(line) ? line : `${line} "$@"`;
}

function usesArguments(line: string): boolean {
  return nodesIn(line).some(
    (node) => (node.type === "SimpleExpansion" || node.type === "ParameterExpansion") && /^\$\{?[@*]/.test(node.text),
  );
}

/** False where a word after it would be lost in a comment, or be a command of its own. */
export function takesArguments(command: string): boolean {
  const line = withArguments(command, [""]);
  const endsInThem = (node: SyntaxNode): boolean => node.type === "Command" && node.args.at(-1)?.end === line.length;
  return usesArguments(command) || nodesIn(line).some(endsInThem);
}

export function publishOf({ bin = COMMAND_FILE, build_on, python, ...rest }: PublishKeys): Publish {
  const settings = python === true ? {} : python || undefined;
  // A recipe may need the environment, which only workers have.
  return { ...rest, bin, python: settings, build_on: build_on ?? (settings ? "worker" : "controller") };
}

/** The `run:` block. */
export type RunOptions = z.output<typeof runSchema>;

export interface Checkpoint {
  readonly path: string;
  /** In seconds. */
  readonly every: number;
  /** Undefined leaves it to what the hosts can do. */
  readonly shared?: boolean;
}

export function checkpointOf({ checkpoint: given }: RunOptions): Checkpoint | undefined {
  if (typeof given !== "object") return given === undefined ? undefined : { path: given, every: CHECKPOINT_EVERY };
  const { shared, ...rest } = given;
  return typeof shared === "boolean" ? { ...rest, shared } : rest;
}
