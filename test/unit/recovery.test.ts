import assert from "node:assert/strict";
import fc from "fast-check";
import { parseDocument } from "../../config/document";
import { checkpointOf } from "../../config/job";
import { unionOf } from "../../run/checkpoints/migrations/parts";
import { itemsIn } from "../../store/results/set-listing";
import { place } from "../../plan/placement";
import { planCluster } from "../../plan/plan";
import { reseat } from "../../plan/reseating";
import { kept, modelFrom, reopened } from "../../run/publish/given";
import { load, problemsOf, SEEDED } from "../support/files";
import { job } from "../support/user";

const withRun = (run) => job(`publish: {source: ., bin: a}\nrun: ${run}`);

describe("the keys that look after a run", () => {
  it("take a duration as seconds or with units", () => {
    const durations = { 90: 90, "90s": 90, "15m": 900, "15 min": 900, "1h30m": 5400, "1.5 hours": 5400, "'600'": 600 };
    for (const [typed, seconds] of Object.entries(durations)) {
      const { run } = load(
        withRun(`{unreachable_timeout: ${typed}, stall_timeout: ${typed}, checkpoint: {path: c, every: ${typed}}}`),
      );
      assert.deepEqual(
        [run.unreachable_timeout, run.stall_timeout, checkpointOf(run).every],
        Array(3).fill(seconds),
        typed,
      );
    }
  });

  it("take a checkpoint's path alone, however it is spelt", () => {
    for (const typed of ["out/ck", "./out/ck/", "out//ck"])
      assert.deepEqual(checkpointOf(load(withRun(`{checkpoint: ${typed}}`)).run), { path: "out/ck", every: 300 });
  });

  const refusals = {
    "{checkpoint: .}": /^3: run.checkpoint cannot be .* \| write a folder inside/,
    "{checkpoint: ../up}": /run.checkpoint cannot be/,
    "{checkpoint: /scratch/ck}": /run.checkpoint cannot be/,
    "{checkpoint: $MUSTER_OUTPUT_DIR/ck}": /run.checkpoint cannot be/,
    "{checkpoint: 'ck/*.pt'}": /run.checkpoint cannot be/,
    "{checkpoint: true}": /run.checkpoint cannot be/,
    "{checkpoint: {every: 5m}}": /run.checkpoint.path is missing/,
    "{checkpoint: {path: c, every: 500ms}}": /run.checkpoint.every cannot be/,
    "{stop_timeout: 2h}": /at most 1h/,
    "{stall_timeout: 0}": /run.stall_timeout cannot be/,
    "{min_ranks: 1}": /run.min_ranks is for a recovery/,
    "{on_end: destroy}": /one of keep, down/,
  };
  for (const [run, pattern] of Object.entries(refusals))
    it(`refuse ${run}`, () => assert.match(problemsOf(withRun(run)).join("\n"), pattern));

  it("are kept for a recovery with the file's lines, and with only the variables that it uses", () => {
    const root = parseDocument(withRun("{}\nenv: {A: '${USED}', entries: b}\nstray: 1"), "c.yaml");
    const given = { document: { root, texts: {} }, folder: "/", values: { USED: "1", OTHER: "2" }, moreArgs: ["x"] };
    const stored = JSON.parse(JSON.stringify(kept(given, {})));
    assert.deepEqual(stored.values, { USED: "1" });
    const model = modelFrom(reopened(stored), "s");
    assert.deepEqual(
      [model.env, model.publish.args, model.warnings[0].line],
      [{ A: "${USED}", entries: "b" }, ["x"], 5],
    );
  });
});

describe("the union of the folders that format 2 has left", () => {
  const union = (...texts) =>
    unionOf(texts.map((text, at) => ({ site: { name: at }, heading: [], lines: text.split("\n") })) as never).map(
      ({ path, from }) => `${path} ${from.site.name}`,
    );

  it("takes a write over what was inherited, whatever the clocks say, and the later of two writes", () => {
    const had = "had f 1 900.0 ./a\n";
    const parts = [`${had}f 1 900.0 644 ./a\nf 1 5.0 644 ./b`, `${had}f 1 2.0 644 ./a\nf 1 6.0 644 ./b`];
    assert.deepEqual(union(...parts), ["a 1", "b 1"]);
  });

  it("drops what one worker has pruned, with the others' shards, but not a file that another has written anew", () => {
    const had = "had f 1 1.0 ./x\nhad f 1 1.0 ./y\nhad ./old";
    const other = "d 0 1.0 755 ./old\nf 1 1.0 644 ./old/1\nf 1 1.0 644 ./x\nf 1 3.0 644 ./y";
    assert.deepEqual(union(had, `${had}\n${other}`), ["y 1"]);
  });
});

describe("a set's listing", () => {
  it("lets no host choose a path outside it, directly or through a link", () => {
    const lines = [
      "d 0 1.0 755 ./d",
      "l 4 9.0 777 ./d\x02/etc",
      "f 1 1.0 644 ./d/passwd",
      "f 1 1.0 644 ./../up",
      "f 1 1.0 644 .//etc/x",
    ];
    assert.deepEqual(
      itemsIn(lines).map(({ path, target }) => [path, target]),
      [["d", "/etc"]],
    );
  });
});

describe("where a lost host's workers go", () => {
  const file = (types, run = "") =>
    load(`available_node_types: {${types}}\npublish: {source: ., bin: a}\nrun: {on_lost_host: recover, ${run}}`);
  const type = (name, count, pool) =>
    `${name}: {num_workers: ${count}, compatible_ips: [${pool}], local_devices: {cpu: 2}}`;
  const after = (model, silent, seats = place(model.groups)) =>
    reseat(model, seats, new Set(silent), []) as { seats?; waitsFor? };
  const hostsOf = (model, { seats }) => planCluster(model, seats).rankWorkers.map(({ host }) => host);

  it("is the first spare that answers, and never a host that has ranks", () => {
    const model = file(type("w", 2, "a, b, c, d"));
    assert.deepEqual(hostsOf(model, after(model, ["a", "c"])), ["d", "b"]);
    assert.match(after(model, ["a", "c", "d"]).waitsFor, /^a or a spare/);
    assert.match(after(file(`${type("v", 1, "a, b")}, ${type("w", 1, "a, b")}`), ["a"]).waitsFor, /^a or a spare/);
  });

  it("is one spare for all of them", () => {
    const model = file(`${type("v", 1, "a, c, d")}, ${type("w", 1, "a, d, c")}`);
    const together = ["v", "w"].map((name) => ({ type: name, index: 0, host: "a" }));
    assert.deepEqual(hostsOf(model, after(model, ["a"], together)), ["c", "c"]);
  });

  it("is nowhere if min_ranks allows, until a later recovery finds a host", () => {
    const model = file(type("w", 3, "a, b, c"), "min_ranks: 4");
    const shrunk = after(model, ["a"]);
    assert.deepEqual(hostsOf(model, shrunk), ["b", "c"]);
    assert.match(after(model, ["a", "b"], shrunk.seats).waitsFor, /min_ranks is 4/);
    assert.deepEqual(hostsOf(model, after(model, ["b"], shrunk.seats)), ["a", "c"]);
  });

  it("leaves out a listed worker, and takes it back", () => {
    const worker = (host) => `{host: ${host}, local_devices: {cpu: 1}, nccl_socket_ifname: e, path: p}`;
    const model = load(
      `cluster: {controller: {host: c, path: p}, workers: [${worker("a")}, ${worker("b")}]}\nrun: {on_lost_host: recover, min_ranks: 1}`,
    );
    const shrunk = after(model, ["a"]);
    assert.deepEqual([hostsOf(model, shrunk), hostsOf(model, after(model, [], shrunk.seats))], [["b"], ["a", "b"]]);
  });

  it("is never a silent host, and moves no worker whose host answers", () => {
    const hosts = ["a", "b", "c", "d", "e"];
    const types = fc.array(fc.tuple(fc.integer({ min: 1, max: 4 }), fc.shuffledSubarray(hosts, { minLength: 1 })), {
      minLength: 1,
      maxLength: 3,
    });
    const check = (chosen, silent) => {
      const model = file(chosen.map(([count, pool], at) => type(`t${at}`, count, pool)).join(), "min_ranks: 1");
      const [before, { seats }] = [place(model.groups), after(model, silent)];
      if (!seats) return assert.ok(before.every(({ host }) => silent.includes(host)));
      place(model.groups, seats).forEach(({ host, isLost, group }, at) => {
        assert.ok(group.pool.includes(host) && (isLost || !silent.includes(host)));
        if (!silent.includes(before[at].host)) assert.deepEqual([host, isLost], [before[at].host, undefined]);
      });
    };
    fc.assert(fc.property(types, fc.subarray(hosts), check), SEEDED);
  });
});
