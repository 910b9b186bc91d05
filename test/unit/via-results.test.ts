import assert from "node:assert/strict";
import * as fs from "node:fs";
import * as path from "node:path";
import { download } from "../../host/connections";
import { controllerSite } from "../../host/site";
import { bringHome } from "../../operations/via/home-copy";
import { listFolder } from "../../operations/via/listing";
import { filesUnder, scratch, writeFiles } from "../support/process";

const [ONE, TWO] = ["1".repeat(32), "2".repeat(32)];

describe("results that are pulled from the controller", () => {
  let there, here, sent, told;
  const inRun = (files) => Object.fromEntries(Object.entries(files).map(([name, text]) => [`${ONE}/${name}`, text]));
  const contents = () =>
    Object.fromEntries(
      filesUnder(path.join(here, ONE)).map((file) => [
        path.relative(path.join(here, ONE), file),
        fs.readFileSync(file, "utf8").trim(),
      ]),
    );
  const pull = () => {
    [sent, told] = [[], []];
    return bringHome(here, {
      list: () => Promise.resolve(listFolder(there)),
      fetch: (files, into) => {
        sent.push(...files.map((file) => file.path.slice(33)));
        return download(controllerSite({ name: "s", id: "" }), { from: there, files, into });
      },
      tell: (line) => told.push(line),
    });
  };
  beforeEach(() => {
    [there, here] = [scratch(), scratch()];
  });

  it("replace only what muster has delivered and nobody has changed, and are sent once", async () => {
    writeFiles(there, inRun({ "notes.txt": "1", "both.txt": "1", log: "1", gone: "1" }));
    await pull();
    writeFiles(here, inRun({ "notes.txt": "x", "both.txt": "mine", "both.2.txt": "mine", new: "mine", dir: "mine" }));
    writeFiles(there, inRun({ "both.txt": "22", log: "22", new: "22", "dir/é": "22" }));
    fs.rmSync(path.join(there, ONE, "gone"));
    await pull();
    const mine = { "notes.txt": "x", "both.txt": "mine", "both.2.txt": "mine", new: "mine", dir: "mine", gone: "1" };
    const theirs = { "both.3.txt": "22", log: "22", "new.2": "22", "dir.2/é": "22" };
    assert.deepEqual([contents(), told.length], [{ ...mine, ...theirs }, 3]);
    await pull();
    assert.deepEqual([sent, told], [[], []]);
    writeFiles(there, inRun({ "both.txt": "333" }));
    await pull();
    assert.deepEqual([contents(), sent], [{ ...mine, ...theirs, "both.3.txt": "333" }, ["both.txt"]]);
  });

  it("are not shared between runs, though they are there", async () => {
    writeFiles(there, { [`${ONE}/model`]: "weights", [`${TWO}/other`]: "" });
    fs.linkSync(path.join(there, ONE, "model"), path.join(there, TWO, "model"));
    await pull();
    writeFiles(here, { [`${TWO}/model`]: "edited" });
    assert.deepEqual([contents(), sent.sort()], [{ model: "weights" }, ["model", "other"]]);
  });

  it("go on from a copy that has no record, and part its hard links", async () => {
    writeFiles(there, {
      ...inRun({ model: "w", notes: "1", "logs/rank-0.log": "a", "run.json": "1" }),
      [`${TWO}/x`]: "",
    });
    fs.linkSync(path.join(there, ONE, "model"), path.join(there, TWO, "model"));
    fs.cpSync(there, here, { recursive: true, preserveTimestamps: true });
    fs.rmSync(path.join(here, TWO, "model"));
    fs.linkSync(path.join(here, ONE, "model"), path.join(here, TWO, "model"));
    writeFiles(here, inRun({ notes: "mine" }));
    fs.appendFileSync(path.join(there, ONE, "logs/rank-0.log"), "b");
    writeFiles(there, inRun({ "run.json": "22" }));
    await pull();
    const { "logs/rank-0.log": log, ...rest } = contents();
    assert.deepEqual(rest, { model: "w", notes: "mine", "notes.2": "1", "run.json": "22" });
    assert.deepEqual([log.at(-1), fs.statSync(path.join(here, ONE, "model")).nlink], ["b", 1]);
  });

  it("lose a checkpoint that newer ones have replaced, but for what the user has touched", async () => {
    const shelf = path.join(there, ONE, "checkpoints");
    writeFiles(shelf, { "1/a": "1", "1/sub/b": "1", "1.json": "" });
    fs.symlinkSync("1", path.join(shelf, "latest"));
    await pull();
    writeFiles(here, inRun({ "checkpoints/1/a": "mine" }));
    fs.rmSync(shelf, { recursive: true });
    writeFiles(shelf, { "3/a": "333", "3.json": "" });
    fs.symlinkSync("3", path.join(shelf, "latest"));
    await pull();
    const names = (folder) => fs.readdirSync(path.join(here, ONE, "checkpoints", folder)).sort();
    assert.deepEqual([names(""), names("1")], [["1", "3", "3.json", "latest"], ["a"]]);
    assert.equal(fs.readlinkSync(path.join(here, ONE, "checkpoints/latest")), "3");
  });
});
