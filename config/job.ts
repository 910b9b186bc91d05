import { braceExpand } from "minimatch";
import { z } from "zod";
import { LIMITS } from "./limits";
import { parseSource, SOURCE_FORMS } from "./source";
import { flag, hinted, hook, integer, matching, oneOf, seconds, singleLine, size, text } from "./values";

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

export const publishSchema = z.object({
  source,
  cwd: insideTree.optional(),
  build: recipe.optional(),
  build_on: oneOf(["controller", "worker"]).default("controller"),
  bin: insideTree,
  args: z.array(text).default([]),
  to: singleLine.optional(),
  identity: singleLine.optional(),
});

const interpreter = hinted(z.union([singleLine.transform((word) => [word]), z.array(singleLine).min(1)]), {
  expects: "a program such as python, or a list such as [uv, run, python]",
});

export const runSchema = z.object({
  interpreter: interpreter.default([]),
  launcher: oneOf(["ranks", "flodl"]).default("ranks"),
  wait: flag.default(false),
  on_change: oneOf(["restart", "keep"]).default("restart"),
  max_restarts: integer(0, 1_000_000).default(0),
  unreachable_timeout: seconds.default(600),
  share_devices: flag.default(false),
  collect: z.array(outputPattern).optional(),
  collect_limit: size.optional(),
  results: singleLine.optional(),
});

/** The `publish:` block. `build` is as typed, with its variables unexpanded. */
export type Publish = z.output<typeof publishSchema>;

/** The `run:` block. */
export type RunOptions = z.output<typeof runSchema>;
