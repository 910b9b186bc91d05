import assert from "node:assert/strict";
import * as fs from "node:fs";
import { CheckpointStore } from "../../store/results/checkpoints";
import { withKit } from "../support/kit";
import { scratch, writeFiles } from "../support/process";
import { contentsOf, namesIn } from "../support/results";
import { collected, Desk, Host } from "../support/stores";

describe("the results", () => {
  it("keep the user's edit, and the host's version beside it once that has changed too", async () => {
    const { host, desk } = await collected({}, "put notes.txt");
    writeFiles(`${desk.results}/a1`, {
      "h/w-0/notes.txt": "mine",
      "h/w-0/later": "also mine",
      "logs/rank-0.log": "cut",
    });
    await desk.collect([await host.exec("a1", "put other")]);
    assert.deepEqual([desk.files()["w-0/notes.txt"], Object.keys(desk.files()).length, desk.notes()], ["mine", 3, ""]);
    await desk.collect([await host.exec("a1", "echo theirs >notes.txt; put later")]);
    await desk.collect([host]);
    assert.deepEqual(desk.files(), {
      "w-0/later": "also mine",
      "w-0/later.2": "later",
      "w-0/notes.txt": "mine",
      "w-0/notes.2.txt": "theirs",
      "w-0/other": "other",
    });
    assert.equal(contentsOf(`${desk.results}/a1/logs`)["rank-0.log"], "cut");
    assert.match(desk.notes(), /h\/w-0\/notes\.2\.txt is the host's version/);
    assert.equal((await desk.release(host)).status, 0);
  });

  it("get a file again that has been deleted or cut short, and no second copy if the journal is lost", async () => {
    const { host, desk, files } = await collected(
      {},
      "put gone same; ln -s same link; put cut; touch -t 202001010000 cut",
    );
    const cut = `${desk.results}/a1/h/w-0/cut`;
    const { mtime } = fs.statSync(cut);
    fs.rmSync(`${desk.results}/a1/h/w-0/gone`);
    fs.truncateSync(cut);
    fs.utimesSync(cut, mtime, mtime);
    await desk.collect([host]);
    assert.deepEqual(desk.files(), { ...files, "w-0/cut": "", "w-0/cut.2": "cut" });
    fs.renameSync(`${cut}.2`, cut);
    desk.work = scratch();
    assert.deepEqual((await desk.collect([host])).files(), files);
  });

  it("keep what a finished run left when it is written again, unless it has only grown", async () => {
    const { host, desk } = await collected({}, "put model.pt metrics; ln -s model.pt best");
    await desk.collect([await host.exec("a1", "echo tuned >model.pt; echo more >>metrics; ln -sf metrics best")]);
    assert.deepEqual(desk.files(), {
      "w-0/best": "-> metrics",
      "w-0/metrics": "metrics\nmore",
      "w-0/model.earlier.pt": "model.pt",
      "w-0/model.pt": "tuned",
    });
  });

  it("follow a running job's file, but keep that of an earlier stay on the host", async () => {
    const host = await (await new Host().claim({})).run("a1", "echo 1 | tee model >$OUT/model");
    const models = () => Object.entries(desk.files()).filter(([name]) => name.includes("model"));
    fs.rmSync(`${host.site.folder}/runs/a1/w-0/over`);
    const { folder } = host.site;
    await withKit("(start_owned run/a1/w-0/supervisor sleep 60) &>/dev/null & until has_marked run/; do :; done", {
      folder,
    });
    const desk = await new Desk().collect([host]);
    await desk.collect([await host.exec("a1", "echo 2 | tee model >$OUT/model")]);
    assert.deepEqual(Object.fromEntries(models()), { "output/model": "2", "w-0/model": "2" });
    await withKit("stop_owned run/ 0", { folder });
    fs.rmSync(folder, { recursive: true });
    await desk.collect([await (await host.claim({})).run("a1", "echo 3 | tee model >$OUT/model")]);
    assert.deepEqual(Object.fromEntries(models()), {
      "output/model": "3",
      "output/model.earlier": "2",
      "w-0/model": "3",
      "w-0/model.earlier": "2",
    });
  });

  it("lose nothing when a file becomes a folder or the reverse, and are never written through a link", async () => {
    const outside = scratch();
    const { host, desk } = await collected({}, `ln -s ${outside} out; put file folder/x`);
    await desk.collect([await host.exec("a1", "rm -r out file folder; put out/x file/x folder")]);
    assert.deepEqual(
      [namesIn(outside), namesIn(`${desk.results}/a1/h/w-0`)],
      [[], ["file.earlier", "file/x", "folder.2", "folder/x", "out.earlier", "out/x"]],
    );
  });

  it("of two runs share no file, and what came with the first costs the second nothing of its limit", async () => {
    const { host, desk } = await collected({ collect_limit: 30 }, "put $OUT/same-for-both $OUT/last $OUT/edited");
    writeFiles(`${desk.results}/a1/h`, { "output/edited": "mine" });
    await desk.collect([await host.run("b2", "echo second >$OUT/last; put new-and-long")]);
    fs.appendFileSync(`${desk.results}/b2/h/output/same-for-both`, "mine");
    assert.deepEqual(
      [desk.files("a1"), desk.files("b2")["output/edited"], desk.files("b2")["output/last"], desk.notes("b2")],
      [
        { "output/edited": "mine", "output/last": "last", "output/same-for-both": "same-for-both" },
        "edited",
        "second",
        "",
      ],
    );
  });

  it("go on arriving in a run's folder that the user has moved to another disk", async () => {
    const { host, desk } = await collected({}, "put first");
    // Where there is no second disk, the link is still tried.
    const other = fs.mkdtempSync(`${fs.existsSync("/dev/shm") ? "/dev/shm" : scratch()}/muster-test-`);
    try {
      fs.cpSync(`${desk.results}/a1`, other, { recursive: true, preserveTimestamps: true });
      fs.rmSync(`${desk.results}/a1`, { recursive: true });
      fs.symlinkSync(other, `${desk.results}/a1`);
      await desk.collect([await host.exec("a1", "put second; ln -s second link")]);
      await desk.collect([host]);
      assert.deepEqual(desk.files(), { "w-0/first": "first", "w-0/link": "-> second", "w-0/second": "second" });
    } finally {
      fs.rmSync(other, { recursive: true });
    }
  });

  it("leave a large unchanged output with the run that wrote it, say so, and get it by name", async () => {
    const { host, desk } = await collected({}, "put $OUT/small; dd if=/dev/null of=$OUT/large bs=1048576 seek=257");
    await desk.collect([await host.run("b2", ":")]);
    assert.deepEqual(desk.files("b2"), { "output/small": "small" });
    assert.match(
      desk.notes("b2"),
      /1 file \(257\.0 MiB\) that only earlier runs' results have, such as \S+a1\/h\/output\/large/,
    );
    await desk.collect([host], { paths: ["large"], only: "b2" });
    await desk.collect([host]);
    assert.deepEqual([Object.keys(desk.files("b2")).sort(), desk.notes("b2")], [["output/large", "output/small"], ""]);
  });
});

describe("a whole set among the results", () => {
  const source = scratch();
  const from = { site: { id: "h", here: "*" }, folder: source };
  const add = (shelf, files) => {
    writeFiles(source, files);
    const union = fs.readdirSync(source).map((path) => {
      const { size, mtimeMs } = fs.statSync(`${source}/${path}`);
      return { path, kind: "f", size, modified: mtimeMs, mode: 0o644, from };
    });
    return shelf.add(union, {});
  };

  it("is pruned of all but what the user has added or changed, and hands no edit on to the next set", async () => {
    const run = scratch();
    const shelf = new CheckpointStore(run);
    await add(shelf, { config: "same", model: "1" });
    writeFiles(`${run}/checkpoints/1`, { config: "mine", "eval/score": "mine" });
    fs.utimesSync(`${run}/checkpoints/1/config`, 5, 5);
    for (const model of ["22", "333", "4444"]) await add(shelf, { model });
    assert.deepEqual(
      Object.entries(contentsOf(`${run}/checkpoints`))
        .filter(([name]) => name.includes("/"))
        .sort(),
      [
        ["1/config", "mine"],
        ["1/eval/score", "mine"],
        ["3/config", "same"],
        ["3/model", "333"],
        ["4/config", "same"],
        ["4/model", "4444"],
      ],
    );
  });

  it("shares no file with the run that resumes from it", async () => {
    const [first, second] = [new CheckpointStore(scratch()), new CheckpointStore(scratch())];
    await add(first, { model: "1" });
    second.inherit(first.latest);
    fs.appendFileSync(`${second.latest.folder}/model`, "mine");
    assert.equal(contentsOf(first.latest.folder).model, "1");
  });
});
