// Seeded histories of a stack for the no-loss property: what the user does, and what the ranks write meanwhile.
import fc from "fast-check";

const ODD = ["model.pt", "a b", "-rf", "#x", "new\nline", "*", "[lr=0.1]", "{a,b}", "$(id)", "it's", "back\\slash"];
const NOT_ASCII = ["\xff\xfe", "\xc3\xa9", ".dot", "end "];
const MUSTERS = [
  "sets",
  "python",
  "baseline",
  "started",
  "stop",
  "built",
  "rank-0.log",
  "pid-0",
  "set-aside",
  "source",
];
const MORE_OF_MUSTERS = ["runs", "output", "current", "kit.sh", "nodes", "board", ".python", "logs", "checkpoints"];
const CACHES = [".cache", "__pycache__", "node_modules", ".ipynb_checkpoints", ".pytest_cache", ".mypy_cache", ".tox"];
const MARKS = [".ruff_cache", ".nox", "CACHEDIR.TAG", "pyvenv.cfg", "conda-meta"];
const NAMES = [...ODD, ...NOT_ASCII, ...MUSTERS, ...MORE_OF_MUSTERS, ...CACHES, ...MARKS];

const OUTPUT = '"$MUSTER_OUTPUT_DIR"';
const ROOTS = [".", ".", OUTPUT, OUTPUT, "..", "../..", "../../../..", `${OUTPUT}-final`];
const RULES = [
  {},
  {},
  { collect_limit: "8KiB" },
  { collect_limit: "8KiB" },
  { collect: ["**"] },
  { collect: ["typo"] },
];

/** Any three rounds from a multiple of three have all of these between them. */
const ACTS = ["edit", "edit", "rerun", "stop", "pull", "one host", "sweep", "down", "full disk"];
const ROUNDS_IN_DEAL = 3;

/** No name is both a file's and a folder's, so every write must succeed. */
function stepsWith(names) {
  const folders = names.slice(0, 8);
  const files = names.slice(8);
  const write = fc.record({
    when: fc.constantFrom("start", "stop", "exec"),
    root: fc.constantFrom(...ROOTS),
    folders: fc.array(fc.constantFrom(...folders), { maxLength: 2 }),
    name: fc.constantFrom(...files),
    how: fc.constantFrom("plain", "plain", "old date", "large", "link", "absolute link"),
  });
  return fc.record({
    rule: fc.constantFrom(...RULES),
    writes: fc.array(write, { minLength: 8, maxLength: 14 }),
    // Every run writes this one, as a script writes its model.
    model: fc.constantFrom("plain", "old date", "large"),
    edits: fc.array(fc.nat(), { maxLength: 3 }),
  });
}

const deal = fc
  .tuple(
    fc.shuffledSubarray(ACTS, { minLength: ACTS.length }),
    fc.array(
      fc
        .shuffledSubarray(NAMES, { minLength: 14, maxLength: 14 })
        .chain((names) => fc.array(stepsWith(names), { minLength: 5, maxLength: 5 })),
      { minLength: ROUNDS_IN_DEAL, maxLength: ROUNDS_IN_DEAL },
    ),
  )
  .map(([acts, rounds]) =>
    rounds.map((steps, round) => {
      const own = ["edit", ...acts.slice(3 * round, 3 * round + 3), ...(round === 0 ? ["host twice"] : [])];
      return own.map((act, index) => ({ act, ...steps[index] }));
    }),
  );

export function histories(seed, rounds) {
  return fc
    .sample(deal, { seed, numRuns: Math.ceil(rounds / ROUNDS_IN_DEAL), unbiased: true })
    .flat()
    .slice(0, rounds);
}

const quoted = (bytes) => `$'${Buffer.from(bytes, "latin1").toString("hex").replace(/../g, "\\x$&")}'`;

/**
 * Each write has a content that no other has. It notes that in ~/written, with its place and with a token for the
 * worker's folder, which is new for each run and for each stay of a run on the host.
 */
export function scriptOf({ writes, model }, moment, id) {
  const every = [...writes, { when: "start", root: OUTPUT, folders: [], name: "last.ckpt", how: model }];
  const lines = every.flatMap(({ when, root, folders, name, how }, index) => {
    if (when !== moment) return [];
    const inside = folders.map((each) => `${each}/`).join("");
    const folder = `${root}/${quoted(inside)}`;
    const file = `${folder}${quoted(name)}`;
    const link = `${folder}link-${id}-${index}`;
    const key = `${ROOTS.indexOf(root)} ${Buffer.from(inside + name, "latin1").toString("hex")}`;
    return [
      `text=${id}.${index}.$RANDOM$RANDOM.; mkdir -p ${folder}; printf "%-${how === "large" ? 9000 : 40}s" $text >${file}`,
      how === "old date" ? `touch -d 2020-01-01 ${file}` : "",
      how === "link" ? `ln -sfn ./${quoted(name)} ${link}` : "",
      how === "absolute link" ? `ln -sfn "$(cd -P ${folder} && pwd)"/${quoted(name)} ${link}` : "",
      `echo $(<stay) ${key} $text >>~/written`,
    ];
  });
  return ["[ -s stay ] || echo $RANDOM$RANDOM$RANDOM >stay", ...lines.filter(Boolean)].join("\n");
}
