import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { build } from "esbuild";
import { History } from "../simulation/history";
import { PlacesHistory } from "../simulation/places";
import { ROOT } from "../support/process";

const HISTORIES = Number(process.env.HISTORIES ?? 10_000);

/** The lifecycle, with one piece of its source replaced. */
async function lifecycle(from = "", to = "") {
  let changes = 0;
  const edit = ({ path }) => {
    const text = readFileSync(path, "utf8");
    if (from && text.includes(from)) changes++;
    return { contents: from ? text.replace(from, to) : text, loader: "ts" as const };
  };
  const { outputFiles } = await build({
    stdin: {
      contents: ["next", "queries", "loss"].map((name) => `export * from "./${name}";`).join(""),
      resolveDir: `${ROOT}/run/lifecycle`,
    },
    plugins: [{ name: "edit", setup: (builder) => builder.onLoad({ filter: /lifecycle/ }, edit) }],
    bundle: true,
    write: false,
    platform: "node",
    packages: "external",
  });
  assert.equal(changes, from ? 1 : 0, `the source has no ${from}`);
  const module = { exports: {} };
  new Function("module", "require", outputFiles[0].text)(module, require);
  return { ...module.exports };
}

function simulate(code, Kind: typeof History | typeof PlacesHistory = History, count = HISTORIES) {
  const seen = new Set<string>();
  for (let seed = 0; seed < count; seed++) {
    const history = new Kind(seed, code);
    try {
      history.play();
    } catch (error) {
      error.message = `In history ${seed}: ${error.message}`;
      throw error;
    }
    for (const each of history.seen) seen.add(each);
  }
  return [...seen].sort();
}

describe("a run among lost hosts, kills, rivals and commands", () => {
  it("keeps every rule, and comes to an end", async () => {
    assert.deepEqual(simulate(await lifecycle()), [
      ...["clean", "collect", "down", "ended", "free GPUs", "given up", "recover", "recovered"],
      ...["recovered by the user", "start", "stop ranks", "stopped"],
    ]);
  });

  for (const [rule, from, to, complaint] of [
    [
      "waits for a silent host to stop its ranks",
      "dueAt + (members.length <= 8 ? 10_000 : 20_000)",
      "dueAt",
      /two attempts write/,
    ],
    ["asks the spares whether they hear the run", "seen.isHeardElsewhere === false", "true", /two attempts write/],
    ["goes down only once the results are home", "failures.length === 0 ||", "true ||", /deleted before they are home/],
    [
      "leaves a run that the user has stopped",
      'if (launched?.run.id === run) draft.endRun({ how: "stopped" });',
      "",
      /user has stopped/,
    ],
    [
      "forgets the operation of a daemon that was killed",
      "forgetOperation(draft);\n      // It may",
      "// It may",
      /comes to no end/,
    ],
  ] as const)
    it(`fails if it no longer ${rule}`, async () => {
      const broken = await lifecycle(from, to);
      assert.throws(() => simulate(broken), complaint);
    });
});

describe("a run with several places, among kills, refusals, preemptions and moves", () => {
  const simulatePlaces = (code) => simulate(code, PlacesHistory, HISTORIES / 4);

  it("is in one at a time, rents only as asked, and leaves every queue", async () => {
    const inEach = (verb) => ["own", "rented", "slurm"].map((kind) => `${verb} ${kind}`);
    assert.deepEqual(simulatePlaces(await lifecycle()), [
      "is left where it was",
      ...inEach("moves to"),
      ...inEach("starts on"),
    ]);
  });

  for (const [rule, from, to, complaint] of [
    ["keeps to the place of an up that was cut short", "tries ?? winnerOf", "winnerOf", /two places/],
    ["remembers where a move has started ranks", "tried: event.sites", "tried: undefined", /two places/],
    ["waits before it rents", "waited >= after", "true", /before their time/],
    ["ends the VMs of a try that the cloud has refused", "!winner && mayHaveVms", "false", /VMs are billed/],
    ["leaves the other queues when it ends", "this.stopSeeking();", "", /still waits in a queue/],
  ] as const)
    it(`fails if it no longer ${rule}`, async () => {
      const broken = await lifecycle(from, to);
      assert.throws(() => simulatePlaces(broken), complaint);
    });
});

it("recovers a run on VMs alone that the cloud has stopped, though one of them has no ranks", async () => {
  const { next } = await lifecycle();
  const run = { id: "r", members: [{ host: "w" }] };
  const hosts = ["head", "w"];
  const observed = {
    kind: "observed",
    locks: [],
    returned: [],
    rules: {
      run: "r",
      target: { cluster: "c" },
      machines: hosts.map((host) => ({ host, name: host, isOver: false })),
      recovery: { timeout: 0, hosts, reseat: () => ({ seats: [{ host: "w" }] }) },
    },
    run: {
      run,
      status: { state: "unreachable", ranks: [{ host: "w", state: "unreachable" }] },
      contacts: new Map(hosts.map((host) => [host, { silentFor: 1, heardFor: 0, hasFailed: true }])),
    },
  };
  const launched = { run, sites: [{ name: "w" }], phase: { name: "running" } };
  const asking = next({ launched, policy: { run: "r", recovers: true }, daemon: {} }, observed, 0);
  const answered = next(asking.state, { kind: "cloud answered", machines: { head: "stopped", w: "stopped" } }, 1);
  const ended = next(
    answered.state,
    { kind: "operation ended", action: asking.actions[0], result: { kind: "done" } },
    2,
  );
  const kinds = [asking, next(ended.state, observed, 3)].map(({ actions }) => actions.at(-1).kind);
  assert.deepEqual(kinds, ["ask clouds", "recover"]);
});
