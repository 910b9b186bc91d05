import assert from "node:assert/strict";
import * as fs from "node:fs";
import * as path from "node:path";
import { CheckpointStore } from "../../store/results/checkpoints";
import { checkedSource, isUnchangedSince, MOST_COPIED } from "../../store/source/kept-source";
import { pathIn } from "../../store/source/linked-copy";
import { selectFiles } from "../../store/source/select-files";
import { listSource, takeSnapshot } from "../../store/source/snapshot";
import { experimentOf } from "../../store/results/experiment";
import { keepPublish, listRuns } from "../../store/results/kept-runs";
import { addRecovery, recordExits, recoveriesIn } from "../../store/run-json";
import { filesUnder, ROOT, scratch, writeFiles } from "../support/process";
import { snapshot } from "../support/source";

/** Two runs of a source in which only `edition` has changed. */
function twoRuns(files) {
  const [project, results, cache, copy] = [scratch(files), scratch(), scratch(), scratch()];
  const runs = ["1", "2"].map((edition) => {
    writeFiles(project, { "src/edition": edition });
    const { tree, digest } = snapshot(project, "src", cache, copy);
    const run = edition.repeat(32);
    writeFiles(copy, { ".muster-run.json": JSON.stringify({ digest }) });
    keepPublish(results, tree, { run, bin: "t.sh", args: [], built: true, published_epoch: Number(edition) });
    return path.join(results, run);
  });
  return { results, copy, runs };
}

describe("the source that is kept of a run", () => {
  it("shares no file with another run or the snapshot, and keeps data once", () => {
    const { results, copy, runs } = twoRuns({ "src/t.sh": "one", "src/data/big": Buffer.alloc(MOST_COPIED) });
    const [first, second] = runs;
    assert.deepEqual(
      runs.flatMap((run) => filesUnder(run)).filter((file) => fs.statSync(file).nlink > 1),
      [],
    );
    assert.equal(filesUnder(results).filter((file) => file.endsWith("big")).length, 1);

    fs.writeFileSync(`${second}/.source/t.sh`, "two");
    assert.throws(() => checkedSource(second), /no longer what was published: t.sh has been changed/);
    const whole = [checkedSource(first), checkedSource(second, copy)];
    assert.deepEqual(
      whole.map((tree) => fs.readFileSync(pathIn(tree, "t.sh"), "utf8")),
      ["one", "one"],
    );

    const published = { folder: copy, listing: whole[1].listing };
    assert.ok(isUnchangedSince(published, 0));
    fs.writeFileSync(pathIn(whole[0], "data/big"), "x", { flag: "r+" });
    assert.throws(() => checkedSource(first), /data\/big has been changed/);
    assert.ok(!isUnchangedSince(published, 0));
  });

  it("is checked by its digest where it has no listing", () => {
    const stored = path.join(ROOT, "test/fixtures/stored/running/desk/.local/share/muster/results/c");
    const results = scratch();
    fs.cpSync(stored, results, { recursive: true });
    const [{ folder, outcome }] = listRuns(results);
    assert.equal(outcome, "started");
    const [entry] = checkedSource(folder).listing.keys();
    fs.appendFileSync(`${folder}/.source/${entry}`, "#");
    assert.throws(() => checkedSource(folder), /no longer what was published/);
  });
});

describe("a damaged record among a run's results", () => {
  const RUN = { ranks: [{ rank: 0, host: "a", worker: "w", device: "cpu" }], exits: [] };
  const SET = { format: 1, taken_epoch: 1, stamps: [], bytes: 0, generation: 0, sums: [], movers: [], writers: [] };

  for (const file of ["run.json", ".fdl-run.yml", ".muster-run.json", ".source.json", "checkpoints/2.json"])
    it(`marks that run alone, and is left as it is: ${file}`, async () => {
      const { results, runs } = twoRuns({});
      const set = JSON.stringify({ ...SET, rounds: 0 });
      for (const run of runs) {
        writeFiles(run, { "run.json": JSON.stringify(RUN), "checkpoints/1/m": "", "checkpoints/2/m": "" });
        writeFiles(run, { "checkpoints/1.json": set, "checkpoints/2.json": set });
        addRecovery(run, "a test");
      }
      for (const text of ["", '{"format": 1, "ru', "null", "[]", "{}", "[1]", "\0\0\0"]) {
        writeFiles(runs[1], { [file]: text });
        recordExits(runs[1]);
        const listed = listRuns(results).sort((a, b) => a.id.localeCompare(b.id));
        await Promise.all(listed.map(experimentOf));
        assert.deepEqual(
          listed.map(({ outcome, damaged }) => [outcome, ...damaged]),
          [["started"], ["damaged", file]],
          text,
        );
        assert.deepEqual(
          [recoveriesIn(runs[1]), new CheckpointStore(runs[1]).latest.number],
          [1, file.includes("2") ? 1 : 2],
        );
        assert.equal(fs.readFileSync(path.join(runs[1], file), "utf8"), text);
      }
    });
});

describe("what vanishes while the source is read", () => {
  it("is left out, be it a file, a link or a folder", () => {
    const [root, copy] = [scratch({ "t.py": "", ".t.py.swp": "", "tmp/a/b": "" }), scratch()];
    const index = path.join(scratch(), "index.json");
    fs.symlinkSync("someone@somewhere", `${root}/.#t.py`);
    takeSnapshot(root, selectFiles(root, { except: [], kind: "own" }), index, copy);
    writeFiles(root, { ".t.py.swp": "more", "tmp/a/b": "more" });

    const selection = selectFiles(root, { except: [], kind: "own" });
    for (const name of [".t.py.swp", ".#t.py", "tmp"]) fs.rmSync(path.join(root, name), { recursive: true });
    const listings = [listSource(root, selection, index), takeSnapshot(root, selection, index, copy)];
    assert.deepEqual(
      [...listings.map((each) => [...each.keys()]), fs.readdirSync(copy)],
      [["t.py"], ["t.py"], ["t.py"]],
    );
  });
});
