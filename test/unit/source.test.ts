import assert from "node:assert/strict";
import fs from "node:fs";
import { mock } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { linkTree } from "../../store/source/linked-copy";
import { scratch, writeFiles } from "../support/process";
import { contentsOf } from "../support/results";
import { blank, snapshot } from "../support/source";

describe("what a publish takes", () => {
  it("leaves out .git, build output, .env and the cluster file, but not a source folder named target", () => {
    const folder = scratch(
      blank(
        "Cargo.toml",
        "src/target/mod.rs",
        "target/debug/x",
        ".git/HEAD",
        ".env",
        "deep/.env.local",
        "a/__pycache__/x",
        "venv/pyvenv.cfg",
        "libtorch/x",
        ".fdl-run.yml",
        ".muster/x",
      ),
    );
    assert.deepEqual(snapshot(folder, ".").files, ["Cargo.toml", "src/target/mod.rs"]);
    assert.deepEqual(snapshot(folder, `file://${folder}`).files, ["Cargo.toml", "src/target/mod.rs"]);
  });

  it("names the links that would lead nowhere, and sends the target of one that .musterignore asks for", () => {
    const folder = scratch({
      "shared/common.py": "x",
      "shared/set/a": "",
      "src/in": "",
      "src/no": "",
      "src/.gitignore": "no",
    });
    const links = {
      fine: "in",
      up: "../shared/common.py",
      set: `${folder}/shared/set`,
      hidden: "no",
      dead: "x",
      round: "..",
    };
    for (const [name, target] of Object.entries(links)) fs.symlinkSync(target, `${folder}/src/${name}`);
    assert.deepEqual(snapshot(folder, "src").strayLinks, ["hidden", "round", "set", "up"]);
    fs.writeFileSync(`${folder}/src/.musterignore`, "!/up\n!set/\n!round\n!no");
    const { strayLinks, files } = snapshot(folder, "src");
    assert.deepEqual([strayLinks, files], [["round"], [".gitignore", ".musterignore", "in", "no", "set/a", "up"]]);
  });

  it("reads a file again only once it has changed, and gives each version a later second", async () => {
    const [folder, cache, copy] = [scratch({ "src/data": "one", "src/code": "1" }), scratch(), scratch()];
    const facts = () => (snapshot(folder, "src", cache, copy), fs.statSync(`${copy}/data`));
    fs.utimesSync(`${folder}/src/data`, 1000, 1000);
    await sleep(50);
    const first = facts();
    fs.writeFileSync(`${folder}/src/code`, "2");
    const copied = mock.method(fs, "copyFileSync");
    try {
      assert.equal(facts().ino, first.ino);
      assert.deepEqual(
        copied.mock.calls.map((call) => call.arguments[0]),
        [`${folder}/src/code`],
      );
    } finally {
      copied.mock.restore();
    }
    fs.writeFileSync(`${folder}/src/data`, "two");
    fs.utimesSync(`${folder}/src/data`, 1000, 1000);
    assert.deepEqual([first.mtimeMs, facts().mtimeMs, fs.readFileSync(`${copy}/data`, "utf8")], [1e6, 1001e3, "two"]);
  });

  it("changes its digest with a name, a content or a mode, and not with a date", () => {
    const folder = scratch({ "src/a": "1" });
    const [a, b] = [`${folder}/src/a`, `${folder}/src/b`];
    const edits = [
      () => {},
      () => fs.utimesSync(a, 1, 1),
      () => fs.writeFileSync(a, "2"),
      () => fs.chmodSync(a, 0o755),
      () => fs.renameSync(a, b),
    ];
    const digests = edits.map((edit) => (edit(), snapshot(folder, "src").digest));
    assert.equal(digests[0], digests[1]);
    assert.equal(new Set(digests).size, 4);
  });
});

describe("the published tree", () => {
  it("takes over the links that still fit, and nothing else of the last one", () => {
    const project = scratch({ "src/data/same": "1", "src/data/edited": "1", "src/data/gone/a": "1", "src/was": "1" });
    const [cache, copy, base] = [scratch(), scratch(), scratch()];
    linkTree(snapshot(project, "src", cache, copy).tree, `${base}/first`, `${base}/none`);
    const before = fs.statSync(`${base}/first/data/same`).ctimeMs;
    for (const name of ["data/gone", "was"]) fs.rmSync(`${project}/src/${name}`, { recursive: true });
    writeFiles(project, { "src/data/edited": "2", "src/data/gone": "2", "src/was/b": "2" });
    writeFiles(base, { "first/data/stray": "" });

    linkTree(snapshot(project, "src", cache, copy).tree, `${base}/second`, `${base}/first`);
    assert.deepEqual(contentsOf(`${base}/second`), {
      "data/same": "1",
      "data/edited": "2",
      "data/gone": "2",
      "was/b": "2",
    });
    assert.equal(fs.statSync(`${base}/second/data/same`).ctimeMs, before);
  });
});
